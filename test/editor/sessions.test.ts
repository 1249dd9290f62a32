import assert from 'node:assert/strict';
import { belay } from '../support/cli';
import { call, gate } from '../support/scenario';
import { answer, pressInRow, say } from './actions';
import { sharedWindow } from './shared-window';

describe('several sessions, in the editor', function () {
  this.bail(true);
  const window = sharedWindow();
  const [writing, asking] = [gate(), gate()];
  const status = (text: string) =>
    window.editor.page.locator('.statusbar-item[id$="belay.sessions"]', { hasText: text });
  const toast = (text: string) => window.editor.page.locator('.notification-toast', { hasText: text });
  const row = (text: string) => window.editor.page.locator('.quick-input-list .monaco-list-row', { hasText: text });

  async function start(task: string): Promise<void> {
    const asked = window.model.nextRequest();
    await say(window.editor, task);
    await asked;
    await window.editor.runCommand('Belay: New Session');
    await window.editor.panel.getByText('Give Belay a task').waitFor();
  }

  after(() => [writing, asking].forEach(({ open }) => open()));

  it('prepares the sandbox ahead of a task', async () => {
    await window.editor.runCommand('Belay: Prepare Sandbox');
    await window.editor.page.locator('.statusbar').getByText('sandbox is ready').waitFor();
    await window.editor.screenshot('out/screens/prepared.png');
  });

  it('runs two at once out of sight, and tells when one has finished and one waits', async () => {
    const { editor, script } = window;
    script.push({ hold: writing.opened, ...call('write', { path: 'note.txt', content: 'note\n' }) });
    await start('Write $(zap) [a](command:x)');
    script.push({ hold: asking.opened, ...call('ask_user', { question: 'Which colour?', choices: ['Red', 'Blue'] }) });
    await start('Paint the shed');
    await status('2 running').waitFor();

    writing.open();
    await toast('has finished, with 1 file to review').waitFor();
    assert.equal(await toast('has finished').locator('.notification-list-item-message a').count(), 0);
    asking.open();
    await toast('“Paint the shed” is waiting for you: Which colour?').waitFor();
    await editor.page.locator('.activitybar').getByRole('tab', { name: '2 sessions to look at' }).waitFor();

    await status('1 waiting, 1 finished').click();
    assert.match(await row('Paint the shed').innerText(), /waiting for you/);
    assert.match(await row('Write $').innerText(), /zap[^]*done · 1 file to review/);
    await editor.screenshot('out/screens/sessions.png');
    await row('Paint the shed').click();
    await editor.panel.getByRole('button', { name: 'Blue' }).click();
    await editor.panel.getByText('Done.', { exact: true }).waitFor();
    await status('Belay: 1 finished').click();
    await editor.panel.getByLabel('Pending changes').getByText('1 file').waitFor();
    await status('Belay').waitFor({ state: 'hidden' });
  });

  it('renames and deletes from the list, which then comes back', async () => {
    const { editor, root, env } = window;
    const press = (text: string, button: string) => pressInRow(row(text), button);
    await editor.runCommand('Notifications: Clear All Notifications');
    await editor.runCommand('Belay: Open Session');
    await press('Paint the shed', 'Rename');
    await answer(editor, 'Rename Session', 'Blue shed');
    await row('Blue shed').waitFor();
    await press('Write $', 'Delete');
    await editor.page.locator('.monaco-dialog-box').getByRole('button', { name: 'Delete' }).click();
    await editor.panel.getByText('Give Belay a task').waitFor();
    await row('Blue shed').waitFor();
    await editor.page.keyboard.press('Escape');
    const { stdout } = await belay(['sessions'], { cwd: root, env });
    assert.match(stdout, /Blue shed/);
    assert.doesNotMatch(stdout, /zap/);
  });
});
