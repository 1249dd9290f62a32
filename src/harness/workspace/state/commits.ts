import { isWithheld, ON_DELIVERED_BRANCH, type Conflict } from '../../protocol/review';
import { EventLog, type Fold } from '../../store/event-log';
import type { Correction } from '../git/corrections';
import { OTHER_HISTORY, type ProposalState } from '../git/flags';
import type { SeriesRequest } from '../git/series';
import type { Proposal } from '../review/pending';
import { EMPTY_TREE, type Tree } from '../trees/trees';
import { workspaceFold } from './folds';

/* What the log says about commits: the user's corrections to them, their messages, and which were delivered. */

/** The `source` of the notes about git. */
export const GIT_NOTE = 'git';

interface Undelivered {
  proposed: Tree;
  work: string | undefined;
  conflicts: Map<string, Conflict>;
  corrections: Correction[];
  messages: Map<string, string>;
  /** What each delivery set aside, for its undo. */
  delivered: Map<number, Pick<Undelivered, 'corrections' | 'messages'>>;
}

/** Folds the current branch only, since a rewind also takes back the decisions that were made after its point. */
const undeliveredFold: Fold<Undelivered> = {
  followsBranch: true,
  initial: () => ({
    proposed: EMPTY_TREE,
    work: undefined,
    conflicts: new Map(),
    corrections: [],
    messages: new Map(),
    delivered: new Map(),
  }),
  apply(state, event) {
    const { id } = event;
    const { proposed: from, work, corrections, messages } = state;
    if (event.type === 'rejected') corrections.push({ id, work, from, to: event.proposed });
    if (event.type === 'proposal_edited' || event.type === 'changes_taken')
      corrections.push({ id, work, from, to: event.proposed, isEdit: true });
    if (event.type === 'conflict_resolved' && event.choice !== 'take') {
      const dropped = state.conflicts.get(event.conflictId);
      if (dropped) corrections.push({ id: event.partOf ?? id, work, from, dropped });
    }
    if (event.type === 'proposal_restored') state.corrections = corrections.filter((each) => each.id !== event.undoes);
    if (event.type === 'commit_message') messages.set(event.key, event.message);
    if (event.type === 'committed') {
      state.delivered.set(id, { corrections, messages });
      Object.assign(state, { corrections: [], messages: new Map() });
    }
    if (event.type === 'commit_undone') {
      const earlier = state.delivered.get(event.undoes);
      state.corrections = [...(earlier?.corrections ?? []), ...corrections];
      state.messages = new Map([...(earlier?.messages ?? []), ...messages]);
    }
    if ('proposed' in event) state.proposed = event.proposed;
    if ('gitWork' in event && event.gitWork !== undefined) state.work = event.gitWork ?? undefined;
    if ('conflicts' in event) for (const conflict of event.conflicts ?? []) state.conflicts.set(conflict.id, conflict);
  },
};

/** The session just before each sync that followed some work of the agent's, back to when nothing was pending. */
export const beforeSyncsFold: Fold<{ now: Partial<ProposalState>; hasWorked?: boolean; states: ProposalState[] }> = {
  followsBranch: true,
  initial: () => ({ now: {}, states: [] }),
  apply(fold, event) {
    const { base, proposed, repositories } = fold.now;
    if (event.type === 'checkpoint' && event.proposed !== proposed) {
      fold.hasWorked = true;
      if (base === proposed) fold.states = [];
    }
    if (event.type === 'synced') {
      if (fold.hasWorked && base && proposed && repositories) fold.states.push({ base, proposed, repositories });
      fold.hasWorked = false;
      fold.now.repositories = event.repositories;
    }
    if ('base' in event) fold.now.base = event.base;
    if ('proposed' in event) fold.now.proposed = event.proposed;
  },
};

/** What `planSeries` needs from the session. `proposal` must have the features' flags. */
export function seriesRequest(log: EventLog, root: string, proposal: Proposal): SeriesRequest {
  const state = log.fold(workspaceFold);
  const { corrections, messages } = log.fold(undeliveredFold);
  // Those flags only say to deliver the file in commits.
  const flags = [...(proposal.flagsFromFeatures ?? [])].filter(
    ([, flag]) => flag !== OTHER_HISTORY && flag !== ON_DELIVERED_BRANCH,
  );
  return {
    root,
    repositories: state.repositories,
    work: state.gitWork,
    proposal: { ...proposal, flagsFromFeatures: new Map(flags) },
    hasConflicts: state.conflicts.size > 0,
    accepts: [...state.undoable.values()].flatMap(({ writes }) => writes),
    corrections,
    messages,
    ownBranches: ownBranchesOf({ log }),
    withheld: withheldPaths({ log }),
  };
}

/** The branches that this session has made, oldest first. More of its commits may be added to them. */
export function ownBranchesOf({ log }: { log: EventLog }): string[] {
  const { deliveries } = log.fold(workspaceFold);
  return [...deliveries.values()].flatMap(({ event }) => (event.isNewBranch && event.branch) || []);
}

export function withheldPaths({ log }: { log: EventLog }): string[] {
  return log.fold(workspaceFold).skipped.flatMap((file) => (isWithheld(file) ? file.path : []));
}

/** Tells both the model and the user of something that the sandbox's git lacks, once on each branch of the log. */
export function announceGap(log: EventLog, gap: string): void {
  const note = log.redact({ type: 'note', source: GIT_NOTE, text: gap });
  if (log.branch.some((event) => event.type === 'note' && event.text === note.text)) return;
  // Front ends leave out a note that repeats the notice before it.
  log.append({ type: 'notice', level: 'info', text: gap });
  log.append(note);
}
