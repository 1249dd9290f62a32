// `npm run test:live`: small tasks for a real model, through the packaged CLI. Only a harness error fails it.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { serveModel } from '../../scripts/live/model.mjs';
import { exitOnSignals, run } from '../../scripts/rig/programs.mjs';
import { requirePrograms } from '../../scripts/rig/system-packages.mjs';
import type { SessionEvent } from '../../src/harness/protocol/events';
import { tempFolder } from '../support/folders';
import { attempt, type Setup } from './attempt';
import { speaks, WIRE_FORMATS, type WireFormat } from './formats';
import { recorder } from './recorder';
import { TASKS, type Task } from './tasks';
import type { Verdict } from './verdict';

const OUT = join(__dirname, '../../out');
const TRACES = join(OUT, 'live');
const COLUMNS = ['format', 'task', 'steps', 'calls', 'errors', 'retries', 'input', 'cached', 'output', 'result'];

async function main(): Promise<void> {
  const options = readOptions();
  const program = await unpackCli();
  const { baseUrl, model } = options.endpoint ?? (await serveModel());
  const setup = { program, baseUrl, model, maxSteps: options.maxSteps, key: process.env.BELAY_API_KEY || 'none' };
  rmSync(TRACES, { recursive: true, force: true });
  mkdirSync(TRACES);

  const counts = { passed: 0, 'model failed': 0, 'harness error': 0 };
  console.log(`${model} at ${baseUrl}`);
  printRow(COLUMNS);
  for (const format of options.formats) {
    if (!(await speaks(baseUrl, format))) {
      console.log(`${format.name}: not run, because the server has no ${format.path}`);
      continue;
    }
    for (const task of options.tasks) counts[await runTask(task, format, setup, options.record)]++;
  }
  if (Object.values(counts).every((count) => count === 0)) throw new Error('No task ran. Does the URL end in /v1?');
  console.log(
    `\n${counts.passed} passed, ${counts['model failed']} failed by the model, ${counts['harness error']} harness errors`,
  );
  console.log(`The traces are in ${TRACES}`);
  process.exitCode = counts['harness error'] > 0 ? 1 : 0;
}

function readOptions() {
  const { values } = parseArgs({
    options: {
      'base-url': { type: 'string' },
      model: { type: 'string' },
      format: { type: 'string', multiple: true },
      task: { type: 'string', multiple: true },
      'max-steps': { type: 'string', default: '4' },
      record: { type: 'boolean', default: false },
    },
  });
  const { 'base-url': baseUrl, model, record } = values;
  if (!baseUrl !== !model) throw new Error('Give --base-url and --model together, or neither.');
  if (!/^[1-9]\d*$/.test(values['max-steps'])) throw new Error('--max-steps takes a whole number, from 1.');
  return {
    endpoint: baseUrl && model ? { baseUrl: baseUrl.replace(/\/+$/, ''), model } : undefined,
    formats: chosen('format', WIRE_FORMATS, values.format),
    tasks: chosen('task', TASKS, values.task),
    maxSteps: Number(values['max-steps']),
    record,
  };
}

function chosen<Item extends { name: string }>(kind: string, all: readonly Item[], asked?: string[]): Item[] {
  const names = all.map(({ name }) => name);
  const unknown = asked?.find((name) => !names.includes(name));
  if (unknown !== undefined) throw new Error(`There is no ${kind} "${unknown}". Choose from: ${names.join(', ')}.`);
  return all.filter(({ name }) => asked?.includes(name) ?? true);
}

/** Out of the VSIX and away from the checkout, where a file or package that was left out cannot be found. */
async function unpackCli(): Promise<string> {
  const [unzip] = await requirePrograms('unzip');
  const folder = tempFolder();
  await run(unzip, ['-q', join(OUT, 'belay.vsix'), '-d', folder]);
  return join(folder, 'extension/dist/cli.js');
}

async function runTask(task: Task, format: WireFormat, setup: Setup, record: boolean): Promise<Verdict['result']> {
  const prefix = join(TRACES, `${format.name}-${task.name}`);
  const tap = record ? await recorder(setup.baseUrl, prefix) : undefined;
  const { verdict, events } = await attempt(task, format, { ...setup, baseUrl: tap?.baseUrl ?? setup.baseUrl });
  tap?.close();
  writeFileSync(`${prefix}.jsonl`, events.map((event) => `${JSON.stringify(event)}\n`).join(''));
  const result = 'why' in verdict ? `${verdict.result}: ${verdict.why.replace(/\p{Cc}+/gu, ' ')}` : verdict.result;
  printRow([format.name, task.name, ...figures(events), result]);
  return verdict.result;
}

function figures(events: SessionEvent[]): (string | number)[] {
  const replies = events.filter((event) => event.type === 'reply');
  const results = events.filter((event) => event.type === 'tool_result');
  const mark = replies.some(({ usage }) => usage?.estimated) ? '~' : '';
  const tokens = (['inputTokens', 'cacheReadTokens', 'outputTokens'] as const).map(
    (kind) => mark + replies.reduce((sum, { usage }) => sum + (usage?.[kind] ?? 0), 0),
  );
  const errors = results.filter(({ status }) => status !== 'ok');
  const retries = events.filter(({ type }) => type === 'retry');
  return [replies.length, results.length, errors.length, retries.length, ...tokens];
}

function printRow(cells: (string | number)[]): void {
  const padded = cells.map((cell, column) => String(cell).padEnd(column === 0 ? 10 : 7));
  console.log(padded.join(' ').trimEnd());
}

exitOnSignals();
main()
  .catch((error: Error) => {
    console.error(error.message);
    process.exitCode = 1;
  })
  // The model's server and the private engine stop when this process exits.
  .finally(() => process.exit());
