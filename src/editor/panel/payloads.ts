import { isMainRequest, type EventOf, type SessionEvent } from '../../harness/protocol/events';
import { LIVE_OUTPUT_LIMIT, type PanelChanges, type PanelUpdate } from '../../harness/protocol/panel-messages';
import type { Review } from '../../harness/protocol/review';
import { pluralize } from '../../harness/protocol/wording';
import { commitPlaces, isFlagged, plainAccepts } from '../review/commit-labels';

const PAGE_EVENTS = 200;

/** Bookkeeping that the panel does not show, some of it large. A note that concerns the user comes with a notice. */
const HIDDEN = new Set<SessionEvent['type']>([
  'session',
  'settings',
  'epoch',
  'note',
  'request',
  'spend',
  'copy_created',
  'copy_updated',
  'extra_folders',
  'write_started',
]);

export function isShown(event: SessionEvent): boolean {
  if (event.type === 'checkpoint') return event.callId !== undefined && event.changed.count > 0;
  return event.type === 'synced' ? event.conflicts.length > 0 : !HIDDEN.has(event.type);
}

/** The call that a hunk came from; with no id, the step's last call. */
export function findCall(
  all: readonly SessionEvent[],
  callId: string | undefined,
  step: number,
): { reply: number; block: number } | undefined {
  const reply = all.findLast((event) => event.type === 'reply' && event.step === step);
  if (reply?.type !== 'reply') return undefined;
  const block = reply.content.findLastIndex((each) => each.type === 'tool_call' && each.id === (callId ?? each.id));
  return block < 0 ? undefined : { reply: reply.id, block };
}

/** The ids of the messages that were sent during the running turn, and that no request has carried yet. */
export function waitingMessages(all: readonly SessionEvent[]): number[] {
  const start = all.findLastIndex(
    (event) => isMainRequest(event) || event.type === 'turn_started' || event.type === 'turn_ended',
  );
  // The event right after `turn_started` is the message that started the turn, which is not waiting.
  const since = all.slice(start + (all[start]?.type === 'turn_started' ? 2 : 1));
  return since.flatMap(({ type, id }) => (type === 'user_message' ? [id] : []));
}

/** The consent request that awaits an answer, if any. They come one at a time, so only the last can be open. */
export function openQuestion(all: readonly SessionEvent[]): EventOf<'consent_requested'> | undefined {
  const last = all.findLast(({ type }) => type === 'consent_requested' || type === 'consent_answered');
  return last?.type === 'consent_requested' ? last : undefined;
}

/** One page of the events before the id `before`. It starts at a reply, so that a tool result stays with its call. */
export function historyPage(
  all: readonly SessionEvent[],
  before = Infinity,
): { events: SessionEvent[]; hasEarlier: boolean } {
  const shown = all.filter((event) => event.id < before && isShown(event));
  const latestStart = shown.length - PAGE_EVENTS;
  const start = Math.max(
    shown.findLastIndex((event, index) => index <= latestStart && event.type === 'reply'),
    0,
  );
  return { events: shown.slice(start), hasEarlier: start > 0 };
}

const MAX_WARNINGS = 3;
const MAX_UNDOABLE = 100;

/** A review in numbers, whose size does not depend on how much has changed. */
export function panelChanges(review: Review, revision: number): PanelChanges {
  const { files, conflicts, branchSwitch, revisions, commits, operation, deliveries = [] } = review;
  const warnings = [
    commits?.obstacle?.message,
    commits?.commits.some(isFlagged) && 'A commit holds a flagged file.',
    ...(commits?.warnings ?? []),
    ...files.map(({ path, clash }) => clash && `${path}: ${clash}`),
  ];
  return {
    revision,
    files: files.length,
    flagged: files.filter(({ flag }) => flag).length,
    linesAdded: files.reduce((sum, file) => sum + file.linesAdded, 0),
    linesRemoved: files.reduce((sum, file) => sum + file.linesRemoved, 0),
    conflicts: conflicts.length,
    warnings: warnings.filter((warning) => typeof warning === 'string').slice(0, MAX_WARNINGS),
    branchSwitch,
    series: commits && { id: commits.id, commits: commits.commits.length, isBlocked: commits.obstacle !== undefined },
    commitPlaces: commitPlaces(review),
    operation,
    undoable: [plainAccepts(review), revisions, deliveries].flatMap((list) =>
      list.slice(0, MAX_UNDOABLE).map(({ id }) => id),
    ),
  };
}

/** The badge on Belay's icon counts the background sessions that need attention, or else what waits in this one. */
export function badgeOf({ files, conflicts, unseen }: Record<'files' | 'conflicts' | 'unseen', number>): {
  value: number;
  tooltip: string;
} {
  if (unseen > 0) return { value: unseen, tooltip: `${pluralize(unseen, 'session')} to look at` };
  const parts = [
    conflicts > 0 && `${pluralize(conflicts, 'conflict')} to resolve`,
    files > 0 && `${pluralize(files, 'file')} to review`,
  ];
  return { value: files + conflicts, tooltip: parts.filter(Boolean).join(', ') };
}

/** Adds an update to the batch for the panel. If possible it is merged into the last one, as two text deltas are. */
export function addToBatch(batch: PanelUpdate[], update: PanelUpdate): void {
  const last = batch.at(-1);
  const both = last && joined(last, update);
  if (both) batch[batch.length - 1] = both;
  else batch.push(update);
}

function joined(first: PanelUpdate, second: PanelUpdate): PanelUpdate | undefined {
  if (first.type === 'progress' && second.type === 'progress') return second;
  if (first.type === 'ports' && second.type === 'ports') return second;
  if (first.type === 'tool_output' && second.type === 'tool_output' && first.callId === second.callId) {
    return { ...first, text: (first.text + second.text).slice(-LIVE_OUTPUT_LIMIT) };
  }
  if (first.type !== 'delta' || second.type !== 'delta') return undefined;
  if (first.delta.kind === 'tool_call' || second.delta.kind !== first.delta.kind) return undefined;
  return { type: 'delta', delta: { kind: first.delta.kind, text: first.delta.text + second.delta.text } };
}
