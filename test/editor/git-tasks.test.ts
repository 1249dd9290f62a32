import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { git, writeFiles } from '../support/folders';
import { call, gate } from '../support/scenario';
import type { Step } from '../support/scripted-model';
import { diffLine, openFile, pick } from './actions';
import { sharedWindow } from './shared-window';

describe('git tasks in the editor', () => {
  const window = sharedWindow();
  const shot = (name: string) => window.editor.screenshot(`out/tasks/${name}.png`);
  const thread = (text: string) => window.editor.page.locator('.review-widget', { hasText: text });
  const rows = () => window.editor.page.locator('.comments-panel .comment-thread-container');
  const row = (text: string, line: string) =>
    rows()
      .filter({ hasText: text })
      .filter({ hasText: `[Ln ${line}` });
  const rowCount = (count: number) => waitFor(`${count} comments`, async () => (await rows().count()) === count, 60);

  function commit(subject: string, files: Record<string, string>): void {
    writeFiles(window.root, files);
    git(window.root, 'add', '--all');
    git(window.root, 'commit', '-m', subject);
  }

  /** Gives all that the model was told since its last reply, once it has played the steps and the turn has ended. */
  async function sent(start: () => Promise<unknown>, ...steps: Step[]): Promise<string> {
    window.script.push(...steps);
    const request = window.model.nextRequest();
    await start();
    const { messages } = await request;
    await waitFor('the last step', () => window.script.length === 0, 60);
    await window.editor.panel.getByRole('button', { name: 'Stop', exact: true }).waitFor({ state: 'hidden' });
    const since = messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1);
    return since.map((message) => message.text).join('\n');
  }

  it('shows a review of the branch on its lines, through typing and a reload', async () => {
    const { page, runCommand } = window.editor;
    git(window.root, 'checkout', '-b', 'feature');
    commit('Add prices', { 'src/my prices.js': 'one();\ntwo();\nthree();\nfour();\n' });
    await openFile(window.editor, 'my prices.js:1', 'my prices.js');
    const reply = [
      '1. **`/workspace/src/my prices.js:2`** — Runs twice. [Run](command:belay.stop) <b>bold</b>',
      '2. src/my prices.js:3-4 Never awaited.',
      '3. ./src/cart.js:8: Ignores the quantity.',
      '4. src/cart.js:900 Past the end.',
      '5. The branch has no tests.',
    ];
    const held = gate();
    const message = await sent(
      async () => {
        const asked = window.model.nextRequest();
        await runCommand('Belay: Review My Branch');
        await asked;
        await openFile(window.editor, 'my prices.js:1', 'my prices.js');
        await page.keyboard.insertText('// typed meanwhile\n');
        await runCommand('File: Save');
        await page.locator('.tab.active:not(.dirty)').waitFor();
        held.open();
      },
      { text: reply.join('\n'), hold: held.opened },
    );
    assert.match(message, /^Review my branch against main\.[^]*Add prices[^]*Ask mode/);
    await row('Runs twice', '3]').waitFor();
    await row('Ignores the quantity', '8]').waitFor();
    await rowCount(3);
    await thread('[Run](command:belay.stop) <b>bold</b>').waitFor();
    await window.editor.panel.getByText('The branch has no tests.').waitFor();
    await shot('findings');

    await openFile(window.editor, 'my prices.js:1', 'my prices.js');
    await page.keyboard.insertText('// a\n// b\n');
    await row('Runs twice', '5]').waitFor();
    await window.editor.backedUp('// b');
    await window.editor.reload();
    await runCommand('Comments: Focus on Comments View');
    await row('Runs twice', '5]').waitFor();
    await row('Never awaited', '6-7]').waitFor();
  });

  it('dismisses a finding, and has the agent fix another', async () => {
    const { page } = window.editor;
    await thread('Never awaited').getByRole('button', { name: 'Dismiss' }).dblclick();
    await rowCount(2);
    const dialog = page.locator('.monaco-dialog-box');
    const message = await sent(
      async () => {
        await thread('Runs twice').getByRole('button', { name: 'Fix with Belay' }).click();
        await dialog.getByRole('button', { name: 'Save and Continue' }).click();
      },
      { text: 'Fixed.' },
    );
    assert.match(message, /^Fix this finding.*\n\nsrc\/my prices.js:5 Runs twice[^]*Act mode/m);
    await rowCount(1);
  });

  it('keeps findings with their session, until a newer review replaces them', async () => {
    const { runCommand } = window.editor;
    await runCommand('Belay: New Session');
    await rowCount(0);
    await window.editor.panel.locator('textarea[placeholder^="Describe a task"]:focus').waitFor();
    await runCommand('Belay: Open Session');
    await pick(window.editor, 'Review my branch');
    await row('Ignores the quantity', '8]').waitFor();

    await runCommand('View: Close All Editors');
    await sent(() => runCommand('Belay: Review My Changes'), { text: 'src/my prices.js:1 A stray comment.' });
    await thread('A stray comment').waitFor();
    await row('A stray comment', '1]').waitFor();
    await rowCount(1);
    await runCommand('Belay: Dismiss All Findings');
    await rowCount(0);
    assert.equal(await window.editor.page.locator('.notification-list-item .codicon-error').count(), 0);
  });

  it('resolves a rebase step by step from Source Control, in one session', async () => {
    const { page, runCommand } = window.editor;
    const button = page.locator('.sidebar').getByRole('button', { name: 'Resolve Conflicts' });
    const scmRow = (text: string) => page.locator('.scm-view .monaco-list-row', { hasText: text });
    const openSourceControl = () => runCommand('Source Control: Focus on Changes View');
    await runCommand('View: Close All Editors');
    git(window.root, 'reset', '--hard');
    git(window.root, 'checkout', '-b', 'theirs', 'main');
    commit('Theirs', { 'a.txt': 'theirs\n', 'b.txt': 'theirs\n' });
    git(window.root, 'checkout', '-b', 'mine', 'main');
    commit('First', { 'a.txt': 'mine\n' });
    commit('Second', { 'b.txt': 'mine\n' });
    await runCommand('Belay: New Session');
    await window.editor.panel.locator('textarea[placeholder^="Describe a task"]:focus').waitFor();
    await openSourceControl();
    await page.locator('.sidebar .pane-header', { hasText: 'Changes' }).first().hover();
    await page.locator('.sidebar').getByRole('button', { name: 'Review My Changes' }).waitFor();
    assert.equal(await button.count(), 0);

    async function resolve(path: string, start: () => Promise<void>): Promise<string> {
      await runCommand('Git: Refresh');
      await scmRow('Merge Changes').waitFor();
      const steps = [call('bash', { command: `echo both >${path}` }), { text: 'Kept both.' }];
      const message = await sent(start, ...steps);
      await diffLine(window.editor, 'modified', 'both').waitFor();
      return message;
    }

    async function acceptAndStage(path: string): Promise<void> {
      const { panel } = window.editor;
      await panel.getByRole('button', { name: 'Accept All' }).waitFor();
      assert.equal(await panel.getByRole('button', { name: /Commit/ }).count(), 0);
      await panel.getByRole('button', { name: 'Accept All' }).click();
      const notice = page.locator('.notification-toast', { hasText: 'To go on with your rebase' });
      await notice.waitFor();
      await shot('conflict-accepted');
      await notice.getByRole('button', { name: 'Open Source Control' }).click();
      await scmRow(path).first().waitFor();
      assert.equal(readFileSync(join(window.root, path), 'utf8'), 'both\n');
      git(window.root, 'add', path);
    }
    const continueRebase = () => git(window.root, '-c', 'core.editor=true', 'rebase', '--continue');

    assert.throws(() => git(window.root, 'rebase', 'theirs'));
    const first = await resolve('a.txt', async () => {
      await scmRow('Merge Changes').hover();
      await waitFor('both buttons', async () => (await page.locator('.sidebar .codicon-git-merge').count()) === 2, 60);
      await shot('conflicts');
      await scmRow('Merge Changes').getByRole('button', { name: 'Resolve Conflicts' }).click();
    });
    assert.match(first, /^Resolve my git conflicts\.\n\nA rebase of mine .* step 1 of 2[^]*both added: a.txt/m);
    await acceptAndStage('a.txt');

    assert.throws(continueRebase);
    const second = await resolve('b.txt', async () => {
      await scmRow('b.txt').click({ button: 'right' });
      await page.getByRole('menuitem', { name: 'Resolve Conflicts' }).hover();
      await shot('conflict-menu');
      await page.keyboard.press('Enter');
    });
    assert.match(second, /Resolve only b\.txt\.[^]*step 2 of 2[^]*"Second"/);
    assert.match(window.model.requests.at(-1)!.text, /step 1 of 2/);
    const again = await sent(() => runCommand('Belay: Resolve Conflicts'), { text: 'Nothing more.' });
    assert.match(again, /conflicts\.\n\nA rebase of mine .* step 2 of 2/);
    await acceptAndStage('b.txt');
    continueRebase();
    assert.equal(git(window.root, 'log', '--format=%s', 'theirs..mine'), 'Second\nFirst\n');
    assert.equal(git(window.root, 'show', 'mine:a.txt', 'mine:b.txt'), 'both\nboth\n');
  });

  after(async () => {
    git(window.root, 'checkout', '--force', 'main');
    await window.editor.runCommand('Git: Refresh');
    await window.editor.page.locator('.statusbar-item', { hasText: 'Rebasing' }).waitFor({ state: 'detached' });
    await window.editor.runCommand('View: Toggle Panel Visibility');
    await window.editor.runCommand('Notifications: Clear All Notifications');
    await window.editor.runCommand('Belay: New Session');
  });
});
