import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import picomatch from 'picomatch';
import { Problem } from '../../../../base/problem';
import { SANDBOX_ROOT } from '../../../../sandbox/backend';
import { GuestError, shellQuote, type Sandbox } from '../../../../sandbox/sandbox';
import { withUsersFiles } from '../../../features/checks/check-sandbox';
import { TEST } from '../../../features/checks/reach';
import { CHECK_CONFIG, exitsOnLoad } from '../../../features/checks/touched';
import { parentsOf, readOverlays, solutionChanges, type Changes, type Content, type Files } from '../cases/case';
import type { CheckOutcome } from '../report/results';
import { runShellLines, withCaseSession, type CaseContext, type CaseSession } from './case-session';

const OUTPUT_CHARACTERS = 4000;

const TEST_SCRIPT = /(^|\/)(run[-_]?)?(tests?|checks?|verify|specs?)(\.\w+|[-_][^/]*\.(ba)?sh)?$/;
/** Files that would be loaded in place of a test runner or before it. */
const RUNNER =
  /(^|\/)((sitecustomize|usercustomize|pytest|unittest)\.py|GNUmakefile|makefile)$|(^|\/)(node_modules|\.cargo)\/|^(pytest|unittest|\.belay)\//;
const MANIFEST = /(^|\/)package\.json$/;
const RUNNER_KEYS = ['jest', 'mocha', 'ava'];

/** Runs the case's check on the starting files with these changes, in a sandbox that no agent has been in. */
export function checkInFreshSandbox(
  context: CaseContext,
  { start, changes }: { start: Files; changes: Changes },
  beforeCheck?: (sandbox: Sandbox) => Promise<void>,
): Promise<CheckOutcome> {
  const { evalCase, host } = context;
  const { kept, restored } = withoutTampering(changes, {
    start,
    solution: solutionChanges(evalCase),
    globs: evalCase.protect,
  });
  return withCaseSession(context, { files: start, keepLog: false }, (caseSession) =>
    withUsersFiles(caseSession.session.services, host.trustProject, async (loaded) => {
      const { sandbox, setupFailure } = loaded;
      if (setupFailure) {
        const output = await caseSession.redacted(setupFailure.output);
        throw new Problem('sandbox_failed', `The case's setup failed: ${output.slice(-500)}`, 'Mend its setup.');
      }
      await applyChanges(sandbox, kept, host.signal);
      await beforeCheck?.(sandbox);
      const broken = await loaded.rebuild();
      const result = broken
        ? { passed: false, ending: `could not start, as ${broken.command} failed`, output: broken.output }
        : await runCheck(sandbox, context);
      return { ...result, output: await caseSession.redacted(result.output.slice(-OUTPUT_CHARACTERS)), restored };
    }),
  );
}

/** Runs the case's check in the session's own container, after a restart that ends the agent's processes. */
export async function checkInOwnSandbox(context: CaseContext, caseSession: CaseSession): Promise<CheckOutcome> {
  const { check, workdir = SANDBOX_ROOT } = context.evalCase;
  await caseSession.restart();
  const sandbox = await caseSession.sandbox();
  // The agent could have planted files in the tests' folders, or a reward file, so those are emptied first.
  const folders = [...check.files.map(({ to }) => to), check.rewardFile && posix.dirname(check.rewardFile)]
    .flatMap((folder) => (folder && !posix.join(workdir, '/').startsWith(posix.join(folder, '/')) ? [folder] : []))
    .map(shellQuote);
  await runShellLines(sandbox, context.host.signal, [
    ...folders.flatMap((each) => [`chmod -R u+rwx ${each}`, `rm -rf ${each}/* ${each}/.[!.]* ${each}/..?*`]),
    ...(check.rewardFile ? [`rm -rf ${shellQuote(check.rewardFile)}`] : []),
  ]);
  return { ...(await runCheck(sandbox, context)), restored: [] };
}

/** Runs one of the case's commands in its working folder. */
export async function runInCase(
  sandbox: Sandbox,
  { evalCase: { workdir, startFolder = '' }, host: { signal } }: CaseContext,
  { command, seconds }: { command: string; seconds: number },
): Promise<Omit<CheckOutcome, 'restored'>> {
  const { ending, exitCode, head, tail } = await sandbox.inFolder(startFolder).run(
    {
      command: workdir ? `cd ${shellQuote(workdir)} || exit\n${command}` : command,
      timeoutMs: Math.ceil(seconds * 1000),
      background: false,
    },
    { signal, onOutput: () => undefined },
  );
  signal.throwIfAborted();
  return {
    passed: ending === 'exited' && exitCode === 0,
    ending: ending === 'timed_out' ? `ran out of its ${seconds} s` : `exited with status ${exitCode}`,
    output: (tail || head).slice(-OUTPUT_CHARACTERS).toWellFormed(),
  };
}

async function runCheck(sandbox: Sandbox, context: CaseContext): Promise<Omit<CheckOutcome, 'restored'>> {
  const { check } = context.evalCase;
  await applyChanges(sandbox, readOverlays(check.files), context.host.signal);
  const result = await runInCase(sandbox, context, check);
  if (!check.rewardFile) return result;
  const reward = await sandbox.readFile(check.rewardFile).then(
    ({ bytes }) => bytes.toString().trim().slice(0, 40),
    (error: unknown) => {
      if (!(error instanceof GuestError)) throw error;
    },
  );
  const ending = `${result.ending}, with ${reward ? `the reward ${reward}` : 'no reward'}`;
  return { ...result, passed: Number(reward) >= 1, ending };
}

/**
 * Writes and deletes these files in the sandbox. Whatever is in the way is deleted first. That includes a link in place
 * of a parent folder inside the project, so that no write follows it.
 */
export async function applyChanges(sandbox: Sandbox, changes: Changes, signal: AbortSignal): Promise<void> {
  const written = [...changes].flatMap(([path, content]) => (content ? [{ path, ...content }] : []));
  const inProject = written.filter(({ path }) => !path.startsWith('/'));
  const parents = [...new Set(inProject.flatMap(({ path }) => parentsOf(path)))].map(pathWord);
  await runShellLines(sandbox, signal, [
    ...[...changes].filter(([, content]) => !content).map(([path]) => `rm -rf ${pathWord(path)}`),
    ...parents.map((parent) => `if [ -L ${parent} ] || [ ! -d ${parent} ]; then rm -f ${parent}; fi`),
    ...written.map(
      ({ path }) => `if [ -L ${pathWord(path)} ] || [ -e ${pathWord(path)} ]; then rm -rf ${pathWord(path)}; fi`,
    ),
  ]);
  // Links are first written as files, because `writeFile` creates the parent folders.
  for (const { path, bytes } of written) await sandbox.writeFile(path, bytes);
  await runShellLines(
    sandbox,
    signal,
    written.flatMap(({ path, kind, bytes }) => {
      if (kind === 'link') return `ln -sf -- ${shellQuote(bytes.toString())} ${pathWord(path)}`;
      return kind === 'executable' ? `chmod +x ${pathWord(path)}` : [];
    }),
  );
}

function pathWord(path: string): string {
  return shellQuote(path.startsWith('/') ? path : `./${path}`);
}

type Json = Record<string, unknown>;

interface Protection {
  start: Files;
  /** The reference fix. The agent may change whatever it changes. */
  solution: Changes;
  /** The protected paths. By default, the tests and what runs them. */
  globs: string[] | undefined;
}

/** Removes the agent's changes to protected files. `restored` lists the paths whose change was removed or altered. */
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

/** The content that the check may see at a changed path. Null is a deletion, and undefined keeps the starting file. */
function allowedAt(
  path: string,
  content: Content | null,
  { start, solution, globs }: Protection,
): Content | null | undefined {
  const before = start.get(path);
  const fixed = solution.has(path) ? solution.get(path) : before;
  const exits = (each: Content | null | undefined): number => exitsOnLoad(path, each?.bytes.toString() ?? '');
  if (before && exits(content) > Math.max(exits(before), exits(fixed))) return undefined;
  if (globs) return globs.some((glob) => picomatch.isMatch(path, glob, { dot: true })) ? undefined : content;
  const original = MANIFEST.test(path) ? objectIn(before) : undefined;
  if (original && fixed) return withOriginalScripts(content, original, objectIn(fixed) ?? original);
  if (!isDeepStrictEqual(fixed, before)) return content;
  const isTest = before !== undefined && (TEST.test(path) || TEST_SCRIPT.test(path));
  return isTest || CHECK_CONFIG.test(path) || RUNNER.test(path) ? undefined : content;
}

/**
 * Undoes the agent's changes to the scripts and test runner settings in a package.json, except to those that the
 * reference fix changes too. Returns undefined if the agent deleted the file or left it invalid.
 */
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

/** Resets each key that the reference fix leaves alone to its original value. Returns whether any differed. */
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
