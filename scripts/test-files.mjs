// Which stage of `npm test` runs which file. Like the script that imports it, it uses only Node's own modules.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';

/** The slowest files that are not about review. Without them `npm test` takes about 10 minutes on two cores. */
const LONG = [
  'action/unfinished',
  'library/global-install',
  'library/installed',
  ...[
    'big-folder',
    'clean-up',
    'eval-cases',
    'hot-reload',
    'housekeeping',
    'pnpm-monorepo',
    'podman',
    'remote-engines',
    'seed-faults',
    'services',
  ].map((name) => `scenarios/${name}`),
  ...['first-run', 'ports', 'save-eval', 'terminal'].map((name) => `editor/${name}`),
].map((name) => `test/${name}.test.ts`);

const NEEDS_PACKAGE = 'test/editor/package.test.ts';

/** Every test file outside the extension host, each in just one stage. */
export function testFiles() {
  const missing = LONG.find((file) => !existsSync(file));
  if (missing) throw new Error(`scripts/test-files.mjs lists ${missing}, which does not exist. Correct the list.`);
  const stages = { quick: [], engine: [], editor: [], 'long-engine': [], 'long-editor': [] };
  for (const name of readdirSync('test', { recursive: true }).sort()) {
    const file = `test/${name.replaceAll('\\', '/')}`;
    if (!file.endsWith('.test.ts') || /^test\/(extension-host|fixtures)\//.test(file)) continue;
    const kind = file.startsWith('test/editor/') ? 'editor' : 'engine';
    if (LONG.includes(file)) stages[`long-${kind}`].push(file);
    else stages[needsRig(file) || file === NEEDS_PACKAGE ? kind : 'quick'].push(file);
  }
  return stages;
}

/** Whether a file imports, by any way, the code that starts an engine, an editor or a system package's program. */
function needsRig(start) {
  const files = new Set([start]);
  for (const file of files) {
    for (const [, path] of readFileSync(file, 'utf8').matchAll(/^(?:import (?!type )[^;]*?)'(\.[^']+)';/gm)) {
      const target = posix.join(file, '..', path);
      if (/^scripts\/rig\/(engine|code-server|system-packages|actionlint)\.mjs$/.test(target)) return true;
      if (target.startsWith('test/') && existsSync(`${target}.ts`)) files.add(`${target}.ts`);
    }
  }
  return false;
}
