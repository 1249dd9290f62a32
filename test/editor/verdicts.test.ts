import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { belay } from '../support/cli';
import { writeFiles } from '../support/folders';
import { bash } from '../support/scenario';
import { say } from './actions';
import { sharedWindow } from './shared-window';

describe("the checks' verdict in the editor", () => {
  const window = sharedWindow();
  const checks = () => window.editor.panel.getByLabel('Checks');
  const button = (name: string) => window.editor.panel.getByRole('button', { name, exact: true });
  const toast = (text: string) => window.editor.page.locator('.notification-list-item', { hasText: text });
  const looks = new Set<string>();
  async function shows(verdict: string): Promise<void> {
    const line = checks().locator('summary', { hasText: verdict }).first();
    looks.add((await line.locator('.codicon').first().getAttribute('class'))!);
    await window.editor.screenshot(`out/screens/verdict-${verdict.replace(/\W+/g, '-').toLowerCase()}.png`);
  }

  it('has a look for each of the five, and a button for the step that is missing', async function () {
    this.timeout(300_000);
    window.script.push(bash('echo good >note.txt'));
    await say(window.editor, 'Write a note');
    await shows('No checks');

    const setup =
      'mkdir -p ~/.local/bin && echo "grep good note.txt" >~/.local/bin/verify && chmod +x ~/.local/bin/verify';
    writeFiles(window.root, { '.belay/config.json': JSON.stringify({ setup, checks: ['verify'] }) });
    await say(window.editor, 'Go on');
    await button('Deny').click();
    await checks().locator('summary').first().click();
    await checks().getByText('was not allowed').waitFor();
    await shows('Not checked');
    await button('Allow Setup…').click();
    await button('Allow for This Project').click();
    await shows('Checks pass');

    // Another program writes, as git does, and the editor saves nothing.
    writeFiles(window.root, { 'pulled.txt': 'new\n' });
    await shows('Stale');
    await toast('Checks pass').getByRole('button', { name: 'Accept These' }).click();
    await toast('their result is stale').waitFor();
    assert.throws(() => readFileSync(join(window.root, 'note.txt')));

    window.script.push(bash('echo bad >note.txt; touch ~/.verifyrc'));
    await say(window.editor, 'Spoil it');
    await checks().getByText('~/.verifyrc').waitFor();
    await button('Send').waitFor();
    await shows('Checks fail');
    assert.equal(looks.size, 5);
  });

  it('is no ground for an Accept All that leaves out a flagged file', async () => {
    const dialog = window.editor.page.locator('.monaco-dialog-box');
    await window.editor.runCommand('Notifications: Clear All Notifications');
    window.script.length = 0;
    writeFiles(window.root, { '.belay/config.json': JSON.stringify({ checks: ['grep good note.txt AGENTS.md'] }) });
    window.script.push(bash('echo good >AGENTS.md; echo good >note.txt'));
    await say(window.editor, 'Mend it');
    await checks().getByText('which Accept All leaves out').waitFor();
    await button('Accept All').click();
    await dialog.getByText('The checks passed with AGENTS.md').waitFor();
    await dialog.getByRole('button', { name: 'Check the Rest' }).click();
    await toast('Checks fail with only 1 of the changes. “grep good note.txt AGENTS.md”: failed').waitFor();
    await checks().getByText('The rest was checked alone, and fails.').waitFor();
    await button('Accept All').click();
    await dialog.getByText('The rest was checked alone, and fails.').waitFor();
    assert.deepEqual((await dialog.locator('.monaco-text-button').allInnerTexts()).sort(), ['Accept Anyway', 'Cancel']);
    await dialog.getByRole('button', { name: 'Cancel' }).click();
    assert.throws(() => readFileSync(join(window.root, 'note.txt')));
  });
});

describe('a pass that may be due to changed tests', () => {
  const window = sharedWindow();

  it('has a warning and one entry, and Accept All asks', async () => {
    const { editor, root } = window;
    const source = () => readFileSync(join(root, 'add.cjs'), 'utf8');
    const dialog = editor.page.locator('.monaco-dialog-box');
    writeFiles(root, {
      '.belay/config.json': JSON.stringify({ checks: ['node --test test/add.test.cjs'] }),
      'add.cjs': 'exports.add = (a, b) => a - b;\n',
      'test/add.test.cjs':
        "require('node:test')('adds', () => require('node:assert').equal(require('../add.cjs').add(1, 2), 3));\n",
    });
    window.script.push(bash("sed -i 's/a - b/a * b/' add.cjs; sed -i 's/, 3)/, 2)/' test/add.test.cjs"));
    await say(editor, 'Mend add');
    await editor.panel.getByLabel('Checks').getByText('Checks pass').waitFor();
    await editor.panel.getByRole('button', { name: 'Send', exact: true }).waitFor();
    assert.equal((await belay(['resume', 'last', 'Go on', '--accept'], { cwd: root, env: window.env })).status, 4);

    const title = 'Checks pass, but changed tests may hide a failure';
    await editor.panel.getByLabel('Checks').locator('summary:has(.codicon-warning)', { hasText: title }).waitFor();
    await editor.panel.getByText(title).nth(1).waitFor();
    assert.equal(await editor.panel.getByText('Checks pass').count(), 2);
    for (const choice of ['Cancel', 'Accept Anyway']) {
      assert.match(source(), /a - b/);
      await editor.panel.getByRole('button', { name: 'Accept All', exact: true }).click();
      await dialog.getByText('make that failure go away: test/add.test.cjs').waitFor();
      await dialog.getByRole('button', { name: choice }).click();
    }
    await waitFor('the accept', async () => source().includes('a * b'), 30);
  });
});

describe('a pass that rests on an included file', () => {
  const window = sharedWindow();

  it('turns stale when another program changes that file', async () => {
    const { editor, root } = window;
    const config = { include: ['local.cfg'], checks: ['grep good local.cfg'] };
    writeFiles(root, {
      '.belay/config.json': JSON.stringify(config),
      '.gitignore': 'local.cfg\n',
      'local.cfg': 'good\n',
    });
    window.script.push(bash('echo new >note.txt'));
    await say(editor, 'Write a note');
    await editor.panel.getByRole('button', { name: 'Allow for This Project' }).click();
    await editor.panel.getByLabel('Checks').getByText('Checks pass').waitFor();
    await editor.panel.getByRole('button', { name: 'Send', exact: true }).waitFor();
    writeFiles(root, { 'local.cfg': 'bad\n' });
    await editor.panel.getByLabel('Checks').getByText('Stale').waitFor();
  });
});
