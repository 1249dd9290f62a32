import { parse, type ParseError } from 'jsonc-parser';
import { sameEntry } from '../../../base/files/entry';
import { Problem } from '../../../base/problem';
import type { Decision, Selection } from '../../protocol/commands';
import type { FileWrite, Layouts } from '../../protocol/events';
import type { Conflict, Hunk, Revision, Version } from '../../protocol/review';
import { formatList } from '../../protocol/wording';
import { Checkout } from '../live/checkout';
import { changesMode, planWrites, type WantedChange, type WritePlan } from '../live/plan-writes';
import { findUnwritable } from '../live/unwritable';
import { decodeUnicode } from '../text/lines';
import { pairRenames } from '../trees/file-diff';
import { mergeTrees, mergeVersions, takeChange, type TreeMerge } from '../trees/merge';
import { bytesOf, storeVersion, type Stores, type Tree } from '../trees/trees';
import { pendingChanges, type Proposal } from './pending';
import { applyHunks, select } from './selection';

/* What each of the user's decisions would do to the trees. Nothing here is logged or written to the user's folder. */

interface DecisionRequest {
  proposal: Proposal;
  conflicts: Conflict[];
  selection: Selection;
}

type AcceptPlan = WritePlan &
  Pick<Decision, 'hunks' | 'held' | 'warnings'> & {
    layouts: Layouts;
    /** The writes that change a mode, where git takes none from the disk. */
    unseenModes: FileWrite[];
  };

export async function planAccept(
  stores: Stores,
  root: string,
  { proposal, conflicts, selection }: DecisionRequest,
): Promise<AcceptPlan> {
  const selected = select(stores, pendingChanges(stores, proposal), conflicts, selection);
  const held: Decision['held'] = [...new Set(selected.conflicts.map(({ path }) => path))].map((path) => {
    return {
      path,
      why: 'conflicted',
      reason: 'the same lines changed in your folder, so resolve the conflict first',
    };
  });
  const chosen = selected.files.flatMap(({ change, named }) => (change.flag && !named ? [] : change));
  const paths = chosen.flatMap(({ path, oldPath }) => (oldPath === undefined ? path : [path, oldPath]));
  const checkout = await Checkout.read(root, paths);
  await checkout.readStoredLineEnds(paths);
  const unwritable = findUnwritable(stores, root, proposal.base, chosen, checkout);
  const layouts: Layouts = {};
  const wanted: WantedChange[] = [];
  const partial: { path: string; source: string; whole: Version }[] = [];
  let count = 0;
  for (const { change, hunks, named } of selected.files) {
    if (change.flag && !named) {
      held.push({ path: change.path, why: 'flagged', reason: change.flag });
      continue;
    }
    const fault = unwritable.get(change);
    if (fault) {
      held.push({ path: change.path, why: 'unwritable', reason: fault });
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
  const plan = planWrites(stores, root, wanted, checkout);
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
  const clashes = selected.files.flatMap(({ change }) =>
    change.clash && !unwritable.has(change) ? [`${change.clash}.`] : [],
  );
  const unseenModes = plan.writes.filter(
    (write) => changesMode(write) && write.base.after?.kind !== 'link' && checkout.ignoresModes(write.path),
  );
  return { ...plan, warnings: [...warnings, ...new Set(clashes)], hunks: count, held, layouts, unseenModes };
}

/** The tree that is base plus the selected hunks. */
export function planSelection(stores: Stores, proposal: Proposal, selection: Selection): { tree: Tree; hunks: number } {
  const { files } = select(stores, pendingChanges(stores, proposal), [], selection);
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
    const { merged, conflicts } = mergeVersions(stores, { base: moved.after, ours: current, theirs: moved.before });
    // A file that has become ignored is no longer in base. That is no conflict, since there is nothing to revert there.
    if (conflicts.length > 0 && current) entangled.push({ path, reason: 'the same lines have changed again since' });
    return { path, before: live.after, after: live.before, base: { before: current, after: merged }, permissions };
  });
  const plan = planWrites(stores, root, wanted);
  return plan.conflicts.length > 0 ? plan : { ...plan, conflicts: entangled };
}

/**
 * For an undo: puts back into the proposal any part of the accept that the user has since reverted by hand, as with
 * `git checkout`. The sync after that removed the part from the proposal too, but an undo must leave it pending.
 */
export function planRepropose(stores: Stores, { base, proposed }: Proposal, accepted: FileWrite[]): TreeMerge {
  const reapplied = accepted.map(({ path, base: moved }): [string, Version] => {
    const sides = { base: moved.before, ours: stores.trees.get(base, path), theirs: moved.after };
    return [path, mergeVersions(stores, sides).merged];
  });
  return mergeTrees(stores, { base, ours: proposed, theirs: stores.trees.update(base, reapplied) });
}

/**
 * For an undo of an accept that a rewind has gone back past. The accepted work was discarded, so it leaves the proposal
 * too, and those files have the changes again that were pending at the point of the rewind.
 */
export function planReproposeRewound(
  stores: Stores,
  { base, proposed }: Proposal,
  undone: { base: Tree; paths: string[] },
  rewound: Pick<Proposal, 'base' | 'proposed'>,
): TreeMerge {
  const { trees } = stores;
  const without = mergeTrees(stores, { base, ours: proposed, theirs: undone.base }).tree;
  const kept = trees.update(
    rewound.base,
    undone.paths.map((path) => [path, trees.get(rewound.proposed, path)]),
  );
  return mergeTrees(stores, { base: rewound.base, ours: without, theirs: kept });
}

/** The reverse of a decision on the proposal, merged with what has happened to the proposal since. */
export function planRestore(
  stores: Stores,
  { base, proposed }: Proposal,
  { kind, from, to }: UndoableRevision,
): TreeMerge {
  const merge = mergeTrees(stores, { base: to, ours: proposed, theirs: from });
  if (kind !== 'take') return merge;
  const wasAccepted = mergeTrees(stores, { base: to, ours: base, theirs: from }).tree !== base;
  if (!wasAccepted && merge.conflicts.length === 0) return merge;
  throw new Problem(
    'conflict',
    `Nothing was undone, because the agent's lines have ${wasAccepted ? 'been accepted' : 'changed'} since.`,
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
  const selected = select(stores, pendingChanges(stores, proposal), conflicts, selection);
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

/** Merges the user's edit of a proposed file with what the agent has changed in that file since the user opened it. */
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
  const { merged, conflicts } = mergeVersions(stores, { base: opened, ours: edited, theirs: current });
  if (conflicts.length > 0) {
    throw new Problem(
      'conflict',
      `The lines that you edited in ${edit.path} have changed in the proposal since you opened it, so your edit was not saved.`,
      'Copy your text, revert the editor to see the current proposal, and edit that.',
    );
  }
  return sameEntry(merged, current) ? proposed : stores.trees.update(proposed, [[edit.path, merged]]);
}

/** Puts a conflict's change back into the proposal. It still has to be accepted. */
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

/** Returns `tree` with these files. Throws if a file or folder is in the way, rather than replace it. */
function putFiles({ trees }: Stores, tree: Tree, files: [string, Version][]): Tree {
  const updated = trees.update(tree, files);
  for (const [path, version] of files) {
    // `updated` is checked too, because one of `files` can block another.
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

const JSON_NAME = /\.(jsonc?|ipynb|geojson|webmanifest|code-workspace|avsc|har|arb|(babel|eslint|prettier|swc)rc)$/i;

/**
 * Whether a partial decision breaks a JSON file: `current` is valid, but `mixture`, made of hunks from `current` and
 * `other`, is not. Comments are allowed in `mixture` only if `current` or `other` has them.
 */
function breaksJson(
  stores: Stores,
  path: string,
  { current, other, mixture }: Record<'current' | 'other' | 'mixture', Version>,
): boolean {
  if (!JSON_NAME.test(path) || !mixture || mixture.hash === current?.hash) return false;
  const [currentText = '', otherText = '', mixed = ''] = [current, other, mixture].map((version) =>
    decodeUnicode(bytesOf(stores, version)),
  );
  const kept = [isJson, isJsonWithComments].filter((check) => check(currentText));
  const isValid = kept.find((check) => check(otherText)) ?? kept[0];
  return isValid !== undefined && !isValid(mixed);
}

/** Throws if a decision breaks these files and the user has not allowed that. Otherwise returns a warning for each. */
function checkBrokenJson(verb: 'accept' | 'reject', paths: string[], isAllowed: boolean | undefined): string[] {
  const whose = verb === 'reject' ? 'The proposed ' : '';
  if (isAllowed || paths.length === 0) return paths.map((path) => `${whose}${path} is no longer valid JSON.`);
  throw new Problem(
    'invalid_json',
    `${whose}${formatList(paths)} would not be valid JSON if you ${verb} only part of the change.`,
    `Nothing was done. Resolve any conflict in the file and ${verb} all of its changes together, or ${verb} anyway (in a terminal: --allow-invalid-json; in the library: allowInvalidJson).`,
  );
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function isJsonWithComments(text: string): boolean {
  const errors: ParseError[] = [];
  try {
    parse(text, errors, { allowTrailingComma: true });
  } catch {
    // Nested too deeply for the parser's stack.
    return false;
  }
  return errors.length === 0;
}

/** A decision that changed only the proposal, with all that its undo needs. */
export interface UndoableRevision extends Revision {
  hunks: number;
  /** The proposal before and after it. */
  from: Tree;
  to: Tree;
  /** The conflicts that it settled, and the ids of those that it caused. */
  settled: Conflict[];
  caused: string[];
}
