import type { BodyOf, EventOf, FileWrite, Layouts, PathSummary, SessionEvent } from '../../protocol/events';
import type { Conflict, Skipped } from '../../protocol/review';
import type { Fold } from '../../store/event-log';
import type { Move } from '../review/blame';
import type { UndoableRevision } from '../review/decide';
import { EMPTY_TREE, type Tree } from '../trees/trees';

/** The state of a session's files, folded from its log. */
export interface WorkspaceState {
  base: Tree;
  proposed: Tree;
  /** What the sandbox's copy held when it was last scanned or written. If `proposed` differs, it must be pushed. */
  mirror: Tree;
  copyId?: string;
  /** Absent until the first sync. */
  ignoreRules?: string;
  branch: string | null;
  /** The branch that the user's folder is on, if it has left `branch`. */
  switchedTo: string | null;
  /** The blob of the user's `Repositories`. Absent before the first sync, and in logs from before there were any. */
  repositories?: string;
  /** The blob of the agent's `GitWork`, if it has done anything with git. */
  gitWork?: string;
  /** What the sandbox's repositories were last given, and the work that they hold now. Absent if that is unknown. */
  gitMirror?: Pick<BodyOf<'git_updated'>, 'basis' | 'repositories' | 'history' | 'isFilled'> & { work?: string };
  /** In a replay, the recorded history. */
  gitHistory?: string;
  /** How often files have left the copy as secret or ignored. */
  purges: number;
  /** The deliveries of commits that can be undone, by the id of their event, each with what it replaced. */
  deliveries: Map<
    number,
    { event: EventOf<'committed'>; proposedBefore: Tree; workBefore?: string; repositoriesBefore?: string }
  >;
  /** What undoing an accept last wrote to each file. */
  undone: Map<string, FileWrite['base']>;
  conflicts: Map<string, Conflict>;
  /** The ids of the conflicts that came from a change in the user's folder, which a later change can take back. */
  syncConflicts: Set<string>;
  skipped: Skipped[];
  undelivered: Skipped[];
  /** For files that the agent moved to a place that is not delivered: the new path, by the old path. */
  movedTo: Map<string, string>;
  layouts: Layouts;
  /** Each change of `proposed`, oldest first, for finding the step that made a hunk. */
  moves: Move[];
  step: number;
  /** Setup has started since the last call, so what a scan finds belongs to no step. */
  afterSetup?: boolean;
  /** A call that may have changed files, and has no checkpoint yet. */
  unscannedCall?: { step: number; callId: string };
  /** Set by a rewind. The sandbox's changes since the last checkpoint must then not enter the proposal. */
  discardsChanges?: boolean;
  /** A write to the user's files that has not been logged as complete. */
  openWrite?: EventOf<'write_started'>;
  /** The accepts that can be undone, by the id of their `accepted` event. */
  undoable: Map<number, { at: number; hunks: number; paths: string[]; writes: FileWrite[] }>;
}

export const workspaceFold: Fold<WorkspaceState> = {
  initial: () => ({
    base: EMPTY_TREE,
    proposed: EMPTY_TREE,
    mirror: EMPTY_TREE,
    branch: null,
    switchedTo: null,
    purges: 0,
    deliveries: new Map(),
    conflicts: new Map(),
    syncConflicts: new Set(),
    skipped: [],
    undelivered: [],
    movedTo: new Map(),
    layouts: {},
    moves: [],
    step: 0,
    undoable: new Map(),
    undone: new Map(),
  }),
  apply(state, event) {
    if (event.type === 'committed')
      state.deliveries.set(event.id, {
        event,
        proposedBefore: state.proposed,
        workBefore: state.gitWork,
        repositoriesBefore: state.repositories,
      });
    if ('withdrawn' in event && event.type === 'synced')
      for (const id of event.withdrawn ?? []) state.conflicts.delete(id);
    if ('gitWork' in event && event.gitWork !== undefined) state.gitWork = event.gitWork ?? undefined;
    if ('proposed' in event && event.proposed !== state.proposed) {
      const author =
        event.type === 'checkpoint' && !state.afterSetup
          ? { step: event.step, callId: event.callId }
          : { typed: event.type === 'proposal_edited' };
      if (state.ignoreRules) state.moves.push({ from: state.proposed, to: event.proposed, ...author });
      state.proposed = event.proposed;
    }
    if ('base' in event) state.base = event.base;
    if ('mirror' in event) state.mirror = event.mirror;
    if ('layouts' in event) Object.assign(state.layouts, event.layouts);
    if ('conflicts' in event) event.conflicts?.forEach((conflict) => state.conflicts.set(conflict.id, conflict));
    applyDetails(state, event);
  },
};

function applyDetails(state: WorkspaceState, event: SessionEvent): void {
  switch (event.type) {
    case 'reply':
      state.step = event.step;
      break;
    case 'setup_started':
      state.afterSetup = event.kind !== 'packages';
      break;
    case 'tool_started':
      state.afterSetup = false;
      if (!event.readOnly) state.unscannedCall = { step: state.step, callId: event.callId };
      break;
    case 'synced':
      Object.assign(state, { ignoreRules: event.ignoreRules, branch: event.branch, skipped: event.skipped });
      Object.assign(state, { switchedTo: null, repositories: event.repositories, gitHistory: event.history });
      for (const { id } of event.conflicts) state.syncConflicts.add(id);
      break;
    case 'git_updated': {
      const { basis, repositories, history, isFilled, gitMirror } = event;
      state.gitMirror = { basis, repositories, history, isFilled, work: gitMirror ?? undefined };
      break;
    }
    case 'git_lost':
      state.gitMirror = undefined;
      break;
    case 'commit_undone':
      state.deliveries.delete(event.undoes);
      break;
    case 'branch_switched':
      state.switchedTo = event.to;
      break;
    case 'rewound':
      Object.assign(state, { step: event.step, unscannedCall: undefined, discardsChanges: true, gitMirror: undefined });
      state.conflicts = new Map(event.conflicts.map((conflict) => [conflict.id, conflict]));
      // Drops the moves that were rewound, so that no hunk is attributed to a step that no longer exists.
      state.moves = state.moves.slice(0, state.moves.findIndex(({ to }) => to === event.proposed) + 1);
      if (event.forkOf)
        Object.assign(state, {
          copyId: undefined,
          undoable: new Map(),
          deliveries: new Map(),
          openWrite: undefined,
          undelivered: [],
        });
      break;
    case 'trial_started':
      state.discardsChanges = true;
      break;
    case 'copy_updated':
      state.discardsChanges = false;
      if (event.purged) state.purges += 1;
      break;
    case 'copy_created':
      Object.assign(state, { copyId: event.copyId, discardsChanges: false, unscannedCall: undefined, undelivered: [] });
      state.gitMirror = undefined;
      break;
    case 'checkpoint':
      if (event.callId === state.unscannedCall?.callId) state.unscannedCall = undefined;
      state.undelivered = event.undelivered ?? state.undelivered;
      if (state.gitMirror && event.gitMirror !== undefined)
        state.gitMirror = { ...state.gitMirror, work: event.gitMirror ?? undefined };
      for (const path of event.changed.paths) state.movedTo.delete(path);
      for (const { from, to } of event.moved ?? []) state.movedTo.set(from, to);
      break;
    case 'write_started':
      state.openWrite = event;
      break;
    case 'accepted': {
      const written = new Set(event.paths);
      const writes = state.openWrite?.writes.filter(({ path }) => written.has(path)) ?? [];
      if (writes.length > 0)
        state.undoable.set(event.id, { at: event.at, hunks: event.hunks, paths: event.paths, writes });
      state.openWrite = undefined;
      break;
    }
    case 'accept_undone': {
      // An undo that was cut short leaves the rest to be undone.
      const undone = new Set(event.paths);
      const accept = state.undoable.get(event.undoes);
      if (accept) accept.writes = accept.writes.filter(({ path }) => !undone.has(path));
      if (accept?.writes.length === 0) state.undoable.delete(event.undoes);
      for (const { path, base } of state.openWrite?.writes ?? []) if (undone.has(path)) state.undone.set(path, base);
      state.openWrite = undefined;
      break;
    }
    case 'conflict_resolved':
      if (!event.conflicts?.some(({ id }) => id === event.conflictId)) state.conflicts.delete(event.conflictId);
      break;
    case 'proposal_restored':
      for (const id of event.withdrawn ?? []) state.conflicts.delete(id);
      break;
    default:
  }
}

const REVIEW_EVENTS = new Set<SessionEvent['type']>([
  'synced',
  'branch_switched',
  'copy_created',
  'included',
  'accepted',
  'accept_undone',
  'rejected',
  'rewound',
  'proposal_edited',
  'judged',
  'rule_drafted',
  'changes_taken',
  'tuned',
  'conflict_resolved',
  'proposal_restored',
  'commit_message',
  'committed',
  'commit_undone',
]);

export function changesReview(event: SessionEvent): boolean {
  if (event.type === 'git_updated') return Boolean(event.gitWork);
  if (event.type === 'checkpoint')
    return Boolean(event.changed.count || event.conflicts || event.undelivered) || event.gitWork !== undefined;
  return REVIEW_EVENTS.has(event.type);
}

const SUMMARY_PATHS = 20;

export function summarizePaths(paths: string[]): PathSummary {
  return { count: paths.length, paths: paths.slice(0, SUMMARY_PATHS) };
}

interface History {
  proposed: Tree;
  conflicts: Map<string, Conflict>;
  /** By the id of the decision's event, oldest first. */
  revisions: Map<number, UndoableRevision>;
}

/** Folds the current branch only, since a rewind also takes back the decisions that were made after its point. */
export const undoHistoryFold: Fold<History> = {
  followsBranch: true,
  initial: () => ({ proposed: EMPTY_TREE, conflicts: new Map(), revisions: new Map() }),
  apply(history, event) {
    if (!('proposed' in event)) return;
    const { revisions, conflicts } = history;
    const common = { id: event.id, at: event.at, from: history.proposed, to: event.proposed };
    if (event.type === 'rejected') {
      const { hunks, changed } = event;
      revisions.set(event.id, { ...common, kind: 'reject', changed, hunks, settled: [], caused: [] });
    } else if (event.type === 'changes_taken') {
      revisions.set(event.id, { ...common, kind: 'copy', changed: event.changed, hunks: 0, settled: [], caused: [] });
    } else if (event.type === 'conflict_resolved') {
      const revision = revisions.get(event.partOf ?? event.id) ?? {
        ...common,
        kind: event.choice,
        changed: { count: 1, paths: [event.path] },
        hunks: 0,
        settled: [],
        caused: event.conflicts?.map(({ id }) => id) ?? [],
      };
      const conflict = conflicts.get(event.conflictId);
      if (conflict) revision.settled.push(conflict);
      revisions.set(revision.id, revision);
    } else if (event.type === 'proposal_restored') revisions.delete(event.undoes);

    history.proposed = event.proposed;
    if ('conflicts' in event) for (const conflict of event.conflicts ?? []) conflicts.set(conflict.id, conflict);
  },
};

/** The included files that were written into the current copy: a short hash of each, by its path. */
export const includedFilesFold: Fold<Map<string, string>> = {
  initial: () => new Map(),
  apply(placed, event) {
    if (event.type === 'copy_created') placed.clear();
    if (event.type !== 'included') return;
    for (const { path, stamp } of event.files) {
      if (stamp === null) placed.delete(path);
      else placed.set(path, stamp);
    }
  },
};

/** The proposal before and after each checkpoint, by its event's id. */
export const checkpointsFold: Fold<{ proposed?: Tree; moves: Map<number, [before: Tree, after: Tree]> }> = {
  initial: () => ({ moves: new Map() }),
  apply(state, event) {
    if (!('proposed' in event)) return;
    if (event.type === 'checkpoint' && state.proposed) state.moves.set(event.id, [state.proposed, event.proposed]);
    state.proposed = event.proposed;
  },
};
