import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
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
    const line = checks().locator('[class^=check-]', { hasText: verdict }).first();
    looks.add((await line.locator('.codicon').getAttribute('class'))!);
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
    await toast('Checks fail on your selection').waitFor();
    await checks().getByText('The rest was checked alone, and fails.').waitFor();
    await button('Accept All').click();
    await dialog.getByText('The rest was checked alone, and fails.').waitFor();
    assert.deepEqual((await dialog.locator('.monaco-text-button').allInnerTexts()).sort(), ['Accept Anyway', 'Cancel']);
    await dialog.getByRole('button', { name: 'Cancel' }).click();
    assert.throws(() => readFileSync(join(window.root, 'note.txt')));
  });
});
