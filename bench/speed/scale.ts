import { randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { run } from '../../scripts/rig/programs.mjs';
import { testEngine, type TestEngine } from '../../test/support/engine';
import { belay, generatedProject, newFixture, removeSessions, runAgent, type Fixture } from './run-agent';
import { formatNumber, median, millisecondsOf, repeated, table } from './statistics';

/* Usage: npm run bench:scale [-- files|steps|stored|parallel ...]. Each runs at its usual size, and at ten times that. */

type Figures = Record<string, number>;

const SIZES: Record<
  string,
  { unit: string; usual: number; measure(engine: TestEngine, size: number): Promise<Figures> }
> = {
  files: {
    unit: 'files',
    usual: 20_000,
    measure: (engine, files) =>
      withFixture(engine, generatedProject(files, 2), async (fixture) => {
        const first = await runAgent('Belay', fixture, 3);
        const second = await runAgent('Belay', fixture, 10);
        return {
          'first session, start to first tool result (ms)': first.startToResultMs,
          'second session, the same (ms)': second.startToResultMs,
          'tax p50 (ms)': median(second.taxMs),
          'peak memory (MiB)': Math.max(first.peakMiB, second.peakMiB),
          'store (MiB)': await storeMiB(fixture),
        };
      }),
  },
  steps: {
    unit: 'steps',
    usual: 500,
    measure: (engine, steps) =>
      withFixture(engine, generatedProject(10), async (fixture) => {
        await runAgent('Belay', fixture, 1);
        const { totalMs, taxMs, peakMiB, sentMiB } = await runAgent('Belay', fixture, steps);
        return {
          'the work: requests sent (MiB)': sentMiB,
          'whole run (ms)': totalMs,
          'tax p50 (ms)': median(taxMs),
          'peak memory (MiB)': peakMiB,
          'store (MiB)': await storeMiB(fixture),
          '`belay status` (ms)': await timed(fixture, 'status', 'last'),
        };
      }),
  },
  stored: {
    unit: 'stored sessions',
    usual: 100,
    async measure(engine, sessions) {
      const fixture = newFixture(engine, generatedProject(10));
      await runAgent('Belay', fixture, 30);
      const copies = copySession(fixture, sessions - 1);
      try {
        return {
          '`belay sessions`, first time (ms)': await millisecondsOf(() => belay(fixture, 'sessions')),
          '`belay sessions` (ms)': await timed(fixture, 'sessions'),
          'start to first request (ms)': median(
            (await repeated(3, () => runAgent('Belay', fixture, 1))).map((one) => one.startToRequestMs),
          ),
          'store (MiB)': await storeMiB(fixture),
        };
      } finally {
        await removeSessions(fixture, copies);
      }
    },
  },
  parallel: {
    unit: 'sessions at once',
    usual: 1,
    measure: (engine, sessions) =>
      withFixture(engine, generatedProject(10), async (fixture) => {
        await runAgent('Belay', fixture, 1);
        const runs = await Promise.all(Array.from({ length: sessions }, () => runAgent('Belay', fixture, 100)));
        return {
          '100 steps each (ms)': Math.max(...runs.map(({ totalMs }) => totalMs)),
          'peak memory of all (MiB)': runs.reduce((sum, { peakMiB }) => sum + peakMiB, 0),
        };
      }),
  },
};

async function main(): Promise<void> {
  const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SIZES);
  const engine = await testEngine();
  const rows: string[][] = [];
  for (const name of names) {
    const size = SIZES[name];
    if (!size) throw new Error(`Choose from ${Object.keys(SIZES).join(', ')}.`);
    const heading = `${size.usual.toLocaleString('en')} → ${(10 * size.usual).toLocaleString('en')} ${size.unit}`;
    console.error(heading);
    const usual = await size.measure(engine, size.usual);
    const large = await size.measure(engine, 10 * size.usual);
    for (const [index, [figure, before]] of Object.entries(usual).entries()) {
      const after = large[figure] ?? NaN;
      rows.push([
        index === 0 ? heading : '',
        figure,
        formatNumber(before),
        formatNumber(after),
        `${(after / before).toFixed(1)} ×`,
      ]);
    }
  }
  console.log(table(['Size', 'Figure', 'Usual', 'Tenfold', 'Growth'], rows));
}

async function withFixture(
  engine: TestEngine,
  project: string,
  measure: (fixture: Fixture) => Promise<Figures>,
): Promise<Figures> {
  const fixture = newFixture(engine, project);
  return measure(fixture).finally(() => removeSessions(fixture));
}

async function timed(fixture: Fixture, ...args: string[]): Promise<number> {
  return median(await repeated(3, () => millisecondsOf(() => belay(fixture, ...args))));
}

async function storeMiB({ home }: Fixture): Promise<number> {
  return parseInt(await run('du', ['-sb', join(home, '.belay')])) / 1024 ** 2;
}

/** Gives the ids of the copies of the store's only session. They have no sandboxes. */
function copySession({ home }: Fixture, copies: number): string[] {
  const sessions = join(home, '.belay/sessions');
  const [original = ''] = readdirSync(sessions);
  const log = readFileSync(join(sessions, original, 'log.jsonl'), 'utf8');
  return Array.from({ length: copies }, () => {
    const id = randomBytes(5).toString('hex');
    mkdirSync(join(sessions, id));
    writeFileSync(join(sessions, id, 'log.jsonl'), log.replaceAll(original, id));
    return id;
  });
}

main().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
