// The step of action.yml that runs Belay. However the run ends, it leaves its files and its outputs.
import { randomUUID } from 'node:crypto';
import { appendFileSync, existsSync, mkdtempSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { belay, outputOf } from './belay.mjs';
import { readInputs } from './inputs.mjs';
import { summaryOf } from './summary.mjs';

const STATUSES = { 0: 'done', 3: 'limit', 4: 'checks_failed', 130: 'stopped' };

const { env } = process;
const folder = mkdtempSync(join(env.RUNNER_TEMP || tmpdir(), 'belay-'));
const [patch, summary, trace] = ['changes.patch', 'summary.md', 'trace.html'].map((name) => join(folder, name));
const print = (line) => process.stdout.write(`${line}\n`);
writeFileSync(patch, '', { mode: 0o600 });

// Until this token comes back, the runner takes no line for a command. The model never sees it.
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

/** No output holds text of the task or the model. */
function setOutputs(outputs) {
  const lines = Object.entries(outputs).map(([name, value]) => `${name}=${value}\n`);
  if (env.GITHUB_OUTPUT) appendFileSync(env.GITHUB_OUTPUT, lines.join(''));
}
