// In the real editor: how soon a short and a long session are painted, and the longest task while a reply streams.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { cpus, loadavg } from 'node:os';
import { join } from 'node:path';
import { waitFor } from '../scripts/rig/programs.mjs';
import { storePaths } from '../src/harness/store/home';
import { openPanel, say } from '../test/editor/actions';
import { belay } from '../test/support/cli';
import { startEditor, type Editor } from '../test/support/editor';
import { testEngine } from '../test/support/engine';
import { sampleProject, tempFolder } from '../test/support/folders';
import { storeLongSession } from '../test/support/long-log';
import { probeExtension } from './probe';
import { median } from './speed/statistics';

const SIZES = [100, 10_000];
const ROUNDS = 5;
const DELTAS = 1000;
const LIMIT_MS = 50;
const PASSAGE =
  'The total in `src/cart.js:3` ignores the **quantity** of each line.\n\n- one\n- two\n\n' +
  '```js\nconst total = items.reduce((sum, item) => sum + item.price, 0);\n```\n\n';

type Probe = (path: string) => Promise<{ cpu: number; startedAt: number; endedAt: number }>;

async function main(): Promise<void> {
  const { image, dockerHost } = await testEngine();
  const [folder, home, portFile] = [sampleProject(), tempFolder(), join(tempFolder(), 'port')];
  const model = streamingModel();
  await once(model.listen(0, '127.0.0.1'), 'listening');
  const baseUrl = `http://127.0.0.1:${(model.address() as AddressInfo).port}/v1`;
  const own = { model: 'compat/scripted', baseUrl, image, contextWindow: 100_000_000 };
  const ids = SIZES.map((size) => storeLongSession(home, folder, own, size, `The end of ${size}.`));
  const env = { DOCKER_HOST: dockerHost, BELAY_HOME: home, PROBE_PORT_FILE: portFile };
  const settings = { 'belay.model': own.model, 'belay.baseUrl': baseUrl, 'belay.image': image };
  const vsix = join(__dirname, '../out/belay.vsix');
  const editor = await startEditor({ folder, env, settings, vsix, developmentPath: probeExtension() });
  try {
    await waitFor('the probe', async () => existsSync(portFile), 60);
    const probe: Probe = async (path) =>
      (await fetch(`http://127.0.0.1:${readFileSync(portFile, 'utf8')}${path}`)).json() as never;
    await openPanel(editor);
    console.log(`${cpus().length} × ${cpus()[0]?.model}, load ${loadavg()[0].toFixed(1)}`);
    const rounds: Opening[][] = SIZES.map(() => []);
    for (let round = 0; round <= ROUNDS; round++)
      for (const [index, id] of ids.entries()) {
        const opening = await timeOpening(editor, probe, id, `The end of ${SIZES[index]}.`);
        if (round > 0) rounds[index].push(opening);
      }
    const painted = rounds.map((openings, index) => {
      const [paint, read, cpu] = (['painted', 'read', 'cpu'] as const).map((name) =>
        median(openings.map((each) => each[name])),
      );
      const megabytes = (statSync(storePaths.log(home, ids[index])).size / 1e6).toFixed(1);
      console.log(
        `${SIZES[index]} events, ${megabytes} MB: painted ${paint} ms, read whole ${read} ms, host blocked ${cpu} ms of CPU`,
      );
      return paint;
    });
    const longest = await timeStreaming(editor, probe, model);
    assert.ok(painted[1] <= 2 * painted[0], 'The long session took over twice as long to paint.');
    assert.ok(longest <= LIMIT_MS, `A task took ${longest.toFixed(1)} ms.`);
  } finally {
    await editor.close();
    model.close();
    await belay(['rm', ids[1]], { cwd: folder, env });
  }
}

interface Opening {
  painted: number;
  read: number;
  cpu: number;
}

async function timeOpening({ panel }: Editor, probe: Probe, id: string, lastWords: string): Promise<Opening> {
  const body = panel.locator('body');
  await body.evaluate(
    (_, script) => void (0, eval)(script),
    `window.paintedAt = new Promise((done) => new MutationObserver((_, observer) => {
      if (![...document.querySelectorAll('.answer')].some((each) => each.textContent.includes('${lastWords}'))) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => done(Date.now())));
    }).observe(document.body, { childList: true, subtree: true }))`,
  );
  await probe('/');
  const { startedAt, endedAt } = await probe(`/open/${id}`);
  const paintedAt = await body.evaluate(() => (globalThis as unknown as { paintedAt: number }).paintedAt);
  await body.evaluate(() => new Promise((done) => setTimeout(done, 500)));
  return { painted: paintedAt - startedAt, read: endedAt - startedAt, cpu: Math.round((await probe('/')).cpu) };
}

/** The longest task, in ms of CPU, between 10% and 95% of a streamed reply. That leaves out the turn's start and end. */
async function timeStreaming(editor: Editor, probe: Probe, model: Server): Promise<number> {
  const browser = editor.page.context().browser()!;
  const [underWay, nearEnd] = [once(model, 'under way'), once(model, 'near end')];
  await say(editor, 'Explain it.');
  await underWay;
  await Promise.all([probe('/'), browser.startTracing(undefined, { categories: ['toplevel'] })]);
  await nearEnd;
  const [host, trace] = await Promise.all([probe('/'), browser.stopTracing()]);
  await editor.panel.getByText('Streamed.').waitFor();
  const { traceEvents } = JSON.parse(trace.toString()) as {
    traceEvents: { name: string; tid: number; dur?: number; tdur?: number; args?: { name?: string } }[];
  };
  const pages = new Set(traceEvents.filter(({ args }) => args?.name === 'CrRendererMain').map(({ tid }) => tid));
  const tasks = traceEvents.filter(({ name, tid }) => pages.has(tid) && name.endsWith('RunTask'));
  assert.ok(tasks.length > 100, 'The trace holds no tasks of the page.');
  const [cpu, clock] = (['tdur', 'dur'] as const).map(
    (name) => tasks.reduce((most, task) => Math.max(most, task[name] ?? 0), 0) / 1000,
  );
  console.log(
    `Streaming: page ${cpu.toFixed(1)} ms of CPU (${clock.toFixed(1)} by the clock), host ${host.cpu.toFixed(1)} ms of CPU`,
  );
  return Math.max(cpu, host.cpu);
}

/** Answers with 100 deltas a second, and catches up when its own timer is late. */
function streamingModel(): Server {
  const words = PASSAGE.match(/\S+\s*/g)!;
  const server = createServer((request, response) => {
    if (request.method !== 'POST') return void response.writeHead(404).end();
    request.resume().on('end', () => {
      const send = (content: string, finish_reason: string | null = null): boolean =>
        response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta: { content }, finish_reason }] })}\n\n`);
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      const start = Date.now();
      let sent = 0;
      const timer = setInterval(() => {
        for (; sent < Math.min(DELTAS, (Date.now() - start) / 10); sent++) {
          send(words[sent % words.length]);
          if (sent === DELTAS * 0.1) server.emit('under way');
          if (sent === DELTAS * 0.95) server.emit('near end');
        }
        if (sent < DELTAS) return;
        clearInterval(timer);
        send('\n\nStreamed.', 'stop');
        response.end('data: [DONE]\n\n');
      }, 10);
    });
  });
  return server;
}

main().then(
  () => process.exit(0),
  (error: unknown) => {
    console.error(error);
    process.exit(1);
  },
);
