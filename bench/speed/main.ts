import { cpus, loadavg } from 'node:os';
import { parseArgs } from 'node:util';
import { run } from '../../scripts/rig/programs.mjs';
import { requirePrograms } from '../../scripts/rig/system-packages.mjs';
import { testEngine } from '../../test/support/engine';
import { AGENTS, installPeers, type AgentName } from './agents';
import { measureEditor } from './editor';
import { BIG_FILES, measureAgents, measureFloors } from './measure';
import { figuresTable, targetsTable } from './report';
import { formatNumber } from './statistics';
import { accept, cachedSetup, firstSession, verdict } from './waits';

/* Usage: npm run bench [-- --peer NAME]... [--no-peers] [--no-editor] [--rounds N] */

const OFFLINE_VARIABLE = 'BELAY_BENCH_OFFLINE';

const isOffline = process.env[OFFLINE_VARIABLE] === '1';

async function main(): Promise<void> {
  const { values } = parseArgs({
    options: {
      peer: { type: 'string', multiple: true },
      'no-peers': { type: 'boolean' },
      'no-editor': { type: 'boolean' },
      rounds: { type: 'string', default: '3' },
    },
  });
  const known = Object.keys(AGENTS).filter((name) => name !== 'Belay');
  const peers = values['no-peers'] ? [] : (values.peer ?? known);
  if (!peers.every((name) => known.includes(name))) throw new Error(`The peers are ${known.join(', ')}.`);
  if (!/^[1-9]\d?$/.test(values.rounds)) throw new Error('--rounds takes a number from 1 to 99.');

  const engine = await testEngine();
  if (!isOffline) {
    if (peers.length > 0) await installPeers();
    return rerunOffline(engine.dockerHost);
  }
  const [load = 0] = loadavg();
  const floors = await measureFloors(engine);
  const rounds = Number(values.rounds);
  const agents = await measureAgents(engine, ['Belay', ...peers] as AgentName[], rounds);
  const waits = {
    first: await firstSession(engine, BIG_FILES, rounds),
    verdict: await verdict(rounds),
    setup: await cachedSetup(50_000, rounds),
    accept: await accept(5000, rounds),
  };
  const editor = values['no-editor'] ? undefined : await measureEditor(engine);
  const results = { agents, floors, editor, waits };
  console.log(`\n${figuresTable(results)}\n\n${targetsTable(results)}\n`);
  console.log(
    `\`docker run IMAGE true\` took ${formatNumber(floors.dockerRun)} ms, and a bare bash ${formatNumber(floors.bash)} ms.`,
  );
  if (editor)
    console.log(
      `The extension activates in ${editor.activationMs} ms. From Send to the first tool result takes ${formatNumber(editor.sendToResultMs)} ms, and ${formatNumber(editor.followUpMs)} ms for a follow-up.`,
    );
  console.log(`${cpus().length} cores of ${cpus()[0]?.model}; the load at the start was ${load.toFixed(1)}.`);
}

/** Runs this program again in a network namespace that has only loopback. The engine's socket is a file, so it stays. */
async function rerunOffline(dockerHost: string): Promise<void> {
  if (process.platform !== 'linux' || !dockerHost.startsWith('unix://'))
    throw new Error('The benchmark needs Linux, and an engine on this machine.');
  const [unshare, ip] = await requirePrograms('unshare', 'ip');
  const asUser = process.getuid?.() === 0 ? [] : ['--map-current-user', '--keep-caps'];
  const again = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  await run(unshare, ['--net', ...asUser, 'sh', '-c', '"$0" link set lo up && exec "$@"', ip, ...again], {
    show: true,
    env: { ...process.env, [OFFLINE_VARIABLE]: '1', BELAY_TEST_DOCKER_HOST: dockerHost },
  });
}

main().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
