import type { CopyWrite } from '../../../sandbox/sandbox';
import type { Version } from '../../protocol/review';
import { sessionsOverQuota, sweepBlobs } from '../../store/sweep';
import { withSteps, type Move } from '../blame';
import { findLikelySource } from '../copy/mentions';
import { findMoved } from '../copy/moves';
import {
  planAccept,
  planEdit,
  planReject,
  planRepropose,
  planRestore,
  planSelection,
  planTake,
  planUndo,
} from '../decide';
import { storeFetched, validateScan } from '../intake';
import { findRepository } from '../live/git';
import { listFolder } from '../live/list-folder';
import { requireFolder, snapshotFolder, type LongJob, type SessionWork } from '../live/snapshot';
import { findWritten, writeLive, type WriteRequest } from '../live/write-live';
import { findLostFiles } from '../lost-files';
import { mergePaths, mergeTrees, type Sides } from '../merge';
import { gitPatch } from '../patch';
import { pendingChanges, type Proposal } from '../pending';
import { pairRenames } from '../renames';
import { stepDiff } from '../step-diff';
import { bytesOf, type Stores } from '../stores';
import type { PathChange, Tree } from '../trees';

export type JobContext = Stores & LongJob;

/** All the work on trees and on the user's folder. It runs in a worker thread, where it may block. */
export const workspaceJobs = {
  planAccept,
  planUndo,
  planRepropose,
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

  sessionsOverQuota: ({ home }: JobContext, sessions: string[], protectedCount: number, quota: number) =>
    sessionsOverQuota(home, sessions, protectedCount, quota),
  sweepBlobs: ({ home }: JobContext, sessions: string[]) => sweepBlobs(home, sessions),
  diffTrees: ({ trees }: JobContext, before: Tree, after: Tree) => trees.diff(before, after),
  countFiles: ({ trees }: JobContext, tree: Tree) => trees.filesAt(tree, '').length,
  updateTree: ({ trees }: JobContext, tree: Tree, changes: [string, Version][]) => trees.update(tree, changes),
  review: (stores: JobContext, proposal: Proposal, moves: Move[]) =>
    withSteps(stores, pendingChanges(stores, proposal), moves),

  /** `changed` is how the result differs from the winner. */
  mergeTrees(stores: JobContext, sides: Sides<Tree>) {
    const merge = mergeTrees(stores, sides);
    return { ...merge, changed: stores.trees.diff(sides.winner, merge.tree).map(({ path }) => path) };
  },

  mergePaths(stores: JobContext, sides: Sides<Tree>, paths: string[]) {
    const merge = mergePaths(stores, sides, paths);
    return { ...merge, changed: stores.trees.diff(sides.winner, merge.tree).map(({ path }) => path) };
  },

  findWritten(stores: JobContext, request: WriteRequest) {
    requireFolder(request.root);
    return findWritten(stores, request);
  },

  async branchOf(_: JobContext, root: string) {
    requireFolder(root);
    return (await findRepository(root))?.branch ?? null;
  },

  /** The files that belong in a copy, judged by their names alone. */
  async listPaths(context: JobContext, root: string) {
    const { files } = await listFolder(root, await findRepository(root), context.home, context);
    return files.map(({ path }) => path);
  },

  /** Reads nothing when the folder is not on `requiredBranch`. */
  async snapshot(context: JobContext, root: string, base: Tree, requiredBranch: string | null, work?: SessionWork) {
    const repository = await findRepository(root, { listsFiles: true });
    const branch = repository?.branch ?? null;
    if (requiredBranch !== null && branch !== null && branch !== requiredBranch) return { branch };
    const snapshot = await snapshotFolder(context, { root, repository, base, ...work }, context);
    return { branch, snapshot, changed: context.trees.diff(base, snapshot.tree).map(({ path }) => path) };
  },

  async patch(stores: JobContext, root: string, { base, proposed }: Proposal): Promise<Uint8Array> {
    const prefix = (await findRepository(root))?.prefix ?? '';
    return gitPatch(stores, pairRenames(stores, stores.trees.diff(base, proposed)), prefix);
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
