// The step of action.yml that runs Belay. However the run ends, it leaves its files and its outputs.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, existsSync, mkdtempSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { stripVTControlCharacters } from 'node:util';
import { readInputs } from './inputs.mjs';
import { summaryOf } from './summary.mjs';

const CLI = fileURLToPath(new URL('../dist/cli.js', import.meta.url));
const STATUSES = { 0: 'done', 3: 'limit', 4: 'checks_failed', 130: 'stopped' };

const { env } = process;
const folder = mkdtempSync(join(env.RUNNER_TEMP || tmpdir(), 'belay-'));
const [patch, summary, trace] = ['changes.patch', 'summary.md', 'trace.html'].map((name) => join(folder, name));
const print = (line) => process.stdout.write(`${line}\n`);
writeFileSync(patch, '', { mode: 0o600 });

// The runner obeys no workflow command in the output until this token is printed again. The model never sees it.
const token = randomUUID();
print(`::stop-commands::${token}`);
const result = await run().catch((error) => ({ status: 'failed', error: error.message }));
if (result.error) print(result.error);
print(`\n::${token}::`);

const markdown = summaryOf(result);
writeFileSync(summary, markdown, { mode: 0o600 });
if (env.GITHUB_STEP_SUMMARY) appendFileSync(env.GITHUB_STEP_SUMMARY, markdown);
setOutputs({
  status: result.status,
  changed: statSync(patch).size > 0,
  cost: result.usd?.toFixed(6) ?? '',
  patch,
  summary,
  trace: existsSync(trace) ? trace : '',
});
if (result.status !== 'done') {
  const isAllowed = result.allowUnfinished && ['limit', 'checks_failed'].includes(result.status);
  print(`::${isAllowed ? 'warning' : 'error'}::Belay's status is ${result.status}. The job summary says why.`);
  process.exitCode = isAllowed ? 0 : 1;
}

async function run() {
  const { task, cwd, flags, allowUnfinished } = readInputs(env);
  const ran = await belay(['run', '-', `--cwd=${cwd}`, ...flags], { stdin: task, show: true });
  const told = stripVTControlCharacters(ran.stderr);
  const session = /^Session ([\w-]+), /m.exec(told)?.[1];
  if (!session) throw new Error(`No session started.\n${told.trim()}`);

  // One file that cannot be made must not cost the others.
  const errors = [];
  const read = (...args) => outputOf(...args).catch((error) => void errors.push(error.message));
  const [diff, log, review, cost] = await Promise.all([
    read('diff', session),
    read('trace', session, '--json'),
    read('status', session, '--json'),
    read('cost', session, '--json'),
    read('trace', session, `--html=${trace}`),
  ]);
  writeFileSync(patch, diff ?? '');
  const total = cost && JSON.parse(cost).session.total;
  return {
    status: (diff && STATUSES[ran.exitStatus]) ?? 'failed',
    error: errors.join('\n'),
    events: log
      ?.toString()
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line)),
    files: review && JSON.parse(review).files,
    usd: total?.unpricedRequests === 0 ? total.usd : undefined,
    allowUnfinished,
  };
}

/** Values are not escaped, so none may hold text of the task or the model. */
function setOutputs(outputs) {
  const lines = Object.entries(outputs).map(([name, value]) => `${name}=${value}\n`);
  if (env.GITHUB_OUTPUT) appendFileSync(env.GITHUB_OUTPUT, lines.join(''));
}

/** Runs the CLI, with no shell. With `show`, both of its streams also go to our stdout, so that their order is kept. */
async function belay(args, { stdin, show = false } = {}) {
  const child = spawn(process.execPath, [CLI, ...args]);
  const [stdout, stderr] = [child.stdout, child.stderr].map((stream) => {
    const chunks = [];
    stream.on('data', (chunk) => {
      chunks.push(chunk);
      if (show) process.stdout.write(chunk);
    });
    return chunks;
  });
  // It may end without reading its input.
  child.stdin.on('error', () => undefined).end(stdin);
  // A cancelled job stops the turn, and still gets its patch if there is time.
  const stop = () => child.kill('SIGTERM');
  process.on('SIGINT', stop).on('SIGTERM', stop);
  const [exitStatus] = await once(child, 'close');
  process.off('SIGINT', stop).off('SIGTERM', stop);
  return { exitStatus, stdout: Buffer.concat(stdout), stderr: Buffer.concat(stderr).toString() };
}

/** The bytes that a command prints. Throws if it fails. */
async function outputOf(...args) {
  const { exitStatus, stdout, stderr } = await belay(args);
  if (exitStatus !== 0) throw new Error(`belay ${args[0]} failed. ${stderr}`.trim());
  return stdout;
}
