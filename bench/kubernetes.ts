/* Usage: npm run bench:kubernetes. One `belay eval` holds 2 and then 20 pods at once, on the tests' cluster. */
import { readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { startBelay } from '../test/support/cli';
import { stopTestCluster, testCluster } from '../test/support/cluster';
import { testEngine } from '../test/support/engine';
import { tempFolder, writeFiles } from '../test/support/folders';
import { scriptedModel } from '../test/support/scripted-model';
import { formatNumber, median, table } from './speed/statistics';

const STEPS = 20;
const THINK_MS = 1000;
const IDLE_MS = 20_000;
const MS_PER_TICK = 10;

type Figures = Record<string, number>;

/** Lets all go on together, once the last has come and `then` has run. */
function barrier(count: number, then: () => Promise<void> | void): () => Promise<void> {
  let open = (): void => undefined;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return async () => {
    if (--count === 0) await Promise.resolve(then()).then(open);
    await opened;
  };
}

async function measure(pods: number, env: Record<string, string>, image: string): Promise<Figures> {
  const cwd = tempFolder();
  for (let number = 0; number < pods; number++)
    writeFiles(cwd, {
      [`suite/${number}/case.json`]: JSON.stringify({ version: 1, task: `Task ${number}.`, check: 'true', image }),
      [`suite/${number}/start/a.txt`]: 'a\n',
    });
  const proc = (name: string): string => readFileSync(`/proc/${running.child.pid}/${name}`, 'utf8');
  const cpuMs = (): number =>
    proc('stat')
      .split(' ')
      .slice(13, 15)
      .reduce((sum, ticks) => sum + Number(ticks) * MS_PER_TICK, 0);
  const [starts, steps, answered] = [[] as number[], [] as number[], new Map<string, number>()];
  const cpu = { started: 0, idle: 0, stepped: 0 };
  let memory = 0;
  const allUp = barrier(pods, async () => {
    cpu.started = cpuMs();
    await delay(IDLE_MS);
    cpu.idle = cpuMs();
  });
  const allDone = barrier(pods, () => {
    cpu.stepped = cpuMs();
    memory = Number(/^VmRSS:\s*(\d+)/m.exec(proc('status'))?.[1]) / 1024;
  });
  const model = await scriptedModel(async ({ text, toolResults: { length: step } }) => {
    const task = /Task \d+\./.exec(text)![0];
    if (step > 0) (step === 1 ? starts : steps).push(performance.now() - (step === 1 ? began : answered.get(task)!));
    // The pods step out of time with each other, as real attempts do.
    if (step === 1) await allUp().then(() => delay(Math.random() * THINK_MS));
    if (step > STEPS) return allDone().then(() => ({ text: 'Done.' }));
    if (step > 0) await delay(THINK_MS);
    answered.set(task, performance.now());
    return { calls: [{ name: 'bash', args: { command: `echo ${step}` } }] };
  });
  const began = performance.now();
  const words = ['eval', 'suite', '--runs', '1', '--jobs', String(pods), '--sandbox', 'kubernetes'];
  const running = startBelay([...words, '--model', 'compat/scripted', '--base-url', model.url], { cwd, env });
  const { status, stderr } = await running.result.finally(() => model.close());
  if (status !== 0 || steps.length !== pods * STEPS) throw new Error(stderr);
  return {
    'Start to first tool result, median (ms)': median(starts),
    'The same, slowest (ms)': Math.max(...starts),
    'Per step, median (ms)': median(steps),
    "Host's CPU until all have started (ms)": cpu.started,
    "Host's CPU while all wait (ms a second)": (cpu.idle - cpu.started) / (IDLE_MS / 1000),
    "Host's CPU for a step (ms)": (cpu.stepped - cpu.idle) / steps.length,
    "Host's memory (MiB)": memory,
  };
}

async function main(): Promise<void> {
  const { image } = await testEngine();
  const namespace = await (await testCluster()).namespace();
  const home = tempFolder();
  // Twenty pods with the usual request would not fit on the test cluster.
  writeFiles(home, {
    'config.json': JSON.stringify({ kubernetes: { requests: { cpu: '50m' }, runtimeClassName: 'offline' } }),
  });
  const env = { ...namespace.env, BELAY_HOME: home };
  const [few, many] = [await measure(2, env, image), await measure(20, env, image)];
  const rows = Object.keys(few).map((name) => [name, formatNumber(few[name]), formatNumber(many[name])]);
  console.log(table(['', '2 pods', '20 pods'], rows));
}

main()
  .catch((error: unknown) => {
    console.error(error);
    process.exitCode = 1;
  })
  .finally(stopTestCluster);
