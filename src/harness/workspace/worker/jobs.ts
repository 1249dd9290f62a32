import type { CopyWrite } from '../../../sandbox/sandbox';
import type { Version } from '../../protocol/review';
import { sessionsOverQuota, sweepBlobs } from '../../store/sweep';
import { gitFlags } from '../git/flags';
import { followUser, joinAtFoundation } from '../git/follow';
import { packHistory } from '../git/history';
import { editsToAccepted, withEdit } from '../git/hook-edits';
import { commitOnBranch, commitOnHead, unmakeCommits } from '../git/make-commits';
import { planSeries } from '../git/series';
import { storeGitBlobs } from '../git/work';
import { branchIn, findRepository } from '../live/git';
import { listProjectFiles, type LongJob } from '../live/list-folder';
import { readRepositories } from '../live/repositories';
import { requireFolder, snapshotFolder, type SessionWork } from '../live/snapshot';
import { findWritten, writeLive, type WriteRequest } from '../live/write-live';
import { withSteps, type Move } from '../review/blame';
import { withSides } from '../review/conflict-sides';
import {
  planAccept,
  planEdit,
  planReject,
  planRepropose,
  planReproposeRewound,
  planRestore,
  planSelection,
  planTake,
  planUndo,
} from '../review/decide';
import { withGenerated } from '../review/generated';
import { linkedRoots } from '../review/references';
import { pendingChanges, type Proposal } from '../review/pending';
import { splitHunk } from '../review/selection';
import { storeFetched, validateScan } from '../scan/intake';
import { findLikelySource } from '../scan/likely-source';
import { findMoved } from '../scan/moves';
import { pairRenames, stepDiff, type FilePair } from '../trees/file-diff';
import { mergePaths, mergeSync, mergeTrees, type Sides, type TreeMerge } from '../trees/merge';
import { gitPatch } from '../trees/patch';
import { bytesOf, findLostFiles, type PathChange, type Stores, type Tree } from '../trees/trees';

export type JobContext = Stores & LongJob;

/** All the work on trees and on the user's folder. It runs in a worker thread, where it may block. */
export const workspaceJobs = {
  planAccept,
  planUndo,
  planRepropose,
  planReproposeRewound,
  planRestore,
  planReject,
  planSelection,
  planEdit,
  planTake,
  writeLive,
  validateScan,
  storeFetched,
  stepDiff,
  findLostFiles,
  findLikelySource,
  findMoved,
  linkedRoots,
  packHistory,
  followUser,
  joinAtFoundation,
  storeGitBlobs,
  gitFlags,
  planSeries,
  commitOnHead,
  commitOnBranch,
  unmakeCommits,
  editsToAccepted,
  withEdit,
  mergeSync,
  withSides,

  sessionsOverQuota: ({ home }: JobContext, sessions: string[], protectedCount: number, quota: number) =>
    sessionsOverQuota(home, sessions, protectedCount, quota),
  sweepBlobs: ({ home }: JobContext, sessions: string[]) => sweepBlobs(home, sessions),
  diffTrees: ({ trees }: JobContext, before: Tree, after: Tree) => trees.diff(before, after),
  countFiles: ({ trees }: JobContext, tree: Tree) => trees.filesAt(tree, '').length,
  updateTree: ({ trees }: JobContext, tree: Tree, changes: [string, Version][]) => trees.update(tree, changes),
  review: (stores: JobContext, proposal: Proposal, moves: Move[]) =>
    withGenerated(stores, proposal, withSteps(stores, pendingChanges(stores, proposal), moves)),
  splitHunk: (stores: JobContext, proposal: Proposal, id: string) =>
    splitHunk(stores, pendingChanges(stores, proposal), id),

  mergeTrees: (stores: JobContext, sides: Sides<Tree>) => withChanged(stores, sides, mergeTrees(stores, sides)),
  mergePaths: (stores: JobContext, sides: Sides<Tree>, paths: string[]) =>
    withChanged(stores, sides, mergePaths(stores, sides, paths)),

  findWritten(stores: JobContext, request: WriteRequest) {
    requireFolder(request.root);
    return findWritten(stores, request);
  },

  async branchOf(_: JobContext, root: string) {
    requireFolder(root);
    return branchIn(await findRepository(root));
  },

  /** The files that belong in a copy, judged by their names alone. */
  async listPaths(context: JobContext, root: string) {
    const { files } = await listProjectFiles(root, await findRepository(root), context.home, context);
    return files.map(({ path }) => path);
  },

  async snapshot(context: JobContext, root: string, base: Tree, work?: SessionWork) {
    const repository = await findRepository(root, { readsAhead: true });
    const { found, ...snapshot } = await snapshotFolder(context, { root, repository, base, ...work }, context);
    return {
      ...snapshot,
      branch: await branchIn(repository),
      repositories: context.blobs.put(JSON.stringify(await readRepositories(context, found, snapshot))),
      changed: context.trees.diff(base, snapshot.tree).map(({ path }) => path),
    };
  },

  async patch(stores: JobContext, root: string, { base, proposed }: Proposal, pairs?: FilePair[]): Promise<Uint8Array> {
    const prefix = (await findRepository(root))?.prefix ?? '';
    return gitPatch(stores, pairs ?? pairRenames(stores, stores.trees.diff(base, proposed)), prefix);
  },

  copyWrites: (stores: JobContext, changes: PathChange[]): CopyWrite[] =>
    changes.map(({ path, before, after }) => ({
      path,
      expected: before,
      content: after && { kind: after.kind, bytes: bytesOf(stores, after) },
    })),
};

export type WorkspaceJobs = typeof workspaceJobs;

/** Jobs by name. Their arguments and results are copied between threads, so they must be plain data. */
export type Jobs = Record<string, (context: JobContext, ...args: never[]) => unknown>;

/** Adds the paths in which a merge's result differs from `ours`. */
function withChanged({ trees }: Stores, { ours }: Sides<Tree>, merge: TreeMerge): TreeMerge & { changed: string[] } {
  return { ...merge, changed: trees.diff(ours, merge.tree).map(({ path }) => path) };
}
