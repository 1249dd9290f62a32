import { Problem } from '../../../base/problem';
import type { GitQuery } from '../../workspace/live/git';
import { commitOf, gitLines } from './git-changes';

export const TRUNK_NAMES = ['main', 'master', 'trunk'];
/** In the order of preference among branches that are equally near. */
const BASE_NAMES = [...TRUNK_NAMES, 'develop'];
const RELEASE_NAME = /^releases?(?:$|[/_-])/;
const USUAL_REMOTES = ['origin', 'upstream'];
const MAX_RELEASES = 50;

export const NAME_A_BASE =
  'Name a base after the task, as in "/review-branch develop" (in a terminal: belay task rebase develop).';

export interface Base {
  /** As the user would write it, such as `origin/main`. */
  name: string;
  commit: string;
}

interface Branch extends Base {
  ref: string;
  /** Absent for a local branch. */
  remote?: string;
  /** The name without its remote. */
  localName: string;
  /** The ref that this one stands for, as `origin/HEAD` does. */
  target: string;
  upstream: string;
}

type Measured = Branch & { ahead: number };

/**
 * Finds the branch that HEAD was most plausibly forked from: of the long-lived branches, the one that leaves HEAD the
 * fewest commits of its own. `current` is the name of the checked-out branch, or `''`. To ask about another branch, give
 * its name and its `tip`.
 */
export async function findBase(git: GitQuery, current: string, tip = 'HEAD'): Promise<Branch | undefined> {
  const all = await listBranches(git);
  const targets = all.filter(({ localName }) => localName === 'HEAD').map(({ target }) => target);
  const defaults = all.filter(({ ref }) => targets.includes(ref)).map(({ localName }) => localName);
  const names = [...new Set([...defaults, ...BASE_NAMES])];
  const named = (name: string): Branch[] => all.filter(({ localName }) => localName === name);
  const local = named(current).find(({ remote }) => !remote);

  if ((defaults.length > 0 ? defaults : TRUNK_NAMES).includes(current)) {
    const pushed = all.filter(
      ({ ref, remote, localName }) => remote && (localName === current || targets.includes(ref)),
    );
    const measured = await nearestFirst(git, tip, pushed);
    const unpushed = measured.filter(({ ahead }) => ahead > 0);
    // On the default branch the work is what is not pushed. In a fork, it is next what the original project lacks.
    const base = unpushed.find(({ ref }) => ref === local?.upstream) ?? unpushed[0] ?? measured[0];
    if (base) return base;
    // The other long-lived branches were forked from the default one, and not the reverse.
    if (current === names.find((name) => named(name).length > 0)) return undefined;
  }

  const usual = await nearestFirst(git, tip, names.filter((name) => name !== current).flatMap(named));
  const releases = names.includes(current) ? [] : await releasesNearerThan(git, tip, usual[0], all, current);
  const [nearest, ...rest] = [...usual, ...releases].sort((a, b) => a.ahead - b.ahead);
  if (!nearest) return undefined;
  // Of a branch's local and remote versions that are equally near, a rebase wants the newest.
  let newest = nearest;
  for (const twin of rest.filter(({ localName, ahead }) => localName === nearest.localName && ahead === nearest.ahead))
    if ((await countCommits(git, twin.commit, newest.commit)) === 0 && twin.commit !== newest.commit) newest = twin;
  return newest;
}

/**
 * Reads the base that the user's words start with, as in `develop`, `onto v2` or `develop, and mind the locks`. A lone
 * word must be one, so that a typing error is not taken for a note.
 */
export async function namedBase(git: GitQuery, input: string): Promise<{ base?: Base; notes: string }> {
  const [, name, rest = ''] = /^(?:(?:against|on|onto) +)?(\S+?)[,:.]?(?:\s+([^]*))?$/i.exec(input.trim()) ?? [];
  // A word such as "added" may happen to be the start of a commit's id.
  if (name === undefined || (rest && /^[a-f]{4,6}$/i.test(name))) return { notes: input };
  for (const each of [name, ...(await remotesOf(git)).map((remote) => `${remote}/${name}`)]) {
    const commit = await commitOf(git, each);
    if (commit) return { base: { name: each, commit }, notes: rest && input };
  }
  if (rest) return { notes: input };
  throw new Problem(
    'usage',
    `There is no branch, tag or commit "${name}".`,
    'Check the name, or fetch it. To give notes instead, write more than one word.',
  );
}

/** How many commits `to` has that `from` lacks. */
export async function countCommits(git: GitQuery, from: string, to: string): Promise<number> {
  return Number(await git('rev-list', '--count', `${from}..${to}`, '--'));
}

/** A remote such as a deployment's may hold the user's own work as `main`, so it counts only without a usual one. */
async function remotesOf(git: GitQuery): Promise<string[]> {
  const remotes = await gitLines(git, 'remote');
  const usual = USUAL_REMOTES.filter((name) => remotes.includes(name));
  return usual.length > 0 ? usual : remotes;
}

/** The branches of the remotes, then the local ones, each with the newest first. */
async function listBranches(git: GitQuery): Promise<Branch[]> {
  const format = '--format=%(refname) %(objectname) %(symref) %(upstream)';
  const branches: Branch[] = [];
  for (const remote of [...(await remotesOf(git)), undefined]) {
    const folder = remote ? `refs/remotes/${remote}/` : 'refs/heads/';
    for (const row of await gitLines(git, 'for-each-ref', '--sort=-committerdate', format, folder)) {
      const [ref = '', commit = '', target = '', upstream = ''] = row.split(' ');
      const localName = ref.slice(folder.length);
      const name = remote ? `${remote}/${localName}` : localName;
      branches.push({ ref, commit, target, upstream, remote, localName, name });
    }
  }
  return branches;
}

async function nearestFirst(git: GitQuery, tip: string, branches: Branch[]): Promise<Measured[]> {
  const measured: Measured[] = [];
  for (const branch of branches) measured.push({ ...branch, ahead: await countCommits(git, branch.commit, tip) });
  return measured.sort((a, b) => a.ahead - b.ahead);
}

/**
 * A project may have hundreds of release branches. Only one that holds HEAD's first commit after `base` can be nearer,
 * so the others are not measured.
 */
async function releasesNearerThan(
  git: GitQuery,
  tip: string,
  base: Measured | undefined,
  all: Branch[],
  current: string,
): Promise<Measured[]> {
  const releases = all.filter(({ localName }) => RELEASE_NAME.test(localName) && localName !== current);
  if (releases.length === 0 || base?.ahead === 0) return [];
  const [first = tip] = await gitLines(
    git,
    'rev-list',
    '--first-parent',
    '--reverse',
    tip,
    ...(base ? [`^${base.commit}`] : []),
    '--',
  );
  const holders = new Set(
    await gitLines(git, 'for-each-ref', '--format=%(refname)', `--contains=${first}`, 'refs/heads', 'refs/remotes'),
  );
  return nearestFirst(git, tip, releases.filter(({ ref }) => holders.has(ref)).slice(0, MAX_RELEASES));
}
