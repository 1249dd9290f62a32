import { join } from 'node:path';
import { sameEntry, type FileEntry } from '../../../base/files/entry';
import { emptyTreeId } from '../../../base/git/objects';
import { orElse, splitOutput } from '../../../base/git/run';
import { operationOf } from '../../../base/git/state';
import { diffLines } from '../../../base/text/line-diff';
import type { FileWrite } from '../../protocol/events';
import { ON_DELIVERED_BRANCH, type Version } from '../../protocol/review';
import { isLostBlob } from '../../store/blobs';
import { readOnlyGit } from '../live/git';
import { loadRepositories, ownRepository, type UserRepository } from '../live/repositories';
import { splitVersions } from '../text/lines';
import { pairRenames, type FilePair } from '../trees/file-diff';
import { bytesOf, type Stores, type Tree } from '../trees/trees';
import { continuedBranch } from './follow';
import { gitEntryOf, isOpaque, listTree, RepositoryFiles } from './versions';
import { chainOf, hasLeftStep, loadWork, ownOperation, type GitWork } from './work';

export const OTHER_HISTORY =
  'it comes from another commit that the agent has checked out or rebased onto, so it belongs on a new branch and not in your files';
const DISCARDS = 'it discards uncommitted changes of yours';
const DISCARDED = 'it discards changes of yours that were uncommitted at the time';
const DELETES_UNTRACKED = 'it deletes a file of yours that git has no copy of';
const MARKERS = 'it still has conflict markers';
const MAX_REMEMBERED = 200_000;

export interface ProposalState {
  repositories: string;
  base: Tree;
  proposed: Tree;
}

export interface GitFlagRequest extends ProposalState {
  root: string;
  work: string | undefined;
  withheld: string[];
  /** The branches that this session made. */
  ownBranches: string[];
  /** The session before the user's folder last changed, and before that. */
  earlier: ProposalState[];
  /** What undoing an accept last wrote to each file. That is uncommitted, and yet not the user's work. */
  undone: Map<string, FileWrite['base']>;
}

/** By commit, path and both versions. A decision changes one file, so the next review asks git about no other. */
const remembered = new Map<string, string | undefined>();

/** Flags the pending changes that come from a git command gone wrong, by path. If git fails, it flags what it can. */
export async function gitFlags(stores: Stores, request: GitFlagRequest): Promise<Map<string, string>> {
  const { list } = loadRepositories(stores.blobs, request.repositories);
  const work = loadWork(stores.blobs, request.work);
  const pairs = pairRenames(stores, stores.trees.diff(request.base, request.proposed));
  const earlier = await discardedEarlier(stores, request, pairs).catch((error: unknown) => {
    // A repair of the store restores only the session's present files.
    if (!isLostBlob(error)) throw error;
    return [];
  });
  const flags = new Map([...earlier, ...(await discardedInAll(stores, request, pairs))]);

  const user = list.find(({ folder }) => folder === '');
  if (!user) return flags;
  if ([...user.index, ...(work?.index ?? [])].some(({ stage }) => stage) || (work && operationOf(work)))
    for (const { path, after } of pairs)
      if (hasMarkers(path, bytesOf(stores, after).toString('latin1'))) flags.set(path, MARKERS);
  const isForeign = work && (await fromOtherHistory(stores, request.root, work, user));
  const flag =
    work && continuedBranch(work, user, request.ownBranches) !== undefined ? ON_DELIVERED_BRANCH : OTHER_HISTORY;
  for (const { path, oldPath = path } of pairs) if (isForeign?.(path) || isForeign?.(oldPath)) flags.set(path, flag);
  return flags;
}

/** One marker is enough, as after part of a resolution. In prose, or under a line of its length, `=======` underlines a heading. */
function hasMarkers(path: string, text: string): boolean {
  const isProse = /\.(md|rst|txt|adoc)$/i.test(path);
  return /^([<>|])\1{6} /m.test(text) || (!isProse && /(?<!^.{7}\r?\n)^={7}\r?$/m.test(text));
}

/** Returns a test for the files that differ because the agent's HEAD is no longer on top of the user's. */
async function fromOtherHistory(
  stores: Stores,
  root: string,
  work: GitWork,
  now: UserRepository,
): Promise<((path: string) => boolean) | undefined> {
  const then = ownRepository(stores.blobs, work.repositories) ?? now;
  const { chain, foundation } = chainOf(work);
  // The agent has gone on with the user's rebase, so its files hold commits that the user's has yet to apply.
  if (operationOf(now) === 'rebase' && !hasLeftStep(then, now) && (chain.length > 1 || ownOperation(work, then)))
    return () => true;
  if (foundation === then.commit || foundation === now.commit) return undefined;
  const trees = [then.commit, foundation].map((commit) => commit ?? emptyTreeId(now.format));
  const listing = await readOnlyGit(root)
    .text(['diff-tree', '-r', '-z', '--name-only', ...trees])
    .catch(orElse(undefined));
  const paths = new Set(splitOutput(listing ?? '', '\0'));
  return (path) => listing === undefined || paths.has(path);
}

/** A change that discarded the user's work is still a mistake once they have committed that work, or renamed its file. */
async function discardedEarlier(
  stores: Stores,
  request: GitFlagRequest,
  pairs: FilePair[],
): Promise<[string, string][]> {
  const pairsBetween = (from: Tree, to: Tree): FilePair[] => pairRenames(stores, stores.trees.diff(from, to));
  const flagged: [string, string][] = [];
  for (const state of request.earlier) {
    const then = { ...request, ...state };
    const pairsThen = pairsBetween(state.base, state.proposed);
    const flagsThen = new Map(await discardedInAll(stores, then, pairsThen));
    if (flagsThen.size === 0) continue;
    const oldNames = new Map(pairsBetween(state.base, request.base).map(({ path, oldPath = path }) => [path, oldPath]));
    const suspects = new Map(
      pairsThen.filter(({ path }) => flagsThen.has(path)).map((pair) => [pair.oldPath ?? pair.path, pair]),
    );
    const namesNow = new Map<string, string>();
    const asThen = pairs.flatMap(({ path, oldPath = path, before, after }) => {
      const suspect = suspects.get(oldNames.get(oldPath) ?? oldPath);
      if (suspect) namesNow.set(suspect.path, path);
      return suspect ? { ...suspect, before, after } : [];
    });
    for (const [path] of await discardedInAll(stores, then, asThen))
      flagged.push([namesNow.get(path) ?? path, DISCARDED]);
  }
  return flagged;
}

async function discardedInAll(stores: Stores, request: GitFlagRequest, pairs: FilePair[]): Promise<[string, string][]> {
  const { list } = loadRepositories(stores.blobs, request.repositories);
  const ownerOf = (path: string): UserRepository | undefined => list.findLast(({ folder }) => path.startsWith(folder));
  const beforeUndo = pairs.map((pair) => {
    const undo = request.undone.get(pair.path);
    return undo && sameEntry(undo.after, pair.before) ? { ...pair, before: undo.before } : pair;
  });
  const flags: [string, string][][] = [];
  for (const repository of list) {
    const own = beforeUndo.filter(
      ({ path, oldPath = path }) => ownerOf(path) === repository && ownerOf(oldPath) === repository,
    );
    flags.push(await discarded(stores, request, repository, own).catch(orElse([])));
  }
  return flags.flat();
}

async function discarded(
  stores: Stores,
  { root, withheld }: GitFlagRequest,
  { folder, commit, format, index }: UserRepository,
  pairs: FilePair[],
): Promise<[string, string][]> {
  if (commit === null) return [];
  if (remembered.size > MAX_REMEMBERED) remembered.clear();
  const keyOf = ({ path, oldPath, before, after }: FilePair): string =>
    `${commit} ${before?.hash} ${after?.hash} ${path}\0${oldPath}`;
  const conflicted = new Set(index.flatMap(({ path, stage }) => (stage ? folder + path : [])));
  const judged = pairs.filter(({ path }) => !conflicted.has(path));
  const fresh = new Map(
    judged
      .filter((pair) => !remembered.has(keyOf(pair)))
      .map((pair) => [(pair.oldPath ?? pair.path).slice(folder.length), pair]),
  );

  const files = new RepositoryFiles(stores, readOnlyGit(join(root, folder)), (path) =>
    withheld.includes(folder + path),
  );
  const newNames = [...fresh.values()].flatMap(({ path, oldPath }) => (oldPath ? path.slice(folder.length) : []));
  const tracked = new Map(
    (await listTree(files.git, commit, [...fresh.keys(), ...newNames])).map((entry) => [entry.path, entry]),
  );
  const changedByUser = [...tracked.values()].filter(
    ({ path, id }) => fresh.has(path) && gitEntryOf(stores, format, path, fresh.get(path)?.before ?? null).id !== id,
  );
  const [committed] = await Promise.all([
    files.read(changedByUser),
    files.readAttributes(changedByUser.map(({ path }) => path)),
  ]);
  for (const [path, pair] of fresh) {
    const head = committed.get(path);
    const [own, proposed] = [pair.before, pair.after].map((version) => files.asStored(path, version, head ?? null));
    const undoesRename = !tracked.has(path) && tracked.has(pair.path.slice(folder.length));
    const isLost =
      undoesRename || (head && !files.isFiltered(path) && revertsEdit(stores, head, own ?? null, proposed ?? null));
    remembered.set(keyOf(pair), isLost ? DISCARDS : !tracked.has(path) && !pair.after ? DELETES_UNTRACKED : undefined);
  }
  return judged.flatMap((pair): [string, string][] => {
    const flag = remembered.get(keyOf(pair));
    return flag ? [[pair.path, flag]] : [];
  });
}

/** Whether the proposal takes back one of the user's edits since `head`. Changing their lines in another way does not count. */
function revertsEdit(stores: Stores, head: FileEntry, own: Version, proposed: Version): boolean {
  if (isOpaque(head) || own?.hash === head.hash) return false;
  if (!own || !proposed) return !proposed || proposed.hash === head.hash;
  const [committed, users, agents] =
    splitVersions([head, own, proposed].map((version) => bytesOf(stores, version)))?.lines ?? [];
  if (!committed || !users || !agents) return proposed.hash === head.hash;
  const pending = diffLines(users, agents);
  return diffLines(users, committed).some((undo) => {
    const restored = committed.slice(undo.newAt, undo.newAt + undo.newCount).join('');
    return pending.some(({ oldAt, oldCount, newAt, newCount }) => {
      if (oldAt > undo.oldAt || oldAt + oldCount < undo.oldAt + undo.oldCount) return false;
      return restored === ''
        ? newCount === 0
        : `\n${agents.slice(newAt, newAt + newCount).join('')}`.includes(`\n${restored}`);
    });
  });
}
