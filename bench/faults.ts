// `npm run bench:faults`: provokes each fault in the built CLI, on a real engine, and prints what happened.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { exitOnSignals } from '../scripts/rig/programs.mjs';
import { messageOf } from '../src/base/problem';
import { resourceName } from '../src/sandbox/docker/container';
import { statusOf } from '../src/sandbox/docker/engine';
import type { RunningBelay } from '../test/support/cli';
import { gitProject } from '../test/support/folders';
import { bash, endScenarios, say, scenario, type Scenario } from '../test/support/scenario';

type Observation = [passed: boolean, observed: string];
type FaultScenario = Scenario & { start(): RunningBelay };

const FAULT_TIMEOUT_MS = 90_000;
/** How long a command may outlive Belay. Far less than the `sleep 600` that the faults start. */
const KILL_TIMEOUT_MS = 10_000;

const FAULTS: Record<string, (setup: FaultScenario) => Promise<Observation>> = {
  async 'Waits as `retry-after` says'({ model, start }) {
    const arrivals: number[] = [];
    const limited = { status: 429, headers: { 'retry-after': '3' }, body: { error: { message: 'Slow down' } } };
    for (const step of [limited, say('Done.')]) model.push(() => (arrivals.push(performance.now()), step));
    const { status } = await start().result;
    const waited = (arrivals[1] ?? NaN) - (arrivals[0] ?? NaN);
    return [status === 0 && waited >= 3000 && waited < 6000, `Told 3 s, it waited ${seconds(waited)}; exit ${status}`];
  },

  async '`sleep 600 &` neither blocks nor outlives it'(setup) {
    let during = 0;
    setup.model.push(bash('sleep 600 &'), async () => ((during = await sleepers(setup)), say('Done.')));
    const { status } = await setup.start().result;
    const after = await sleepers(setup);
    return [
      status === 0 && during === 1 && after === 0,
      `Sleeping at the next request: ${during}; after exit ${status}: ${after}`,
    ];
  },

  async 'Stops the same call repeated 30 times'({ model, start }) {
    model.push(...Array.from({ length: 30 }, () => bash('echo again')), say('Done.'));
    const { status, stderr } = await start().result;
    const calls = model.requests.length;
    return [
      status === 3 && calls < 30 && stderr.includes('no progress'),
      `Stopped after ${calls} calls; exit ${status}`,
    ];
  },

  async 'Headless resume after `kill -9`'(setup) {
    await killDuring(setup, 'echo x >>count; sleep 600');
    setup.model.push(say('Done.'));
    const { status } = await setup.cli('resume', 'last', 'Please continue');
    const told = setup.model.requests[1]?.text.includes('Interrupted') ?? false;
    const runs = (await setup.cli('diff', 'last')).stdout.match(/^\+x$/gm)?.length ?? 0;
    return [
      status === 0 && told && runs === 1,
      `Exit ${status}; the model was ${told ? '' : 'not '}told of the interruption; the diff shows ${runs} run of the command`,
    ];
  },

  async 'A running tool ends when it is killed'(setup) {
    await killDuring(setup, 'sleep 600');
    const killedAt = performance.now();
    const elapsed = (): number => performance.now() - killedAt;
    while ((await sleepers(setup)) > 0) {
      if (elapsed() > KILL_TIMEOUT_MS) return [false, `Still running after ${seconds(elapsed())}`];
      await sleep(50);
    }
    return [true, `Gone within ${seconds(elapsed())} of \`kill -9\``];
  },

  async 'A `sed -i` waits for review'({ model, start, cli, read }) {
    model.push(bash('sed -i s/old/new/ a.txt'), say('Done.'));
    await start().result;
    const afterRun = read('a.txt').trim();
    const isListed = (await cli('diff', 'last')).stdout.includes('-old\n+new\n');
    await cli('accept', 'last');
    const afterAccept = read('a.txt').trim();
    return [
      afterRun === 'old' && isListed && afterAccept === 'new',
      `The file reads "${afterRun}" after the run and "${afterAccept}" after \`accept\`; the diff ${isListed ? 'has' : 'lacks'} it`,
    ];
  },
};

const seconds = (ms: number): string => `${(ms / 1000).toFixed(1)} s`;

/** How many `sleep 600` the engine sees in the session's container. */
async function sleepers({ docker, home }: FaultScenario): Promise<number> {
  const [id = ''] = readdirSync(join(home, 'sessions'));
  try {
    const { Processes } = (await docker.getContainer(resourceName(id)).top()) as { Processes: string[][] | null };
    return (Processes ?? []).filter((columns) => columns.at(-1) === 'sleep 600').length;
  } catch (error) {
    if (statusOf(error) === 404 || /not running|stopped/.test(messageOf(error))) return 0;
    throw error;
  }
}

async function killDuring(setup: FaultScenario, command: string): Promise<void> {
  setup.model.push(bash(command));
  const asked = setup.model.nextRequest();
  const { child, result } = setup.start();
  await Promise.race([asked, result]);
  while ((await sleepers(setup)) === 0) {
    if (child.exitCode !== null || child.killed) throw new Error(`the command never ran: ${(await result).stderr}`);
    await sleep(100);
  }
  child.kill('SIGKILL');
  await result;
}

async function observe(provoke: (setup: FaultScenario) => Promise<Observation>): Promise<Observation> {
  const parts = await scenario(gitProject({ 'a.txt': 'old\n' }));
  let run: RunningBelay | undefined;
  const start = (): RunningBelay => (run = parts.startCli('run', 'Run the scripted task', ...parts.flags));
  const late = sleep<Observation>(FAULT_TIMEOUT_MS, [false, `No end after ${seconds(FAULT_TIMEOUT_MS)}`], {
    ref: false,
  });
  try {
    return await Promise.race([provoke({ ...parts, start }), late]);
  } finally {
    run?.child.kill('SIGKILL');
    await endScenarios();
  }
}

async function main(): Promise<number> {
  let failures = 0;
  process.stdout.write('| Fault | Passes | Observed |\n| --- | --- | --- |\n');
  for (const [name, provoke] of Object.entries(FAULTS)) {
    const [passed, observed] = await observe(provoke).catch((error): Observation => [false, messageOf(error)]);
    if (!passed) failures += 1;
    process.stdout.write(`| ${name} | ${passed ? 'yes' : '**no**'} | ${observed.replace(/[\s|]+/g, ' ')} |\n`);
  }
  return failures > 0 ? 1 : 0;
}

exitOnSignals();
void main().then((status) => process.exit(status));
