import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { applyEdits, modify, parse } from 'jsonc-parser';
import { realPath } from '../../../../base/files/host-paths';
import { fromFolder, shellWord, type Project } from '../../../../base/files/project';
import { replaceFile } from '../../../../base/files/write-file';
import { describeObjects, NO_FILE } from '../../../../base/git/objects';
import { messageOf, Problem } from '../../../../base/problem';
import { checkCommands } from '../../../environment/plan/check-commands';
import type { Settings } from '../../../protocol/settings';
import { readOnlyGit } from '../../../workspace/live/git';
import { redactCredentials } from '../../../workspace/secrets/detector';
import { withholdReason } from '../../../workspace/secrets/secret-files';
import { CASE_FILE } from '../cases/case';
import { readEntries } from '../cases/commit-start';
import { asOneCommand, slugOf } from '../cases/draft-case';
import { loadSuite } from '../cases/suite';
import type { EvalHost } from '../run/case-session';
import { verifyCases } from '../run/verify';
import { findFixes, MAX_COMMITS_SEARCHED, runnableTests, type Fix } from './commits';

const MAX_CASES = 500;
/** So many commits in a row that give no case mean that the check or the setup does not suit this part of the history. */
const MAX_MISSES = 12;
const MIN_MESSAGE_CHARACTERS = 10;
const HELD_OUT_SHARE = 1 / 3;
const TESTS = '{tests}';

export interface MiningPlan {
  project: Project;
  count: number;
  /** The suite's folder. It may exist, and cases that it has already count. */
  to: string;
  /** By default, the project's own tests. `{tests}` stands for the commit's test files. */
  check?: string;
  settings: Settings;
  jobs: number;
}

/** What came of one commit. With a `fault` it is no case. `output` is the end of the check's, where that explains it. */
export interface Mined {
  name: string;
  fault?: string;
  output?: string;
}

export interface MinedSuite {
  /** All that the folder has from history, those of earlier runs included. Newest first. */
  cases: { name: string; heldOut: boolean }[];
  /** Why there are fewer than were asked for. */
  shortfall?: string;
}

/** Writes a case for each of the newest commits whose tests fail before it and pass after it. The newest are held out. */
export async function mineCases(
  host: EvalHost,
  plan: MiningPlan,
  onMined: (mined: Mined) => void,
): Promise<MinedSuite> {
  const { project, count, jobs } = plan;
  if (count > MAX_CASES)
    throw new Problem('usage', `That is ${count} cases, and the limit is ${MAX_CASES}.`, 'Ask for fewer.');
  const fixes = await findFixes(project);
  let cases: MinedSuite['cases'];
  let isCutShort = true;
  let check = plan.check ?? (await projectsTests(host, project));
  const to = writing(plan.to, () => (mkdirSync(plan.to, { recursive: true }), realPath(plan.to)));
  const named = await withNames(fixes, to, project.root);
  const order = named.map(({ name }) => name);
  const kept: string[] = [];
  let misses = 0;
  try {
    while (kept.length < count && named.length > 0 && misses < MAX_MISSES) {
      const batch = named.splice(0, Math.min(jobs, count - kept.length));
      let results = await tryFixes(host, { ...plan, to, check }, batch);
      // One test that needs a network would fail every commit. From the first that passes its own tests, only those are run.
      const failing = batch.filter((_, index) => results[index]?.output !== undefined);
      if (plan.check === undefined && failing.length > 0 && !check.includes(TESTS)) {
        const again = await tryFixes(host, { ...plan, to, check: withOwnTests(check) }, failing);
        if (again.some(({ fault }) => !fault)) check = withOwnTests(check);
        results = results.map((mined) => again.find(({ name, fault }) => name === mined.name && !fault) ?? mined);
      }
      for (const mined of results) {
        onMined(mined);
        misses = mined.fault ? misses + 1 : 0;
        if (!mined.fault) kept.push(mined.name);
      }
    }
    isCutShort = false;
  } finally {
    // A run that is cut short splits as if it had ended, so that repeating it gives the same split.
    cases = splitCases(to, minedCases(to, order), isCutShort ? count : 0);
  }
  const shortfall =
    misses >= MAX_MISSES
      ? `${misses} commits in a row gave no case. If their tests failed, they may need another check, image or setup.`
      : `No other of the newest ${MAX_COMMITS_SEARCHED.toLocaleString('en-US')} commits changes both source and tests in one small step.`;
  return { cases, ...(kept.length < count && { shortfall }) };
}

/** `stale` is set if the case of that name starts from a commit that git has dropped, and has to be made again. */
type NamedFix = Fix & { name: string; stale?: CaseFile };

interface CaseFile {
  task?: unknown;
  commit?: unknown;
  heldOut?: unknown;
}

/** A commit that was rebased or amended keeps the case that was made of it before. */
async function withNames(fixes: Fix[], folder: string, root: string): Promise<NamedFix[]> {
  const own = new Set(fixes.map(nameOf));
  const orphans = minedCases(folder, [])
    .filter((name) => !own.has(name))
    .map((name) => ({ name, file: (parse(readFileSync(join(folder, name, CASE_FILE), 'utf8')) ?? {}) as CaseFile }));
  const starts = await describeObjects(
    readOnlyGit(root),
    orphans.map(({ file }) => String(file.commit).replace(/\W/g, '')),
  );
  const left = new Set(orphans.map((orphan, index) => ({ ...orphan, isStale: !starts[index] })));
  return fixes.map((fix) => {
    const earlier = [...left].find(({ name, file }) => isCaseOf(fix, file, join(folder, name)));
    if (!earlier) return { ...fix, name: nameOf(fix) };
    left.delete(earlier);
    return { ...fix, name: earlier.name, stale: earlier.isStale ? earlier.file : undefined };
  });
}

function nameOf({ day, task, id }: Fix): string {
  return `${day}-${slugOf(task.split('\n')[0] ?? '')}${id.slice(0, 7)}`;
}

/** The folder's cases that have such a name, newest first: by their day, and within a day as in `order`. */
function minedCases(folder: string, order: string[]): string[] {
  const day = (name: string): string => name.slice(0, 10);
  return readdirSync(folder)
    .filter((name) => /^\d{4}-\d\d-\d\d-.*[0-9a-f]{7}$/.test(name) && existsSync(join(folder, name, CASE_FILE)))
    .sort((one, other) => day(other).localeCompare(day(one)) || order.indexOf(one) - order.indexOf(other));
}

/** Whether a case has this commit's message and tests. */
function isCaseOf({ task, tests }: Fix, file: CaseFile, folder: string): boolean {
  return (
    file.task === redactCredentials(task) &&
    tests.every(({ path, mode }) => mode === NO_FILE || existsSync(join(folder, 'check', path)))
  );
}

function withOwnTests(check: string): string {
  return `${check}${/\bnpm\b/.test(check) ? ' --' : ''} ${TESTS}`;
}

/**
 * Every case is written as held out, and here all but the newest are given to training. None ever moves back, since a tuning may have
 * learned from it. Nor does one stay held out behind a training case, whose files would hold its fix.
 */
function splitCases(folder: string, names: string[], expected: number): MinedSuite['cases'] {
  const share = Math.max(Math.round(Math.max(names.length, expected) * HELD_OUT_SHARE), 1);
  let heldOut = true;
  return names.map((name, index) => {
    const file = join(folder, name, CASE_FILE);
    writing(file, () => {
      const text = readFileSync(file, 'utf8');
      const isMarked = (parse(text) as CaseFile | undefined)?.heldOut === true;
      heldOut &&= isMarked && index < share;
      // Only that key changes, since the user may have edited the file.
      if (isMarked && !heldOut) replaceFile(file, applyEdits(text, modify(text, ['heldOut'], undefined, {})));
    });
    return { name, heldOut };
  });
}

/** A linter's or a compiler's verdict on an old commit says little, so where the checks include tests only those count. */
async function projectsTests(host: EvalHost, project: Project): Promise<string> {
  const { commands } = await checkCommands({ ...project, config: host.optionsFor(host.home).config }, undefined);
  const tests = commands.filter((command) => /test|spec/.test(command));
  const check = asOneCommand(tests.length > 0 ? tests : commands);
  if (check !== undefined) return check;
  throw new Problem('usage', 'Belay found no command that runs the tests.', 'Name one (in a terminal: --check CMD).');
}

/** Each case is written under a hidden name, which no suite reads, and gets its own only once it is verified. */
async function tryFixes(host: EvalHost, plan: MiningPlan & { check: string }, fixes: NamedFix[]): Promise<Mined[]> {
  const { to } = plan;
  const all = fixes.map((fix) => {
    const { name } = fix;
    return { fix, draft: join(to, `.${name}`), mined: { name } as Mined };
  });
  const fresh = all.filter(({ fix }) => fix.stale || !existsSync(join(to, fix.name)));
  try {
    for (const { fix, draft, mined } of fresh) mined.fault = await writeDraft(plan, fix, draft);
    const written = fresh.filter(({ mined }) => !mined.fault);
    const cases = await Promise.all(
      written.map(async ({ draft, mined: { name } }) =>
        (await loadSuite(draft)).cases.map((each) => ({ ...each, name })),
      ),
    );
    const verified =
      written.length > 0 ? await verifyCases(host, { ...plan, cases: cases.flat() }, () => undefined) : [];
    for (const [index, { draft, mined }] of written.entries()) {
      const { fault, fixed } = verified[index] ?? { fault: 'It was not verified.' };
      if (fault) Object.assign(mined, { fault, output: fixed?.output });
      else writing(to, () => putInPlace(draft, join(to, mined.name)));
    }
  } finally {
    for (const { draft } of fresh) rmSync(draft, { recursive: true, force: true });
  }
  return all.map(({ mined }) => mined);
}

/** A case that is made again may hold the user's edits, so it stays, under a hidden name. */
function putInPlace(draft: string, folder: string): void {
  if (existsSync(folder)) renameSync(folder, `${draft}.old-${Date.now()}`);
  renameSync(draft, folder);
}

/** Returns why the commit cannot be a case, if it cannot. */
async function writeDraft(
  { project: { root, folder }, check, settings }: MiningPlan & { check: string },
  fix: NamedFix,
  draft: string,
): Promise<string | undefined> {
  const { id, parent, task, tests, solution } = fix;
  if (task.length < MIN_MESSAGE_CHARACTERS) return 'Its message is too short to be a task.';
  const changes = [...tests, ...solution];
  const files = await readEntries(
    { repository: root, commit: id },
    changes.filter(({ mode }) => mode !== NO_FILE),
  );
  const secret = [...files].find(([path, { bytes }]) => withholdReason({ path, bytes, isTracked: true }));
  if (secret) return `It changes ${secret[0]}, which may hold a secret.`;
  const words = (paths: string[]): string => paths.map((path) => shellWord(fromFolder(folder, path))).join(' ');
  const deleted = (entries: Fix['tests']): string[] => entries.flatMap(({ path }) => (files.has(path) ? [] : path));
  const command = check.replaceAll(TESTS, () => words(runnableTests(fix)));
  const description = {
    version: 1,
    heldOut: fix.stale ? fix.stale.heldOut : true,
    task: redactCredentials(task),
    // An agent is not told which tests the commit made obsolete.
    check: deleted(tests).length > 0 ? `rm -f -- ${words(deleted(tests))}\n${command}` : command,
    repository: relative(draft, root).split(sep).join('/'),
    commit: parent,
    folder: folder || undefined,
    image: settings.image,
    solutionDeletes: deleted(solution).length > 0 ? deleted(solution) : undefined,
  };
  writing(draft, () => {
    rmSync(draft, { recursive: true, force: true });
    mkdirSync(draft);
    for (const [path, { kind, bytes }] of files) {
      const file = join(draft, tests.some((test) => test.path === path) ? 'check' : 'solution', path);
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, bytes, { mode: kind === 'executable' ? 0o755 : 0o644 });
    }
    writeFileSync(join(draft, CASE_FILE), `${JSON.stringify(description, null, 2)}\n`);
  });
  return undefined;
}

function writing<Result>(path: string, write: () => Result): Result {
  try {
    return write();
  } catch (error) {
    throw new Problem('write_failed', `Could not write ${path}: ${messageOf(error)}`, 'Name another folder.');
  }
}
