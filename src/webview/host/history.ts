import { isMainRequest, type EventOf, type SessionEvent } from '../../harness/protocol/events';

const PAGE_EVENTS = 200;

/** Bookkeeping that the panel does not show, some of it large. */
const HIDDEN = new Set<SessionEvent['type']>([
  'session',
  'settings',
  'epoch',
  'request',
  'spend',
  'copy_created',
  'copy_updated',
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
  const since = all.slice(start + (all[start]?.type === 'turn_started' ? 2 : 1));
  return since.flatMap(({ type, id }) => (type === 'user_message' ? [id] : []));
}

/** Questions come one at a time, so only the last can be open. */
export function openQuestion(all: readonly SessionEvent[]): EventOf<'consent_requested'> | undefined {
  const last = all.findLast(({ type }) => type === 'consent_requested' || type === 'consent_answered');
  return last?.type === 'consent_requested' ? last : undefined;
}

/** The newest events before the one with id `before`. A page starts at a reply, so no result is parted from its call. */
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
