import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { docker } from '../../scripts/rig/engine.mjs';
import type { TestEngine } from '../../test/support/engine';
import type { AgentName } from './agents';
import { generatedProject, newFixture, removeSessions, runAgent, type Run } from './run-agent';
import { median, millisecondsOf, repeated } from './statistics';

const SHORT_STEPS = 30;
const LONG_STEPS = 500;
const SLOW_MODEL_MS = 300;
const FIRST_REPLY_MS = 1000;
export const BIG_FILES = 20_000;

export const FIGURES = {
  start: 'Start to first request, 10 files (ms)',
  startBig: 'Start to first request, 20,000 files (ms)',
  result: 'Start to first tool result, 1 s model, 10 files (ms)',
  resultBig: 'Start to first tool result, 1 s model, 20,000 files (ms)',
  tax: 'Per step, 10 files (ms)',
  taxBig: 'Per step, 20,000 files (ms)',
  taxBigSlow: 'Per step, 20,000 files, 300 ms model (ms)',
  taxFirst: 'Per step, steps 1–50 (ms)',
  taxLast: 'Per step, steps 451–500 (ms)',
  peak: 'Peak memory at 500 steps (MiB)',
  bytes: 'First request (bytes)',
};

export type Figures = Record<keyof typeof FIGURES, number>;

/** The agents take turns in every round, so that a slow minute of the machine falls on all of them. */
export async function measureAgents(
  engine: TestEngine,
  names: AgentName[],
  rounds: number,
): Promise<Map<AgentName, Figures>> {
  async function scenario(files: number, steps: number, thinkMs: number, times: number): Promise<Run[][]> {
    console.error(`${files} files, ${steps} steps, the model taking ${thinkMs} ms`);
    const fixtures = names.map(() => newFixture(engine, generatedProject(files)));
    const runs = names.map((): Run[] => []);
    try {
      // A first session fills each agent's caches, and is not counted.
      for (const [index, name] of names.entries()) await runAgent(name, fixtures[index]!, 3);
      for (let round = 0; round < times; round++)
        for (const [index, name] of names.entries())
          runs[index]!.push(await runAgent(name, fixtures[index]!, steps, thinkMs));
    } finally {
      await removeSessions(fixtures[names.indexOf('Belay')]!);
    }
    return runs;
  }

  const small = await scenario(10, SHORT_STEPS, 0, rounds);
  const big = await scenario(BIG_FILES, SHORT_STEPS, 0, rounds);
  const smallStart = await scenario(10, 1, FIRST_REPLY_MS, rounds);
  const bigStart = await scenario(BIG_FILES, 1, FIRST_REPLY_MS, rounds);
  const bigSlow = await scenario(BIG_FILES, SHORT_STEPS, SLOW_MODEL_MS, 1);
  const long = await scenario(10, LONG_STEPS, 0, 1);
  return new Map(
    names.map((name, index) => {
      const of = (runs: Run[][], figure: (run: Run) => number): number => median(runs[index]!.map(figure));
      const tax = ({ taxMs }: Run): number => median(taxMs);
      const figures = {
        start: of(small, (run) => run.startToRequestMs),
        startBig: of(big, (run) => run.startToRequestMs),
        result: of(smallStart, (run) => run.startToResultMs),
        resultBig: of(bigStart, (run) => run.startToResultMs),
        tax: of(small, tax),
        taxBig: of(big, tax),
        taxBigSlow: of(bigSlow, tax),
        taxFirst: of(long, ({ taxMs }) => median(taxMs.slice(0, 50))),
        taxLast: of(long, ({ taxMs }) => median(taxMs.slice(-50))),
        peak: of(long, (run) => run.peakMiB),
        bytes: of(small, (run) => run.firstRequestBytes),
      };
      return [name, figures];
    }),
  );
}

export interface Floors {
  dockerRun: number;
  bash: number;
}

export async function measureFloors({ dockerHost, image }: TestEngine): Promise<Floors> {
  const time = async (times: number, action: () => Promise<unknown>): Promise<number> =>
    median(await repeated(times, () => millisecondsOf(action)));
  const containers: string[] = [];
  try {
    return {
      dockerRun: await time(7, () => {
        containers.push(`belay-bench-${process.pid}-${containers.length}`);
        return docker(dockerHost, 'run', '--name', containers.at(-1), image, 'true');
      }),
      bash: await time(50, () => once(spawn('bash', ['-c', 'echo 1']), 'close')),
    };
  } finally {
    await docker(dockerHost, 'rm', ...containers);
  }
}
