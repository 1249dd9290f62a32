import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { belay } from '../support/cli';
import { writeFiles } from '../support/folders';
import { png } from '../support/images';
import { bash, gate } from '../support/scenario';
import { answer, pick, say } from './actions';
import { sharedWindow } from './shared-window';

describe('the conversation, in the editor', function () {
  this.bail(true);
  const window = sharedWindow();
  const panel = () => window.editor.panel;
  const box = () => panel().getByRole('textbox', { name: 'Message' });
  const button = (name: string | RegExp) => panel().getByRole('button', { name, exact: true });
  const openRecent = (title: string) =>
    panel().getByLabel('Recent sessions').getByTitle(title, { exact: true }).click();
  const gates = [gate(), gate(), gate()];
  after(() => gates.forEach(({ open }) => open()));

  async function enqueue(text: string): Promise<void> {
    await box().fill(text);
    await box().press('Alt+Enter');
    await panel().getByLabel('Queued messages').getByText(text).waitFor();
  }
  async function newSession(): Promise<void> {
    await window.editor.runCommand('Belay: New Session');
    await panel().locator('textarea[placeholder^="Describe a task"]:focus').waitFor();
  }

  it('keeps a reply, a draft and a queue with their session, and sends that queue out of sight', async () => {
    const { editor, model, script } = window;
    script.push({ text: 'Once upon a time, the end.', gate: gates[0]!.opened }, { text: 'Two.' }, { text: 'Three.' });
    await say(editor, 'Could you tell a story? Make it short.');
    await panel().locator('.markdown', { hasText: 'On' }).waitFor();
    const start = await panel().locator('.markdown').innerText();
    for (const text of ['Second', 'Unwanted', 'Third']) await enqueue(text);
    await button('Remove queued message').nth(1).dblclick();
    await box().fill('Half a thought');

    await newSession();
    assert.equal(await box().inputValue(), '');
    await openRecent('Tell a story?');
    await panel().getByText(start).waitFor();
    assert.equal(await box().inputValue(), 'Half a thought');

    await newSession();
    gates[0]!.open();
    await editor.page.locator('.notification-toast', { hasText: '“Tell a story?” has finished' }).waitFor();
    assert.match(model.requests.at(-1)!.text, /the end\..*Second.*Two\..*Third/s);
    assert.doesNotMatch(model.requests.at(-1)!.text, /Unwanted/);
    await editor.screenshot('out/screens/recent.png');
    await editor.runCommand('Notifications: Clear All Notifications');
    await openRecent('Tell a story?');
    await panel().getByText('Three.').waitFor();
  });

  it('leaves a queued message to the user after a stop or a failure, whatever turns follow', async () => {
    const { editor, model, script } = window;
    script.push({ hold: gates[2]!.opened }, { hold: gates[1]!.opened, status: 400, body: 'No.' }, { text: 'Four.' });
    for (const [text, end] of [
      ['After a stop', () => button('Stop').click()],
      ['After a failure', gates[1]!.open],
    ] as const) {
      const asked = model.nextRequest();
      await say(editor, 'Go on');
      await asked;
      await enqueue(text);
      await end();
      await panel().getByText('Queued for after this turn').waitFor({ state: 'detached' });
      await button('Stop').waitFor({ state: 'detached' });
    }
    await button('Retry').click();
    await panel().getByText('Four.').waitFor();
    await button('Stop').waitFor({ state: 'detached' });
    assert.doesNotMatch(model.requests.at(-1)!.text, /After a (stop|failure)/);
    await button('Edit queued message').first().click();
    await panel().locator('[data-draft="After a stop"]').waitFor();
  });

  it('opens as a tab with its draft and queue, outlives a reload there, and moves to the secondary side bar', async () => {
    const { editor } = window;
    const { page } = editor;
    await editor.runCommand('Belay: Open Conversation in Editor');
    const tab = page.locator('.tab.active', { hasText: 'Tell a story?' });
    await tab.waitFor();
    await editor.screenshot('out/screens/conversation-tab.png');
    await page.locator('.activitybar').getByRole('tab', { name: 'Belay' }).click();
    await waitFor('one page', async () => (await page.locator('iframe.webview:visible').count()) === 1, 30);
    await panel().locator('[data-draft="After a stop"]').waitFor();
    await box().fill('Typed in the tab');

    await editor.reload();
    await tab.waitFor();
    await panel().locator('[data-draft="Typed in the tab"]').waitFor();
    await button('Send now').click();
    await panel().getByText('Done.', { exact: true }).waitFor();
    assert.match(window.model.requests.at(-1)!.text, /After a failure/);
    await editor.screenshot('out/screens/conversation-wide.png');

    for (const [command, part] of [
      ['Secondary', '.part.auxiliarybar'],
      ['Primary', '.part.sidebar'],
    ]) {
      await editor.runCommand(`Belay: Move to ${command} Side Bar`);
      await tab.waitFor({ state: 'detached' });
      await page.locator(part!).getByRole('button', { name: 'New Session' }).waitFor();
      await panel().locator('[data-draft="Typed in the tab"] :focus').waitFor();
      await editor.screenshot(`out/screens/conversation-${command}.png`);
    }
    await page.locator('.part.auxiliarybar').waitFor({ state: 'hidden' });
  });

  it('makes one fork of a double click, which names its source in the panel and in the list', async () => {
    const { editor, root, env } = window;
    await button(/^Fork from step/)
      .last()
      .dblclick();
    await panel().locator('.fork-source', { hasText: 'Tell a story?' }).waitFor();
    await editor.runCommand('Belay: Open Session');
    await editor.page.locator('.monaco-list-row', { hasText: 'Fork of “Tell a story?”' }).waitFor();
    await editor.screenshot('out/screens/fork.png');
    await pick(editor, 'Tell a story? (fork)');
    const listed: { forkOf?: string; title: string; status: string }[] = JSON.parse(
      (await belay(['sessions', '--json'], { cwd: root, env })).stdout,
    );
    const forks = listed.filter(({ forkOf, title }) => forkOf && title.startsWith('Tell a story?'));
    assert.deepEqual(
      forks.map(({ status }) => status),
      ['done'],
    );
    await button('Tell a story?').click();
    await panel().locator('.fork-source').waitFor({ state: 'detached' });
  });

  it('sends an image alone', async () => {
    await newSession();
    await box().evaluate(
      (target, bytes) => {
        const page = target.ownerDocument.defaultView;
        const clipboardData = new page.DataTransfer();
        clipboardData.items.add(new page.File([new page.Uint8Array(bytes)], 'shot.png'));
        target.dispatchEvent(new page.ClipboardEvent('paste', { clipboardData, bubbles: true }));
      },
      [...png(40, 30)],
    );
    const asked = window.model.nextRequest();
    await button('Send').click();
    assert.ok((await asked).raw.includes(png(40, 30).toString('base64')));
    await panel().getByText('Done.', { exact: true }).waitFor();
  });

  it('stops asking for a key once one is saved', async () => {
    const { editor, script } = window;
    script.push({ status: 401, body: 'No.' }, { text: 'Let in.' });
    await say(editor, 'Knock');
    await button('Set API Key').click();
    await answer(editor, 'API Key for', 'sk-good');
    await panel().getByText('The new API key is saved.').waitFor();
    assert.equal(await panel().getByText('wants an API key').count(), 0);
    await button('Retry').click();
    await panel().getByText('Let in.').waitFor();
    await button('Send').waitFor();
    await editor.runCommand('Belay: Remove API Key');
    await pick(editor, 'compat/');
    await editor.runCommand('Notifications: Clear All Notifications');
  });

  it('keeps 60% of an 800 px side bar, with changes, a failed check and a conflict, which the badge counts', async () => {
    const { editor, root, script } = window;
    const { page } = editor;
    await page.setViewportSize({ width: 1440, height: 800 });
    try {
      writeFiles(root, { '.belay/config.json': JSON.stringify({ checks: ['test ! -e note.txt'] }) });
      script.push(bash("sed -i '1s/.*/\\/\\/ The agent/' src/cart.js; echo new >note.txt"));
      await say(editor, 'Change two files');
      await panel().getByLabel('Checks').getByText('Checks fail').waitFor();
      await button('Send').waitFor();
      writeFiles(root, { 'src/cart.js': readFileSync(join(root, 'src/cart.js'), 'utf8').replace(/.*/, '// Mine') });
      await say(editor, 'Look again');
      await panel().getByLabel('Pending changes').getByText('1 conflict').waitFor();
      await button('Send').waitFor();
      await panel().getByLabel('Checks').getByText('Checks fail').waitFor();
      await page.locator('.activitybar').getByRole('tab', { name: '1 conflict to resolve' }).waitFor();
      await editor.screenshot('out/screens/crowded.png');
      const [log, bar] = await Promise.all(
        [panel().getByRole('log'), page.locator('.part.sidebar')].map((each) => each.boundingBox()),
      );
      assert.ok(log!.height >= 0.6 * bar!.height, `The conversation has ${log!.height} of ${bar!.height} pixels.`);
    } finally {
      await page.setViewportSize({ width: 1440, height: 900 });
    }
  });

  it('offers the next step of an error as a button of its notification', async () => {
    const { editor } = window;
    await newSession();
    await box().fill('/rewind');
    await box().press('Enter');
    const toast = editor.page.locator('.notification-toast', { hasText: 'No session is open' });
    await toast.getByRole('button', { name: 'Open Session' }).click();
    await editor.page.locator('.quick-input-title', { hasText: 'Open Session' }).waitFor();
    await editor.page.keyboard.press('Escape');
  });
});
