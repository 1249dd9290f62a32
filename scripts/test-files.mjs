// Which stage of `npm test` runs which file. Like the script that imports it, it uses only Node's own modules.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';

/** The slowest files that are not about review or checks, which keeps `npm test` short enough to run often. */
const LONG = [
  'acp/acp',
  'action/action',
  'action/unfinished',
  'chaos/chaos',
  'cli/context',
  'cli/streams',
  'cli/usage',
  'harness/features/subagents/agents',
  'harness/agent/context/context-window',
  'harness/environment/session-image',
  'harness/analysis/evals/shipped-cases',
  'harness/features/permissions/policy',
  'harness/session/attachments',
  'harness/analysis/telemetry/telemetry',
  'library/global-install',
  'library/installed',
  'sandbox/docker/any-image',
  'sandbox/docker/backend',
  'sandbox/guest/shell',
  ...[
    'any-folder',
    'attempts',
    'big-folder',
    'browser',
    'choices',
    'clean-up',
    'cut-replies',
    'devcontainer',
    'eval',
    'eval-cases',
    'eval-history',
    'file-editing',
    'git-history',
    'git-push',
    'guarded',
    'history',
    'hot-reload',
    'housekeeping',
    'include',
    'instructions',
    'jobs-and-terminal',
    'kubernetes',
    'limits',
    'lying-guest',
    'mcp',
    'memory-and-tasks',
    'modes',
    'network',
    'pnpm-monorepo',
    'podman',
    'recovery',
    'remote-engines',
    'replay',
    'rules',
    'seed',
    'seed-faults',
    'services',
    'setup',
    'store-repair',
    'stored-formats',
    'teams',
    'toolchains',
    'tune',
    'turns',
    'warm',
    'web',
    'withheld',
    'without-docker',
  ].map((name) => `scenarios/${name}`),
  ...[
    'agents',
    'attempts',
    'choices',
    'commits',
    'composer',
    'composer-page',
    'conversation',
    'evals',
    'first-run',
    'git-tasks',
    'long-session',
    'ports',
    'rules',
    'save-eval',
    'sessions',
    'tasks',
    'terminal',
    'trace',
    'trace-page',
  ].map((name) => `editor/${name}`),
].map((name) => `test/${name}.test.ts`);

/** The files that take minutes. Each stage starts with its own, so that it does not end with one file running alone. */
const SLOWEST = [
  'chaos/chaos',
  'library/installed',
  'scenarios/kubernetes',
  'cli/commits',
  'scenarios/git-history',
  'scenarios/verdicts',
  'scenarios/git-commits',
].map((name) => `test/${name}.test.ts`);

/** These start no engine, but need the VSIX, or would double the quick stage's minute. */
const NOT_QUICK = ['editor/package', 'harness/workspace/faults', 'harness/workspace/laws'].map(
  (name) => `test/${name}.test.ts`,
);

/** Quick files that need /proc, and those that need a Unix shell, FIFOs or execute bits. Elsewhere they are not quick. */
const NEEDS_LINUX = ['test/sandbox/guest/limits.test.ts'];
const NEEDS_UNIX = [
  'base/files/host-programs',
  'harness/analysis/evals/terminal-bench',
  'harness/environment/plan/choose-image',
  'harness/environment/plan/devcontainer',
  'harness/environment/projects/projects',
  'harness/workspace/live/checkout',
  'harness/workspace/live/snapshot',
  'sandbox/local/seatbelt',
].map((name) => `test/${name}.test.ts`);

/** Every test file of `npm test` outside the extension host, each in just one stage. */
export function testFiles(platform = process.platform) {
  const notQuick = [
    ...NOT_QUICK,
    ...(platform === 'linux' ? [] : NEEDS_LINUX),
    ...(platform === 'win32' ? NEEDS_UNIX : []),
  ];
  const missing = [...LONG, ...SLOWEST, ...notQuick].find((file) => !existsSync(file));
  if (missing) throw new Error(`scripts/test-files.mjs lists ${missing}, which does not exist. Correct the list.`);
  const stages = { quick: [], engine: [], editor: [], 'long-engine': [], 'long-editor': [] };
  const found = readdirSync('test', { recursive: true }).map((name) => `test/${name.replaceAll('\\', '/')}`);
  for (const file of new Set([...SLOWEST, ...found.sort()])) {
    if (!file.endsWith('.test.ts') || /^test\/(extension-host|fixtures|platforms)\//.test(file)) continue;
    const kind = file.startsWith('test/editor/') ? 'editor' : 'engine';
    if (LONG.includes(file)) stages[`long-${kind}`].push(file);
    else stages[needsRig(file) || notQuick.includes(file) ? kind : 'quick'].push(file);
  }
  return stages;
}

/** Whether a file imports, by any way, the code that starts an engine, an editor or a system package's program. */
function needsRig(start) {
  const files = new Set([start]);
  for (const file of files) {
    for (const [, path] of readFileSync(file, 'utf8').matchAll(/^(?:import (?!type )[^;]*?)'(\.[^']+)';/gm)) {
      const target = posix.join(file, '..', path);
      if (/^scripts\/rig\/(engine|code-server|system-packages|conda-forge)\.mjs$/.test(target)) return true;
      if (target.startsWith('test/') && existsSync(`${target}.ts`)) files.add(`${target}.ts`);
    }
  }
  return false;
}
