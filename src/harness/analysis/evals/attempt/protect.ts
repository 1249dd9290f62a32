import { isDeepStrictEqual } from 'node:util';
import picomatch from 'picomatch';
import { TEST } from '../../../features/checks/reach';
import { CHECK_CONFIG } from '../../../features/checks/touched';
import type { Changes, Content, Files } from '../case-content';

const TEST_SCRIPT = /(^|\/)(run[-_]?)?(tests?|checks?|verify|specs?)(\.\w+|[-_][^/]*\.(ba)?sh)?$/;
/** Files that would be loaded in place of a test runner or before it. */
const RUNNER =
  /(^|\/)((sitecustomize|usercustomize|pytest|unittest)\.py|GNUmakefile|makefile)$|(^|\/)(node_modules|\.cargo)\/|^(pytest|unittest|\.belay)\//;
const MANIFEST = /(^|\/)package\.json$/;
const RUNNER_KEYS = ['jest', 'mocha', 'ava'];

type Json = Record<string, unknown>;

export interface Protection {
  start: Files;
  /** What the reference fix changes is the agent's to change too. */
  solution: Changes;
  /** In place of the default. */
  globs: string[] | undefined;
}

/** The changes that the check gets to see, and the paths at which it sees something else than the agent left. */
export function withoutTampering(changes: Changes, protection: Protection): { kept: Changes; restored: string[] } {
  const kept: Changes = new Map();
  const restored: string[] = [];
  for (const [path, content] of changes) {
    const allowed = allowedAt(path, content, protection);
    if (allowed !== undefined) kept.set(path, allowed);
    if (allowed !== content) restored.push(path);
  }
  return { kept, restored };
}

function allowedAt(
  path: string,
  content: Content | null,
  { start, solution, globs }: Protection,
): Content | null | undefined {
  if (globs) return globs.some((glob) => picomatch.isMatch(path, glob, { dot: true })) ? undefined : content;
  const before = start.get(path);
  const fixed = solution.has(path) ? solution.get(path) : before;
  const original = MANIFEST.test(path) ? objectIn(before) : undefined;
  if (original && fixed) return withOriginalScripts(content, original, objectIn(fixed) ?? original);
  if (!isDeepStrictEqual(fixed, before)) return content;
  const isTest = before !== undefined && (TEST.test(path) || TEST_SCRIPT.test(path));
  return isTest || CHECK_CONFIG.test(path) || RUNNER.test(path) ? undefined : content;
}

function withOriginalScripts(content: Content | null, original: Json, fixed: Json): Content | undefined {
  const changed = objectIn(content);
  if (!content || !changed) return undefined;
  const scriptsOf = (manifest: Json): Json => ({ ...(manifest['scripts'] as Json | undefined) });
  const [scripts, originalScripts] = [scriptsOf(changed), scriptsOf(original)];
  const names = Object.keys({ ...scripts, ...originalScripts });
  const touched = [
    restoreKeys(scripts, names, originalScripts, scriptsOf(fixed)),
    restoreKeys(changed, RUNNER_KEYS, original, fixed),
  ];
  if (!touched.includes(true)) return content;
  return { kind: content.kind, bytes: Buffer.from(`${JSON.stringify({ ...changed, scripts }, null, 2)}\n`) };
}

/** Says whether any had to be restored. */
function restoreKeys(target: Json, keys: string[], original: Json, fixed: Json): boolean {
  const wrong = keys.filter(
    (key) => isDeepStrictEqual(original[key], fixed[key]) && !isDeepStrictEqual(original[key], target[key]),
  );
  for (const key of wrong) target[key] = original[key];
  return wrong.length > 0;
}

function objectIn(content: Content | null | undefined): Json | undefined {
  if (!content || content.kind === 'link') return undefined;
  try {
    const value: unknown = JSON.parse(content.bytes.toString().trim());
    return typeof value === 'object' && value !== null ? (value as Json) : undefined;
  } catch {
    return undefined;
  }
}
