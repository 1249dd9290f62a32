import assert from 'node:assert/strict';
import { requirePrograms } from '../../scripts/rig/system-packages.mjs';
import { startEditor, type Editor } from '../support/editor';
import { gitProject, tempFolder } from '../support/folders';
import { scriptedModel, type ScriptedModel } from '../support/scripted-model';
import { changeRow, openPanel, say, showChanges } from './actions';

describe('the sandbox terminal, in an editor with no Docker', () => {
  let model: ScriptedModel;
  let editor: Editor;

  before(async () => {
    await requirePrograms('bwrap');
    model = await scriptedModel([{ text: 'Ready.' }]);
    editor = await startEditor({
      folder: gitProject({ 'a.txt': 'one\n' }),
      env: { DOCKER_HOST: `unix://${tempFolder()}/absent.sock` },
      settings: {
        'belay.model': 'compat/scripted',
        'belay.baseUrl': model.url,
        'terminal.integrated.gpuAcceleration': 'off',
      },
    });
  });
  after(async () => {
    await editor?.screenshot('out/terminal.png');
    await editor?.close();
    await model?.close();
  });

  it('offers the local sandbox, then gives a shell whose changes wait for review', async () => {
    const { page, panel } = editor;
    await openPanel(editor);
    await say(editor, 'look around');
    await panel.getByRole('button', { name: 'Work Without Docker' }).click();
    const dialog = page.locator('.monaco-dialog-box', { hasText: 'weaker' });
    await dialog.getByRole('button', { name: 'Work Without Docker' }).click();
    await panel.getByText('Ready.').waitFor();

    await editor.runCommand('Belay: Open Sandbox Terminal');
    const screen = page.locator('.terminal-wrapper.active .xterm-rows');
    const shows = (text: RegExp) => screen.getByText(text).first().waitFor();
    const sizeAs = async (label: string) => {
      await page.keyboard.type(`echo ${label}=$(stty size | tr ' ' x).\n`);
      const pattern = new RegExp(`${label}=(\\d+)x\\d+\\.`);
      await shows(pattern);
      return Number(pattern.exec(await screen.innerText())![1]);
    };
    await shows(/\$/);
    await page.keyboard.type(`sh -c 'echo wait$((1+1)); exec sleep 600'\n`);
    await shows(/wait2/);
    await page.keyboard.press('Control+c');
    await shows(/\^C/);
    const rows = await sizeAs('small');
    await editor.runCommand('View: Toggle Maximized Panel');
    await screen.locator('> div').nth(rows).waitFor();
    await screen.click({ force: true });
    assert.ok((await sizeAs('large')) > rows);

    await page.keyboard.type('echo mine >from-terminal.txt\n');
    await panel.getByRole('button', { name: 'Accept All' }).waitFor();
    await showChanges(editor);
    await changeRow(editor, 'from-terminal.txt').waitFor();
  });
});
