import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { belay } from '../support/cli';
import { writeFiles } from '../support/folders';
import { bash, gate, say as reply } from '../support/scenario';
import { answer, inTab, pick, say, sidePanel } from './actions';
import { sharedWindow } from './shared-window';

describe('attempts and teams, in the editor', () => {
  const window = sharedWindow();
  const listed = async () =>
    JSON.parse((await belay(['sessions', '--json'], { cwd: window.root, env: window.env })).stdout);

  it('runs attempts from the composer, compares them through a reload, takes a file, and keeps one', async () => {
    const { editor, script, root } = window;
    const { page } = editor;
    writeFiles(root, { '.belay/config.json': '{ "checks": ["! grep -s wrong answer"] }' });
    const held = gate();
    const work = ({ body, toolResults }) =>
      toolResults.length > 0
        ? reply(`Done by ${body.model}.`)
        : { ...bash(`echo ${body.model} >answer; echo notes >${body.model}.txt`), hold: held.opened };
    script.push(...Array(5).fill(work));
    const panel = await sidePanel(editor);
    await panel.getByRole('button', { name: 'Try Several Attempts' }).click();
    await pick(editor, 'Several models');
    await answer(editor, 'Choose Number of Attempts', 'compat/wrong, compat/right');
    await panel.getByRole('button', { name: '2 attempts' }).waitFor();
    await say(editor, 'Give the answer');
    await panel.getByText('Attempt 1 of 2', { exact: true }).waitFor();
    await panel.getByRole('button', { name: 'Compare' }).dblclick();
    await (await inTab(editor)).getByText('The attempts are ranked when all have ended.').waitFor();
    held.open();
    await panel.getByText('Attempt 2 of 2, ranked 1st').waitFor();
    await panel.getByText('Done by right.').waitFor();
    await panel.getByTitle('Choose Model (compat/right)').waitFor();
    await (await inTab(editor)).getByText('Attempt 2 ranks first: its checks went better.').waitFor();
    await editor.screenshot('out/screens/attempts.png');
    assert.equal(await page.locator('.notification-toast').count(), 0);

    await editor.reload();
    await (await sidePanel(editor)).getByRole('button', { name: 'Compare' }).click();
    await (await inTab(editor)).getByRole('link', { name: 'Take into Attempt 2…' }).click();
    await pick(editor, /wrong\.txt.*whole file/);
    await page.locator('.quick-input-widget').getByRole('button', { name: 'OK' }).click();
    await (await sidePanel(editor)).getByText('Took changes to wrong.txt from attempt 1').waitFor();
    assert.equal((await listed())[0].attempt.sessions.length, 2);

    await (await sidePanel(editor)).getByRole('button', { name: 'Accept All' }).click();
    await (await sidePanel(editor)).getByText('Kept this attempt, and deleted 1 other').waitFor();
    await page.getByRole('tab', { name: 'Attempts' }).waitFor({ state: 'detached' });
    assert.deepEqual(
      ['answer', 'wrong.txt'].map((name) => readFileSync(join(root, name), 'utf8')),
      ['right\n', 'notes\n'],
    );
    await waitFor('one plain session', async () => (await listed())[0].attempt === undefined, 30);
    await editor.runCommand('Notifications: Clear All Notifications');
  });

  it('stops all attempts with one Stop, continues them all, and deletes them as one row', async () => {
    const { editor, script } = window;
    await editor.runCommand('Belay: Choose Number of Attempts');
    await pick(editor, '3 attempts');
    await editor.panel.getByRole('button', { name: '3 attempts' }).waitFor();
    script.splice(0, Infinity, ...Array(3).fill({ hold: new Promise(() => undefined) }));
    await say(editor, 'Take forever');
    await waitFor('all three requests', () => script.length === 0, 60);
    await editor.panel.getByRole('button', { name: 'Stop', exact: true }).click();
    await (await inTab(editor)).getByRole('row', { name: 'Ended early stopped stopped stopped' }).waitFor();
    await (await sidePanel(editor)).getByRole('button', { name: 'Continue', exact: true }).waitFor();
    await (await inTab(editor)).getByRole('link', { name: 'Continue All' }).click();
    await (
      await inTab(editor, 'No attempt has pending changes.')
    )
      .getByRole('row', { name: 'Ended early' })
      .waitFor({ state: 'detached' });
    await editor.runCommand('Belay: Delete Session');
    await pick(editor, /Take forever.*3 attempts/);
    await editor.page.locator('.monaco-dialog-box').getByRole('button', { name: 'Delete' }).click();
    await editor.page.getByRole('tab', { name: 'Attempts' }).waitFor({ state: 'detached' });
    assert.ok((await listed()).every(({ title }) => title !== 'Take forever'));
  });

  it('says when attempts have ended out of sight, and leads to their comparison', async () => {
    const { editor, script } = window;
    await editor.runCommand('Belay: Choose Number of Attempts');
    await pick(editor, '2 attempts');
    await editor.panel.getByRole('button', { name: '2 attempts' }).waitFor();
    const held = gate();
    script.splice(0, Infinity, ...Array(2).fill({ ...reply('Nothing to do.'), hold: held.opened }));
    await say(editor, 'Work unseen');
    await waitFor('both requests', () => script.length === 0, 60);
    await editor.runCommand('Belay: New Session');
    await editor.panel.getByRole('button', { name: 'Try Several Attempts' }).waitFor();
    held.open();
    const toast = editor.page.locator('.notification-toast', { hasText: /The attempts at .Work unseen. have ended/ });
    await toast.getByRole('button', { name: 'Compare' }).click();
    await inTab(editor, 'No attempt has pending changes.');
    await editor.runCommand('View: Close All Editors');
    await editor.runCommand('Belay: New Session');
  });

  it('names each speaker of a team', async () => {
    const { editor, script } = window;
    await editor.runCommand('Belay: Choose Team');
    await pick(editor, 'coder, reviewer');
    await editor.panel.getByRole('button', { name: 'Team: review' }).waitFor();
    script.push(
      reply('Nothing to change.'),
      reply('Look again.'),
      reply('Still nothing.'),
      reply('Agreed.\n\nTEAM DONE'),
    );
    await say(editor, 'Look it over');
    await editor.panel.getByText('Agreed.').waitFor();
    assert.deepEqual(await editor.panel.getByRole('heading', { level: 2 }).allInnerTexts(), [
      'coder',
      'reviewer',
      'coder',
      'reviewer',
    ]);
    await editor.screenshot('out/screens/team.png');
    await editor.panel.getByRole('button', { name: 'Stop', exact: true }).waitFor({ state: 'hidden' });
    await editor.runCommand('Belay: Choose Team');
    await pick(editor, 'A single agent');
    await editor.panel.getByRole('button', { name: 'Team: review' }).waitFor({ state: 'detached' });
  });
});
