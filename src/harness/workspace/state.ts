import type { EventOf, FileWrite, Layouts, PathSummary, SessionEvent } from '../protocol/events';
import type { Conflict, Skipped } from '../protocol/review';
import type { Fold } from '../store/event-log';
import type { Move } from './blame';
import { EMPTY_TREE, type Tree } from './trees';

/** Where a session's files stand. */
export interface WorkspaceState {
  base: Tree;
  proposed: Tree;
  /** What the sandbox's copy held when it was last scanned or written. Where proposed differs, the host is ahead. */
  mirror: Tree;
  copyId?: string;
  /** Absent until the first sync. */
  ignoreRules?: string;
  branch: string | null;
  switchedTo: string | null;
  conflicts: Map<string, Conflict>;
  skipped: Skipped[];
  undelivered: Skipped[];
  /** Where deleted files went, by their old path, if that place is not delivered. */
  movedTo: Map<string, string>;
  layouts: Layouts;
  moves: Move[];
  step: number;
  /** Setup has started since the last call, so what a scan finds belongs to no step. */
  afterSetup?: boolean;
  /** A call that may have changed files, and has no checkpoint yet. */
  unscannedCall?: { step: number; callId: string };
  /** After a rewind: what the sandbox changed since the last checkpoint is not to be proposed. */
  disownsChanges?: boolean;
  /** A write to the user's files that has not been logged as complete. */
  openWrite?: EventOf<'write_started'>;
  undoable: Map<number, { at: number; hunks: number; paths: string[]; writes: FileWrite[] }>;
}

export const workspaceFold: Fold<WorkspaceState> = {
  initial: () => ({
    base: EMPTY_TREE,
    proposed: EMPTY_TREE,
    mirror: EMPTY_TREE,
    branch: null,
    switchedTo: null,
    conflicts: new Map(),
    skipped: [],
    undelivered: [],
    movedTo: new Map(),
    layouts: {},
    moves: [],
    step: 0,
    undoable: new Map(),
  }),
  apply(state, event) {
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
      state.switchedTo = null;
      break;
    case 'branch_switched':
      state.switchedTo = event.to;
      break;
    case 'rewound':
      Object.assign(state, { step: event.step, unscannedCall: undefined, disownsChanges: true });
      state.conflicts = new Map(event.conflicts.map((conflict) => [conflict.id, conflict]));
      // The hunks that are left are traced through the steps that are left.
      state.moves = state.moves.slice(0, state.moves.findIndex(({ to }) => to === event.proposed) + 1);
      if (event.forkOf)
        Object.assign(state, { copyId: undefined, undoable: new Map(), openWrite: undefined, undelivered: [] });
      break;
    case 'trial_started':
      state.disownsChanges = true;
      break;
    case 'copy_updated':
      state.disownsChanges = false;
      break;
    case 'copy_created':
      Object.assign(state, { copyId: event.copyId, disownsChanges: false, unscannedCall: undefined, undelivered: [] });
      break;
    case 'checkpoint':
      if (event.callId === state.unscannedCall?.callId) state.unscannedCall = undefined;
      state.undelivered = event.undelivered ?? state.undelivered;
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
  'conflict_resolved',
  'proposal_restored',
]);

export function changesReview(event: SessionEvent): boolean {
  if (event.type === 'checkpoint') return Boolean(event.changed.count || event.conflicts || event.undelivered);
  return REVIEW_EVENTS.has(event.type);
}

const SUMMARY_PATHS = 20;

export function summarize(paths: string[]): PathSummary {
  return { count: paths.length, paths: paths.slice(0, SUMMARY_PATHS) };
}
