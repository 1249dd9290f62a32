import { Problem } from '../../base/problem';
import type { Purpose } from '../protocol/cost';
import type { EventOf } from '../protocol/events';
import type { EventLog, Fold } from './event-log';

/** The last body that each log recorded for each purpose, which saves rebuilding it for every step. */
const newest = new WeakMap<EventLog, Map<Purpose | undefined, { number: number; body: string }>>();

const numbersFold: Fold<{ count: number; lastOf: Map<Purpose | undefined, number> }> = {
  initial: () => ({ count: 0, lastOf: new Map() }),
  apply(numbers, event) {
    if (event.type !== 'request') return;
    numbers.count = event.number;
    numbers.lastOf.set(event.purpose, event.number);
  },
};

/** Logs only how a request body differs from the last one with the same purpose, which keeps the log small. */
export function recordRequest(log: EventLog, body: string, purpose?: Purpose): void {
  const { count, lastOf } = log.fold(numbersFold);
  const base = lastOf.get(purpose) ?? count;
  const bodies = newest.get(log) ?? new Map<Purpose | undefined, { number: number; body: string }>();
  const known = bodies.get(purpose);
  const previous = known?.number === base ? known.body : (rebuild(log, base) ?? '');
  const shorter = Math.min(previous.length, body.length);
  const keepStart = matchingLength(shorter, (from, to) => previous.slice(from, to) === body.slice(from, to));
  const keepEnd = matchingLength(
    shorter - keepStart,
    (from, to) =>
      previous.slice(previous.length - to, previous.length - from) === body.slice(body.length - to, body.length - from),
  );
  // The JSON round trip copies the string. A plain slice would keep the whole body in memory as long as the event.
  const insert = JSON.parse(JSON.stringify(body.slice(keepStart, body.length - keepEnd))) as string;
  log.append({
    type: 'request',
    number: count + 1,
    ...(purpose && { purpose }),
    ...(base !== count && { from: base }),
    keepStart,
    insert,
    keepEnd,
  });
  newest.set(log, bodies.set(purpose, { number: count + 1, body }));
}

export function requestBody(log: EventLog, number: number): string {
  const { count } = log.fold(numbersFold);
  if (!Number.isInteger(number) || number < 1 || number > count) {
    const nextStep = count === 0 ? 'Send a message first.' : `Choose a number from 1 to ${count}.`;
    throw new Problem('usage', `This session has no request ${number}.`, nextStep);
  }
  const body = rebuild(log, number);
  if (body !== undefined) return body;
  throw new Problem(
    'store_failed',
    `Request ${number} builds on a line of the log that is damaged.`,
    'The messages themselves are still in the trace.',
  );
}

/** Rebuilds a request's body from the log. Returns `undefined` if a request that it builds on is missing or damaged. */
function rebuild(log: EventLog, number: number): string | undefined {
  const chain: EventOf<'request'>[] = [];
  let wanted = number;
  for (const event of log.all.toReversed()) {
    if (event.type !== 'request' || event.number !== wanted) continue;
    chain.push(event);
    if (event.keepStart + event.keepEnd === 0) return fits(chain) ? chain.reduceRight(splice, []).join('') : undefined;
    wanted = event.from ?? wanted - 1;
  }
  return undefined;
}

/**
 * Whether each request in the chain, newest first, keeps no more text than the request before it had. A damaged chain
 * could otherwise double the body at each step.
 */
function fits(chain: EventOf<'request'>[]): boolean {
  return chain.every(({ keepStart, keepEnd }, index) => {
    const base = chain[index + 1];
    return !base || keepStart + keepEnd <= base.keepStart + base.insert.length + base.keepEnd;
  });
}

/** Applies one request's difference to the previous body. Bodies stay in pieces, to avoid copying them at each step. */
function splice(pieces: string[], { keepStart, insert, keepEnd }: EventOf<'request'>): string[] {
  const start: string[] = [];
  for (let index = 0, left = keepStart; left > 0 && index < pieces.length; index++) {
    const piece = (pieces[index] ?? '').slice(0, left);
    start.push(piece);
    left -= piece.length;
  }
  let end = '';
  for (let index = pieces.length - 1; end.length < keepEnd && index >= 0; index--) {
    end = (pieces[index] ?? '').slice(end.length - keepEnd) + end;
  }
  return [...start, insert, end];
}

/** The greatest length up to `limit` that matches, found by comparing ever smaller blocks. */
function matchingLength(limit: number, matches: (from: number, to: number) => boolean): number {
  let length = 0;
  for (let block = 1 << 16; block >= 1; block >>= 1) {
    while (length + block <= limit && matches(length, length + block)) length += block;
  }
  return length;
}
