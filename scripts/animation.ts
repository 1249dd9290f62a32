// The README's animation: a task is typed, its changes are read in place, and one is accepted.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Locator } from 'playwright-core';
import { card, fixingSteps, openFile } from '../test/editor/actions';
import type { Editor } from '../test/support/editor';
import { tempFolder } from '../test/support/folders';
import { gate } from '../test/support/scenario';
import type { ScriptedModel } from '../test/support/scripted-model';
import { ffmpegProgram } from './rig/conda-forge.mjs';

const TASK = 'Fix the failing test';
/** Screenshots have no pointer, so a ring stands in for it. */
const RING = 'position:fixed;z-index:99999;width:64px;height:34px;margin:-20px -35px;pointer-events:none;';

/** Plays the story in a new session, pictures it frame by frame, and joins the frames into the GIF `file`. */
export async function animate(editor: Editor, model: ScriptedModel, file: string): Promise<void> {
  const { page, panel } = editor;
  const folder = tempFolder();
  const frames: string[] = [];
  async function frame(seconds: number): Promise<void> {
    await editor.screenshot(join(folder, `${frames.length}.png`));
    frames.push(`file ${frames.length}.png\nduration ${seconds}\n`);
  }
  async function click(button: Locator): Promise<void> {
    const { x, y, width, height } = (await button.boundingBox())!;
    const style = `${RING}border:3px solid orange;border-radius:20px;left:${x + width / 2}px;top:${y + height / 2}px`;
    await page.evaluate(
      `Object.assign(document.body.appendChild(document.createElement('div')), { id: 'ring', style: '${style}' }) && 0`,
    );
    await frame(0.8);
    // At a script's pace, Belay would take two decisions for one double click.
    await page.waitForTimeout(800);
    await page.evaluate(`document.getElementById('ring').remove()`);
    await button.click();
    await page.mouse.move(250, 15);
  }

  await openFile(editor, 'src/cart.js', 'cart.js');
  await page.locator('.statusbar').getByText('JavaScript').waitFor();
  await page.mouse.move(250, 15);
  await frame(0.8);
  for (let length = 4; length <= TASK.length; length += 4) {
    await panel.getByRole('textbox').fill(TASK.slice(0, length));
    await frame(length < TASK.length ? 0.15 : 0.7);
  }
  const gates = fixingSteps.map(() => gate());
  model.push(...fixingSteps.map((step, index) => ({ ...step, hold: gates[index].opened })));
  let asked = model.nextRequest();
  await panel.getByRole('textbox').press('Enter');
  for (const [index, { open }] of gates.entries()) {
    await asked;
    await frame(0.8);
    if (index < gates.length - 1) asked = model.nextRequest();
    open();
  }
  await panel.getByLabel('Checks').getByText('Checks pass').waitFor();
  await panel.getByRole('button', { name: 'Send', exact: true }).waitFor();

  for (const [text, choice, outcome] of [
    ['item.quantity', 'Accept', 'Accepted 1 change'],
    ['toLocaleString', 'Reject', 'Rejected 1 change'],
  ]) {
    const button = card(editor, text).getByRole('button', { name: choice, exact: true });
    await button.click({ trial: true });
    await page.mouse.move(250, 15);
    await frame(2.5);
    await click(button);
    await panel.getByText(outcome).waitFor();
    await card(editor, text).waitFor({ state: 'detached' });
  }
  await frame(2.5);

  // FFmpeg ignores the last file's duration, unless the file is named once more.
  writeFileSync(join(folder, 'frames.txt'), `${frames.join('')}file ${frames.length - 1}.png\n`);
  const palette = 'split[a][b];[a]palettegen[colours];[b][colours]paletteuse=dither=none';
  const args = [
    '-y',
    '-loglevel',
    'error',
    '-f',
    'concat',
    '-i',
    'frames.txt',
    '-lavfi',
    palette,
    '-fps_mode',
    'vfr',
    file,
  ];
  execFileSync(await ffmpegProgram(), args, { cwd: folder, stdio: 'inherit' });
}
