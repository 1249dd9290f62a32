import { posix } from 'node:path';
import type { Project } from '../../../../base/files/project';
import { isRepositoryTop } from '../../../../base/git/folders';
import { changesOf, NO_FILE, readCommits, type CommitData, type GitEntry } from '../../../../base/git/objects';
import { orElse, splitOutput } from '../../../../base/git/run';
import { Problem } from '../../../../base/problem';
import { isTestPath } from '../../../features/checks/touched';
import { readOnlyGit, reportingGit, topAbove } from '../../../workspace/live/git';
import { pathFault } from '../../../workspace/trees/paths';

export const MAX_COMMITS_SEARCHED = 2000;
/** A commit that changes more is seldom one task that its message could stand for. */
const MAX_FILES = 20;
const CODE =
  /\.([cm]?[jt]sx?|vue|svelte|pyi?|pyx|rb|php|go|rs|java|kts?|scala|groovy|cs|fs|vb|c|h|cc|cpp|cxx|hpp|mm?|swift|dart|exs?|erl|hs|mli?|clj[sc]?|lua|p[lm]|r|jl|zig|sh|sql)$/i;
const TRAILER = /^[A-Z][\w-]*-(by|to|id|on): .*\n?/gim;

/** A commit that changed both source and tests. */
export interface Fix {
  id: string;
  parent: string;
  /** The day on which it was committed, as in `2026-03-01`. */
  day: string;
  task: string;
  tests: GitEntry[];
  /** All its other changes. */
  solution: GitEntry[];
}

/** The commits of HEAD that could be cases, newest first. No commit comes before one of its descendants. */
export async function findFixes({ root, folder }: Project): Promise<Fix[]> {
  if (!isRepositoryTop(root))
    throw topAbove(root) === undefined
      ? new Problem(
          'usage',
          `${root} is in no git repository, so it has no history.`,
          'Save a session as a case instead.',
        )
      : new Problem(
          'usage',
          'Cases from history need the whole repository, and this is a subfolder of it.',
          "Work in the repository's top folder (in a terminal: --trust-project agrees to all of it).",
        );
  const git = readOnlyGit(root);
  return reportingGit(async () => {
    const head = await git.text(['rev-parse', '--verify', '--quiet', 'HEAD']).catch(orElse(''));
    const within = folder ? [`:(literal)${folder}`] : [];
    const options = ['--no-merges', '--min-parents=1', '--date-order', `--max-count=${MAX_COMMITS_SEARCHED}`];
    const ids = head ? splitOutput(await git.text(['rev-list', ...options, 'HEAD', '--', ...within])) : [];
    const commits = await readCommits(git, ids);
    const changes = await changesOf(git, commits);
    return commits.flatMap((commit) => fixOf(commit, changes.get(commit.id) ?? [], folder) ?? []);
  });
}

function fixOf(
  { id, parents: [parent], committer, message }: CommitData,
  all: GitEntry[],
  folder: string,
): Fix | undefined {
  const changes = all.filter(({ path }) => !`/${path}`.includes('/.belay/'));
  const isTest = ({ path }: GitEntry): boolean => isTestPath(path) || posix.basename(path) === 'conftest.py';
  const [tests, solution] = [changes.filter(isTest), changes.filter((change) => !isTest(change))];
  const task = message.replace(TRAILER, '').trim();
  const isPlain = ({ path, mode }: GitEntry): boolean =>
    (mode === NO_FILE || mode.startsWith('100')) && !pathFault(path);
  const isUsable =
    changes.length <= MAX_FILES &&
    changes.every(isPlain) &&
    // The history would hold the answer.
    !task.startsWith('Revert ') &&
    tests.some(({ path, mode }) => path.startsWith(folder) && mode !== NO_FILE) &&
    solution.some(({ path }) => path.startsWith(folder) && CODE.test(path));
  if (!parent || !isUsable) return undefined;
  const seconds = Number(/ (\d{1,11}) \S+$/.exec(committer)?.[1] ?? 0);
  return { id, parent, day: new Date(seconds * 1000).toISOString().slice(0, 10), task, tests, solution };
}

/** The changed tests that a runner can be given by name, which fixtures and helpers are not. */
export function runnableTests({ tests }: Fix): string[] {
  const code = tests.flatMap(({ path, mode }) => (mode !== NO_FILE && CODE.test(path) ? path : []));
  const named = code.filter((path) => isTestPath(posix.basename(path)));
  return named.length > 0 ? named : code;
}
