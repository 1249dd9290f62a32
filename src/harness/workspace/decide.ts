import { sameEntry } from '../../base/files/entry';
import { Problem } from '../../base/problem';
import type { Decision, Selection } from '../protocol/commands';
import type { FileWrite, Layouts } from '../protocol/events';
import type { Conflict, Hunk, Version } from '../protocol/review';
import { breaksJson, checkBrokenJson } from './json-check';
import { planWrites, type WantedChange, type WritePlan } from './live/plan-writes';
import { mergeTrees, mergeVersions, takeChange, type TreeMerge } from './merge';
import { applyHunks } from './partial';
import { pendingChanges, type Proposal } from './pending';
import { pairRenames } from './renames';
import { select } from './selection';
import { storeVersion, type Stores } from './stores';
import type { Tree } from './trees';
import type { UndoableRevision } from './undo-history';

/* What each of the user's decisions would do to the trees. Nothing here is logged or written to the user's folder. */

interface DecisionRequest {
  proposal: Proposal;
  conflicts: Conflict[];
  selection: Selection;
}

export type AcceptPlan = WritePlan & Pick<Decision, 'hunks' | 'held' | 'warnings'> & { layouts: Layouts };

export function planAccept(
  stores: Stores,
  root: string,
  { proposal, conflicts, selection }: DecisionRequest,
): AcceptPlan {
  const selected = select(pendingChanges(stores, proposal), conflicts, selection);
  const held: Decision['held'] = [...new Set(selected.conflicts.map(({ path }) => path))].map((path) => {
    return {
      path,
      why: 'conflicted',
      reason: 'the same lines changed in your folder; take, drop or redo the conflicted hunk',
    };
  });
  const layouts: Layouts = {};
  const wanted: WantedChange[] = [];
  const partial: { path: string; source: string; whole: Version }[] = [];
  let count = 0;
  for (const { change, hunks, named } of selected.files) {
    if (change.flag && !named) {
      held.push({ path: change.path, why: 'flagged', reason: change.flag });
      continue;
    }
    const {
      path,
      version,
      layouts: left,
    } = applyHunks(stores, change, hunks, { becomes: 'base', known: proposal.layouts });
    if (hunks.length < change.hunks.length || conflicts.some((conflict) => conflict.path === change.path))
      partial.push({ path, source: change.oldPath ?? path, whole: change.after });
    const fromPath = change.oldPath === path ? undefined : change.oldPath;
    const move = { before: change.before, after: version };
    wanted.push({ path, fromPath, ...move, base: move });
    Object.assign(layouts, left);
    count += hunks.length;
  }
  const plan = planWrites(stores, root, wanted);
  const live = new Map(plan.writes.map((write) => [write.path, write.live]));
  const broken = partial.flatMap(({ path, source, whole }) => {
    const versions = {
      current: live.get(source)?.before ?? null,
      other: whole,
      mixture: live.get(path)?.after ?? null,
    };
    return plan.conflicts.length === 0 && breaksJson(stores, path, versions) ? [path] : [];
  });
  const warnings = checkBrokenJson('accept', broken, selection.allowInvalidJson);
  const clashes = selected.files.flatMap(({ change }) => (change.clash ? [`${change.clash}.`] : []));
  return { ...plan, warnings: [...warnings, ...new Set(clashes)], hunks: count, held, layouts };
}

/** Base with only the selected hunks. */
export function planSelection(stores: Stores, proposal: Proposal, selection: Selection): { tree: Tree; hunks: number } {
  const { files } = select(pendingChanges(stores, proposal), [], selection);
  const chosen = files.map(({ change, hunks }): [string, Version] => {
    const { path, version } = applyHunks(stores, change, hunks, { becomes: 'base', known: proposal.layouts });
    return [path, version];
  });
  const cleared = stores.trees.update(
    proposal.base,
    files.map(({ change }) => [change.oldPath ?? change.path, null]),
  );
  return { tree: putFiles(stores, cleared, chosen), hunks: files.flatMap(({ hunks }) => hunks).length };
}

/** The reverse of an accept, merged with whatever has happened to the user's files and to base since. */
export function planUndo(stores: Stores, root: string, base: Tree, accepted: FileWrite[]): WritePlan {
  const entangled: WritePlan['conflicts'] = [];
  const wanted = accepted.map(({ path, live, base: moved, permissions }): WantedChange => {
    const current = stores.trees.get(base, path);
    const { merged, displaced } = mergeVersions(stores, { base: moved.after, winner: current, loser: moved.before });
    // Base no longer has a file that became ignored, and then has nothing to give back.
    if (displaced.length > 0 && current) entangled.push({ path, reason: 'the same lines have changed again since' });
    return { path, before: live.after, after: live.before, base: { before: current, after: merged }, permissions };
  });
  const plan = planWrites(stores, root, wanted);
  return plan.conflicts.length > 0 ? plan : { ...plan, conflicts: entangled };
}

/**
 * The proposal with whatever part of an accept the user has since taken out of their files by themselves, as with
 * `git checkout`. The sync that followed took it out of the proposal too, and an undo must leave it pending.
 */
export function planRepropose(stores: Stores, { base, proposed }: Proposal, accepted: FileWrite[]): TreeMerge {
  const reapplied = accepted.map(({ path, base: moved }): [string, Version] => {
    const sides = { base: moved.before, winner: stores.trees.get(base, path), loser: moved.after };
    return [path, mergeVersions(stores, sides).merged];
  });
  return mergeTrees(stores, { base, winner: proposed, loser: stores.trees.update(base, reapplied) });
}

/** The reverse of a decision on the proposal, merged with what has happened to the proposal since. */
export function planRestore(
  stores: Stores,
  { base, proposed }: Proposal,
  { kind, from, to }: UndoableRevision,
): TreeMerge {
  const merge = mergeTrees(stores, { base: to, winner: proposed, loser: from });
  if (kind !== 'take') return merge;
  const wasAccepted = mergeTrees(stores, { base: to, winner: base, loser: from }).tree !== base;
  if (!wasAccepted && merge.conflicts.length === 0) return merge;
  throw new Problem(
    'conflict',
    `Nothing was undone, because the taken lines have ${wasAccepted ? 'been accepted' : 'changed'} since.`,
    wasAccepted ? 'Undo that accept first.' : 'Reject or edit them instead.',
  );
}

export interface RejectPlan {
  proposed: Tree;
  layouts: Layouts;
  files: { path: string; status: string; hunks: Hunk[] }[];
  conflicts: Conflict[];
  warnings: string[];
}

export function planReject(stores: Stores, { proposal, conflicts, selection }: DecisionRequest): RejectPlan {
  const selected = select(pendingChanges(stores, proposal), conflicts, selection);
  const layouts: Layouts = {};
  const broken: string[] = [];
  const restored = selected.files.map(({ change, hunks }): [string, Version] => {
    const rejected = new Set(hunks);
    const kept = change.hunks.filter((hunk) => !rejected.has(hunk));
    const left = applyHunks(stores, change, kept, { becomes: 'proposed', known: proposal.layouts });
    Object.assign(layouts, left.layouts);
    const versions = { current: change.after, other: change.before, mixture: left.version };
    if (kept.length > 0 && breaksJson(stores, left.path, versions)) broken.push(left.path);
    return [left.path, left.version];
  });
  const cleared = stores.trees.update(
    proposal.proposed,
    selected.files.map(({ change }) => [change.path, null]),
  );
  return {
    proposed: putFiles(stores, cleared, restored),
    layouts,
    files: selected.files.map(({ change, hunks }) => ({ path: change.path, status: change.status, hunks })),
    conflicts: selected.conflicts,
    warnings: checkBrokenJson('reject', broken, selection.allowInvalidJson),
  };
}

/** The user's edit of a proposed file, with whatever the agent changed in other lines since they opened it. */
export function planEdit(
  stores: Stores,
  proposed: Tree,
  edit: { path: string; from: string; bytes: Uint8Array },
): Tree {
  const current = stores.trees.get(proposed, edit.path);
  if (!current || current.kind === 'link') {
    throw new Problem(
      'stale_hunk',
      `${edit.path} is not a file in the proposal, so your edit was not saved.`,
      'Copy your text, and look at the changes again.',
    );
  }
  const opened = storeVersion(stores, current.kind, stores.blobs.get(edit.from));
  const edited = storeVersion(stores, current.kind, edit.bytes);
  const { merged, displaced } = mergeVersions(stores, { base: opened, winner: edited, loser: current });
  if (displaced.length > 0) {
    throw new Problem(
      'conflict',
      `The lines that you edited in ${edit.path} have changed in the proposal since you opened it, so your edit was not saved.`,
      'Copy your text, revert the editor to see the current proposal, and edit that.',
    );
  }
  return sameEntry(merged, current) ? proposed : stores.trees.update(proposed, [[edit.path, merged]]);
}

/** Puts a displaced change back into the proposal. It still has to be accepted. */
export function planTake(
  stores: Stores,
  { base, proposed }: Proposal,
  conflict: Conflict,
): { proposed: Tree; conflicts: Conflict[] } {
  const { path } = conflict;
  const own =
    stores.trees.get(base, path) ??
    pairRenames(stores, stores.trees.diff(base, proposed)).find((pair) => pair.path === path)?.before ??
    null;
  const { version, conflicts } = takeChange(stores, conflict, { own, proposed: stores.trees.get(proposed, path) });
  return { proposed: putFiles(stores, proposed, [[path, version]]), conflicts };
}

function putFiles({ trees }: Stores, tree: Tree, files: [string, Version][]): Tree {
  const updated = trees.update(tree, files);
  for (const [path, version] of files) {
    // The files can also be in each other's way.
    const obstacle = version && (trees.obstacle(tree, path) ?? trees.obstacle(updated, path));
    if (!obstacle) continue;
    throw new Problem(
      'conflict',
      `${path} cannot come back while the proposal has ${obstacle} in its way. Nothing was done.`,
      `Decide on ${obstacle} first, or on both together.`,
    );
  }
  return updated;
}
