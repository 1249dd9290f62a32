import assert from 'node:assert/strict';
import { cpSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { storePaths } from '../../src/harness/store/home';
import { openPanel, say } from '../../test/editor/actions';
import { belay } from '../../test/support/cli';
import { startEditor, type Editor } from '../../test/support/editor';
import type { TestEngine } from '../../test/support/engine';
import { tempFolder } from '../../test/support/folders';
import { storeLongSession } from '../../test/support/long-log';
import { scriptedModel } from '../../test/support/scripted-model';
import { probeExtension } from '../probe';
import { certificate } from './certificate';
import type { EditorFigures } from './report';
import { generatedProject } from './run-agent';
import { median, repeated } from './statistics';
import { timingModel, type TimingModel } from './timing-model';

const ACTIVATIONS = 5;
const SESSIONS = 7;
/** How long the user takes between a message's first key and Enter. */
const TYPING_MS = 3000;

/** Activation, and Send to first tool result, in the real editor with the packaged extension. */
export async function measureEditor({ dockerHost, image }: TestEngine): Promise<EditorFigures> {
  const longestBlockMs = await blockOfOpening(dockerHost);
  const folder = tempFolder();
  cpSync(generatedProject(10), folder, { recursive: true });
  const env = { DOCKER_HOST: dockerHost, BELAY_HOME: tempFolder(), ...certificate().trust };
  const first = await scriptedModel([
    { calls: [{ name: 'bash', args: { command: 'echo 1 >one' } }] },
    { text: 'Done.' },
  ]);
  const model = await timingModel({ steps: 1, thinkMs: 0, beforeEnd: () => undefined });
  const settings = { 'belay.model': 'compat/scripted', 'belay.baseUrl': first.url, 'belay.image': image };
  const editor = await startEditor({ folder, env, settings });
  try {
    await finishFirstRun(editor);
    editor.setSettings({ ...settings, 'belay.baseUrl': model.url });
    const activations = await repeated(ACTIVATIONS, () => timeActivation(editor));
    await openPanel(editor);
    const sends = await repeated(SESSIONS, async () => {
      const pair = [await timeSend(editor, model), await timeSend(editor, model)] as const;
      await newSession(editor);
      return pair;
    });
    assert.deepEqual(model.faults, []);
    assert.equal(resultsIn(env.BELAY_HOME), 2 * SESSIONS, 'A command did not run.');
    console.log(`Activation: ${activations.join(', ')} ms.`);
    console.log(`First message, follow-up: ${sends.map((pair) => pair.map(Math.round).join(', ')).join('; ')} ms.`);
    return {
      activationMs: median(activations),
      sendToResultMs: median(sends.map(([opening]) => opening)),
      longestBlockMs,
      followUpMs: median(sends.map(([, followUp]) => followUp)),
    };
  } finally {
    await editor.close();
    await first.close();
    model.close();
    while ((await belay(['rm', 'last'], { cwd: folder, env })).status === 0);
  }
}

/** The extension host's longest run without a break, in CPU time, while it opens a session of 49 MB that it has never read. */
async function blockOfOpening(dockerHost: string): Promise<number> {
  const [folder, home, portFile] = [tempFolder(), tempFolder(), join(tempFolder(), 'port')];
  const store = (events: number): string =>
    storeLongSession(home, folder, { model: 'compat/scripted' }, events, `The end of ${events}.`);
  const short = store(100);
  const env = { DOCKER_HOST: dockerHost, BELAY_HOME: home, PROBE_PORT_FILE: portFile };
  const vsix = join(__dirname, '../../out/belay.vsix');
  const editor = await startEditor({
    folder,
    env,
    settings: { 'belay.model': 'compat/scripted' },
    vsix,
    developmentPath: probeExtension(),
  });
  try {
    await waitFor('the probe', () => existsSync(portFile), 60);
    const probe = async (path: string) =>
      (await fetch(`http://127.0.0.1:${readFileSync(portFile, 'utf8')}${path}`)).json() as Promise<{ cpu: number }>;
    await openPanel(editor);
    const blocks = await repeated(ACTIVATIONS, async () => {
      await probe(`/open/${short}`);
      await editor.panel.getByText('The end of 100.').waitFor();
      const long = store(10_000);
      await probe('/');
      await probe(`/open/${long}`);
      await editor.panel.getByText('The end of 10000.').waitFor();
      await delay(1000);
      return (await probe('/')).cpu;
    });
    console.log(`Longest blocks while opening: ${blocks.map(Math.round).join(', ')} ms.`);
    return median(blocks);
  } finally {
    await editor.close();
  }
}

/** No sandbox is started ahead until the user has accepted a change. */
async function finishFirstRun(editor: Editor): Promise<void> {
  await openPanel(editor);
  await say(editor, 'Write a file.');
  await editor.panel.getByText('Done.').waitFor();
  await editor.panel.getByRole('button', { name: 'Accept All', exact: true }).click();
  await editor.panel.getByRole('button', { name: 'Undo' }).first().waitFor();
  await newSession(editor);
  await editor.runCommand('View: Show Explorer');
}

async function newSession(editor: Editor): Promise<void> {
  await editor.runCommand('Belay: New Session');
  await editor.panel.locator('textarea[placeholder^="Describe a task"]:focus').waitFor();
}

/** By the editor's own clock, which counts loading the code and calling `activate`. */
async function timeActivation(editor: Editor): Promise<number> {
  await editor.reload();
  // An editor tab that opened sooner would compete with the activation.
  await delay(TYPING_MS);
  await editor.runCommand('Developer: Show Running Extensions');
  const row = editor.page.locator('.runtime-extensions-editor .monaco-list-row', { hasText: 'Belay' });
  const text = await row.locator('.activation-time', { hasText: /\d+ms/ }).innerText();
  await editor.runCommand('View: Close All Editors');
  return Number(/(\d+)ms/.exec(text)?.[1]);
}

/** From the Enter key's event in the page until the request that holds the first result has reached the model. */
async function timeSend({ panel }: Editor, model: TimingModel): Promise<number> {
  const box = panel.getByRole('textbox');
  model.exchanges.length = 0;
  await box.fill('Print a number.');
  await box.evaluate(
    (_, script) => void (0, eval)(script),
    `addEventListener('keydown', () => (window.sentAt = Date.now()), { capture: true, once: true })`,
  );
  await delay(TYPING_MS);
  await box.press('Enter');
  // Asking the page meanwhile would take time from it.
  await waitFor('the second request', () => model.exchanges.length === 2, 60);
  const arrivedAt = Date.now() - (performance.now() - model.exchanges[1]!.arrived);
  await panel.locator('textarea[placeholder="Send a follow-up"]').waitFor();
  return arrivedAt - (await box.evaluate(() => (globalThis as unknown as { sentAt: number }).sentAt));
}

/** A follow-up's request holds the first message's result too, so the model cannot tell whether its own command ran. */
function resultsIn(home: string): number {
  return readdirSync(storePaths.sessions(home))
    .flatMap((id) => readFileSync(storePaths.log(home, id), 'utf8').split('\n'))
    .filter((line) => line.includes('"type":"tool_result"') && line.includes('7000001')).length;
}
