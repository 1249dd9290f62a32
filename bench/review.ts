// Reviews 200 files and 1,000 hunks in the real editor, and reports the longest block of the extension host.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { waitFor } from '../scripts/rig/programs.mjs';
import { lenses, openPanel, say } from '../test/editor/actions';
import { belay } from '../test/support/cli';
import { startEditor, type Editor } from '../test/support/editor';
import { testEngine } from '../test/support/engine';
import { gitProject, tempFolder } from '../test/support/folders';
import { scriptedModel } from '../test/support/scripted-model';
import { probeExtension } from './probe';

const LIMIT_MS = 50;
const FILES = 200;
const HUNK_LINES = [10, 30, 50, 70, 90];
const DECISIONS = 30;

const nameOf = (file: number): string => `file-${String(file).padStart(3, '0')}.txt`;
const textOf = (file: number): string =>
  Array.from({ length: 100 }, (_, line) => `const value${line + 1} = compute(${file}, ${line});\n`).join('');

async function main(): Promise<void> {
  const { image, dockerHost } = await testEngine();
  const files = Array.from({ length: FILES }, (_, file) => [`src/${nameOf(file)}`, textOf(file)]);
  const folder = gitProject(Object.fromEntries(files));
  const command = `sed -i '${HUNK_LINES.map((line) => `${line}s/compute/derive/`).join(';')}' src/*`;
  const model = await scriptedModel([{ calls: [{ name: 'bash', args: { command } }] }, { text: 'All renamed.' }]);
  const portFile = join(tempFolder(), 'port');
  const env = { DOCKER_HOST: dockerHost, BELAY_HOME: tempFolder(), PROBE_PORT_FILE: portFile };
  const settings = { 'belay.model': 'compat/scripted', 'belay.baseUrl': model.url, 'belay.image': image };
  const vsix = join(__dirname, '../out/belay.vsix');
  const editor = await startEditor({ folder, env, settings, vsix, developmentPath: probeExtension() });
  try {
    await waitFor('the probe', async () => existsSync(portFile), 60);
    const probe = `http://127.0.0.1:${readFileSync(portFile, 'utf8')}`;
    const read = async (): Promise<{ wall: number; cpu: number }> => (await fetch(probe)).json() as never;
    await openPanel(editor);
    await say(editor, 'rename compute');
    await editor.panel.getByText('All renamed.').waitFor();
    await summary(editor, '1,000 changes in 200 files');
    const row = (name: string, { wall, cpu }: { wall: number; cpu: number }): void =>
      console.log(`${name.padEnd(36)}${cpu.toFixed(1).padStart(8)}${wall.toFixed(1).padStart(10)}`);
    console.log(`${cpus().length} × ${cpus()[0]?.model}\n${'Longest block, ms'.padEnd(36)}     CPU     clock`);
    row('(start-up and the turn: not judged)', await read());
    let worst = 0;
    for (const [name, run] of Object.entries(phases(editor))) {
      await run();
      const longest = await read();
      row(name, longest);
      worst = Math.max(worst, longest.cpu);
    }
    const written = files.map(([path]) => readFileSync(join(folder, path), 'utf8')).join('');
    assert.equal(written.match(/derive/g)?.length, FILES * HUNK_LINES.length - DECISIONS / 2);
    assert.ok(worst <= LIMIT_MS, `The extension host was blocked for ${worst.toFixed(1)} ms.`);
  } finally {
    await editor.close();
    await model.close();
    await belay(['rm', 'last'], { cwd: folder, env });
  }
}

function phases(editor: Editor): Record<string, () => Promise<void>> {
  const { page } = editor;
  let at = 0;
  async function go(key: string, by: number): Promise<void> {
    await page.keyboard.press(key);
    at += by;
    await page.locator('.tab.active', { hasText: nameOf(Math.floor(at / HUNK_LINES.length)) }).waitFor();
    await page
      .locator('.statusbar')
      .getByText(`Ln ${HUNK_LINES[at % HUNK_LINES.length]},`)
      .waitFor();
  }
  return {
    async 'Open the first diff'() {
      await go('Alt+Shift+J', 0);
      await lenses(editor, 'Accept').first().waitFor();
    },
    async 'Move over 20 hunks'() {
      for (let count = 0; count < 20; count++) await go('Alt+J', 1);
    },
    async [`Decide ${DECISIONS} hunks`]() {
      for (let count = 0; count < DECISIONS; count++) await go(count % 2 ? 'Alt+N' : 'Alt+Y', 1);
    },
    async 'Open all files together'() {
      await editor.runCommand('Belay: Review All Files Together');
      await page.locator('.multiDiffEntry .view-line', { hasText: 'derive' }).first().waitFor();
    },
    async 'Accept All'() {
      await editor.runCommand('Belay: Accept All');
      await page.getByText('All reviewed.').waitFor();
      await page.locator('.tab').waitFor({ state: 'detached' });
    },
  };
}

function summary({ page }: Editor, text: string): Promise<void> {
  return page.locator('.pane-header', { hasText: text }).waitFor();
}

main().then(
  () => process.exit(0),
  (error: unknown) => {
    console.error(error);
    process.exit(1);
  },
);
