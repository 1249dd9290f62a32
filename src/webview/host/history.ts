import type { SessionEvent } from '../../harness/protocol/events';

const PAGE_EVENTS = 200;

/** Bookkeeping that the panel does not show, some of it large. */
const HIDDEN = new Set<SessionEvent['type']>([
  'session',
  'settings',
  'epoch',
  'request',
  'synced',
  'copy_created',
  'copy_updated',
  'checkpoint',
  'write_started',
]);

export function isShown(event: SessionEvent): boolean {
  return !HIDDEN.has(event.type);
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
