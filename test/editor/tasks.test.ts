import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { belay } from '../support/cli';
import { writeFiles } from '../support/folders';
import { call, gate } from '../support/scenario';
import type { Step } from '../support/scripted-model';
import { answer, card, diffLine, FIX, openFile, pick, say } from './actions';
import { sharedWindow } from './shared-window';

describe('tasks in the editor', () => {
  const window = sharedWindow();
  const cart = () => readFileSync(join(window.root, 'src/cart.js'), 'utf8');
  const shot = (name: string) => window.editor.screenshot(`out/tasks/${name}.png`);

  const open = (place: string, name: string) => openFile(window.editor, place, name);

  /** Gives all that the model was told for the task, once its turn has ended. */
  async function sent(start: () => Promise<unknown>, ...steps: Step[]): Promise<string> {
    const text = `Finished ${window.model.requests.length}.`;
    window.script.push(...steps, { text });
    const request = window.model.nextRequest();
    await start();
    await window.editor.panel.getByText(text).first().waitFor();
    await window.editor.panel.getByRole('button', { name: 'Stop', exact: true }).waitFor({ state: 'hidden' });
    const { messages } = await request;
    const since = messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1);
    return since.map((message) => message.text).join('\n');
  }

  it('explains unsaved text in Ask, then saves it to edit it, and shows the change in place', async () => {
    const { page, runCommand } = window.editor;
    await open('src/cart.js:8', 'cart.js');
    await page.keyboard.press('End');
    await page.keyboard.insertText(' // mine');
    await page.keyboard.press('Shift+Home');
    const explained = await sent(() => runCommand('Belay: Explain'));
    assert.match(explained, /Explain src\/cart.js:8\.\n\n```js\n.*\/\/ mine\n```\nThat is unsaved[^]*Ask mode/);
    assert.doesNotMatch(cart(), /mine/);

    const edited = await sent(
      async () => {
        await page.keyboard.press('Alt+i');
        await page.locator('.monaco-dialog-box').getByRole('button', { name: 'Save and Continue' }).click();
        await answer(window.editor, 'Change the selected code', 'count the quantity');
      },
      call('edit', { path: 'src/cart.js', ...FIX }),
    );
    assert.match(edited, /Edit src\/cart.js:8: count the quantity\n\n```js\n.*\/\/ mine\n```\n\nChange/);
    await card(window.editor, 'item.price * item.quantity').waitFor();
    assert.equal(await page.locator('.monaco-diff-editor:visible').count(), 0);
    assert.match(cart(), /item.price, 0\); \/\/ mine/);
    await shot('edit');
  });

  it('fixes a problem from its quick fix, and writes tests from the editor’s menu', async () => {
    const { page } = window.editor;
    writeFiles(window.root, { 'broken.css': 'a { color: ; }\n' });
    await open('broken.css:1:12', 'broken.css');
    await page.locator('.squiggly-error').waitFor();
    const [held, box] = [gate(), window.editor.panel.getByRole('textbox')];
    const fixed = await sent(
      async () => {
        await page.keyboard.press('Control+.');
        await page.locator('.action-widget .monaco-list-row', { hasText: 'Fix with Belay' }).waitFor();
        const asked = window.model.nextRequest();
        await page.keyboard.press('Enter');
        await asked;
        await box.click();
        await page.keyboard.type('Still ');
        held.open();
      },
      { ...call('write', { path: 'broken.css', content: 'a { color: red; }\n' }), hold: held.opened },
    );
    assert.match(fixed, /broken.css:1:\n\n- Error on line 1: property value expected/);
    await card(window.editor, 'color: red').waitFor();
    // The cursor goes to the change, and the focus stays where the user is typing.
    await page.locator('.statusbar').getByText('Ln 1, Col 1', { exact: true }).waitFor();
    await page.keyboard.type('here');
    assert.equal(await box.inputValue(), 'Still here');
    await box.fill('');

    await open('src/cart.js:1', 'cart.js');
    const written = await sent(async () => {
      await page.keyboard.press('Shift+F10');
      await page.getByRole('menuitem', { name: 'Belay', exact: true }).hover();
      await page.getByRole('menuitem', { name: 'Write Tests' }).hover();
      await shot('menu');
      await page.keyboard.press('Enter');
    });
    assert.match(written, /^Write tests for src\/cart.js\.\n\nFollow/);
  });

  it('explains a proposed file that is not on disk, and adds its lines to the chat', async () => {
    const { page, panel, runCommand } = window.editor;
    await sent(() => say(window.editor, 'Add a file'), call('write', { path: 'src/new.js', content: 'fresh();\n' }));
    await runCommand('Belay: Review All Files Together');
    await diffLine(window.editor, 'modified', 'fresh').click({ position: { x: 10, y: 5 } });
    await page.keyboard.press('Home');
    await page.keyboard.press('Shift+End');
    const explained = await sent(() => runCommand('Belay: Explain'));
    assert.match(explained, /^Explain src\/new.js:1\.\n\n```js\nfresh\(\);\n```\nThat is from your copy/);
    assert.match(window.model.requests.at(-1)!.text, /Add a file/);
    await runCommand('Belay: Add to Chat');
    await panel.getByRole('button', { name: /^Remove src\/new\.js:1$/ }).click();
    await runCommand('View: Close All Editors');
  });

  it('runs the project’s own task from the explorer’s menu, in the user’s mode', async () => {
    const { page } = window.editor;
    writeFiles(window.root, { '.belay/tasks/doc.md': '---\ndescription: Ours\n---\nDocument {{file}} for {{input}}' });
    const text = await sent(async () => {
      await page
        .locator('.activitybar')
        .getByRole('tab', { name: /^Explorer/ })
        .click();
      await page.getByRole('treeitem', { name: /^package\.json/ }).click({ button: 'right' });
      await page.getByRole('menuitem', { name: 'Belay', exact: true }).hover();
      await page.getByRole('menuitem', { name: 'Run Task…' }).hover();
      await page.keyboard.press('Enter');
      await pick(window.editor, 'Ours');
      await answer(window.editor, 'Ours', '{{diff}}');
    });
    assert.match(text, /^Document package.json for \{\{diff\}\}$/m);
    assert.doesNotMatch(text, /Ask mode/);
  });

  it('leaves a running session alone, and fills the commit box', async () => {
    const { page, runCommand } = window.editor;
    const held = gate();
    window.script.push({ text: 'They pass.', hold: held.opened });
    const asked = window.model.nextRequest();
    await runCommand('Belay: Fix Failing Tests');
    assert.match((await asked).messages.at(-1)!.text, /^Fix the failing tests/);

    const reviewed = await sent(() => runCommand('Belay: Review My Changes'));
    assert.match(reviewed, /^Review my uncommitted changes[^]*\+.*\/\/ mine[^]*\+a \{ color: ; \}[^]*Ask mode/);
    assert.equal(window.model.requests.at(-1)!.messages.filter(({ role }) => role === 'assistant').length, 0);
    await window.editor.panel.locator('.user summary', { hasText: /^\d+ lines$/ }).waitFor();
    await shot('review');
    held.open();

    const listing = () => belay(['sessions', '--json'], { cwd: window.root, env: window.env });
    const sessionCount = async () => JSON.parse((await listing()).stdout).length;
    const [sessions, writing] = [await sessionCount(), gate()];
    window.script.push({ text: '```\nMark the sub', stop: 'length', hold: writing.opened }, { text: 'total\n```' });
    await page
      .locator('.activitybar')
      .getByRole('tab', { name: /^Source Control/ })
      .click();
    await page.locator('.scm-editor').click();
    await page.keyboard.insertText('My notes');
    const begun = window.model.nextRequest();
    await page.getByRole('button', { name: 'Write Commit Message' }).dblclick();
    await begun;
    assert.equal(await sessionCount(), sessions);
    await page.getByRole('button', { name: 'Write Commit Message' }).click();
    writing.open();
    await page.locator('.scm-editor .view-line', { hasText: /^Mark\sthe\ssubtotal$/ }).waitFor();
    await shot('commit');
    await page.locator('.scm-editor').click();
    await page.keyboard.press('Control+Z');
    await page.locator('.scm-editor .view-line', { hasText: /^My\snotes$/ }).waitFor();

    assert.equal(
      window.model.requests.filter(({ text }) => text.includes('Build on my notes:\nMy notes')).length,
      2,
      'one, and its continuation',
    );
    assert.equal(await sessionCount(), sessions);

    const statusOfFirst = async () =>
      JSON.parse((await listing()).stdout).find(({ title }: any) => title === 'Explain src/cart.js:8.').status;
    await waitFor('the first session to finish its turn', async () => (await statusOfFirst()) === 'done', 60);
  });

  after(async () => {
    await window.editor.runCommand('Notifications: Clear All Notifications');
    await window.editor.runCommand('Belay: New Session');
  });
});
