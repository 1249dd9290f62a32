import assert from 'node:assert/strict';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { belay } from '../support/cli';
import { writeFiles } from '../support/folders';
import { bash, gate } from '../support/scenario';
import { answer, pick, say } from './actions';
import { sharedWindow } from './shared-window';

describe('the commands in the palette', () => {
  const window = sharedWindow();
  const cli = async (...args: string[]) => (await belay(args, { cwd: window.root, env: window.env })).stdout;
  const finished = async (text: string) => {
    await window.editor.panel.getByText(text).first().waitFor();
    await window.editor.panel.getByRole('button', { name: 'Stop', exact: true }).waitFor({ state: 'hidden' });
  };

  /** Waits until the palette offers, of the commands that depend on the moment, just these. */
  async function offers(...expected: string[]): Promise<void> {
    const { page } = window.editor;
    const watched = ['Approve Plan', 'Create Rule from Correction', 'Edit Selection…', 'Explain', 'Rewind…', 'Stop'];
    const rows = page.locator('.quick-input-list .label-name');
    const offered = async () => {
      const found: string[] = [];
      await page.keyboard.press('F1');
      for (const title of watched) {
        // An input with no match first, so that no row is left from the last one.
        await page.locator('.quick-input-box input').fill('>qqqq');
        await rows.getByText('No matching commands').waitFor();
        await page.locator('.quick-input-box input').fill(`>Belay: ${title}`);
        await page.evaluate('new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))');
        if ((await rows.allInnerTexts()).includes(`Belay: ${title}`)) found.push(title);
      }
      await page.keyboard.press('Escape');
      return found.join() === expected.join();
    };
    await waitFor(`the palette to offer [${expected}]`, offered, 60);
  }

  it('are offered only when they apply, and a double click on Fork makes one session', async () => {
    await offers();
    const held = gate();
    window.script.push({ ...bash('echo 1 >one.txt'), hold: held.opened }, { text: 'It is made.' });
    await say(window.editor, 'Make a file');
    await offers('Rewind…', 'Stop');
    held.open();
    await finished('It is made.');
    await cli('reject', 'last', '--reason', 'Not that');
    await offers('Create Rule from Correction', 'Rewind…');

    const count = async () => JSON.parse(await cli('sessions', '--json')).length;
    const before = await count();
    await window.editor.panel.getByText('It is made.').first().hover();
    await window.editor.panel
      .getByRole('button', { name: /^Fork from step/ })
      .last()
      .dblclick();
    await window.editor.panel
      .getByText(/^Forked/)
      .first()
      .waitFor();
    await offers('Rewind…');
    assert.equal(await count(), before + 1);

    await window.editor.panel.getByRole('button', { name: /^Rewind to step/ }).click();
    await window.editor.page.locator('.monaco-dialog-box').getByRole('button', { name: 'Fork Instead' }).click();
    await waitFor('a second fork', async () => (await count()) === before + 2, 60);
  });

  it('allow what was denied, and revoke it again', async () => {
    const { page, panel, runCommand } = window.editor;
    writeFiles(window.root, { '.belay/config.json': '{ "checks": false, "env": { "TOKEN": "${env:PATH}" } }' });
    window.script.push({ text: 'I went without.' });
    await say(window.editor, 'Go on');
    await panel.getByRole('button', { name: 'Deny' }).click();
    await finished('I went without.');
    assert.doesNotMatch(await panel.getByText('Manage Permissions').first().innerText(), /terminal/);

    const toggle = async () => {
      await runCommand('Belay: Manage Permissions');
      await pick(window.editor, 'Read your environment variable PATH');
      await window.editor.screenshot('out/screens/permissions.png');
      await page.locator('.quick-input-widget').getByRole('button', { name: 'OK' }).click();
    };
    await toggle();
    await page.locator('.monaco-dialog-box').getByRole('button', { name: 'Allow for This Project' }).click();
    await waitFor('the grant', async () => (await cli('consents')).includes('env PATH'));
    await toggle();
    await waitFor('its end', async () => !(await cli('consents')).includes('env PATH'));
  });

  it('keep a memory entry that is too long, to shorten it or give it a topic', async () => {
    const { page, runCommand } = window.editor;
    await runCommand('Belay: Manage Memory');
    await pick(window.editor, 'Add an Entry');
    await answer(window.editor, 'Add to Memory', 'x'.repeat(4001));
    await page.locator('.quick-input-message', { hasText: 'This entry has 4001 bytes' }).waitFor();
    assert.equal(await page.locator('.quick-input-box input').inputValue(), 'x'.repeat(4001));
    await answer(window.editor, 'Add to Memory', 'x'.repeat(600));
    await answer(window.editor, 'Topic of the Entry', 'letters');
    await page.locator('.notification-toast', { hasText: 'Added to memory (letters)' }).waitFor();
    await page.locator('.notification-toast').getByRole('button', { name: 'Undo' }).click();
    await waitFor('the undo', async () => !(await cli('memory')).includes('xxx'));
  });
});
