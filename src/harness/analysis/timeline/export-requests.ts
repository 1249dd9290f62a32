import type { SessionEvent } from '../../protocol/events';
import type { ExportedRequest } from '../../protocol/timeline';

/** A quote after `,{` is not escaped, so it is the edge of a JSON string, and no secret reaches across it. */
const EDGE = /(?<=,\{)(?=")/;
const BEFORE_EDGE = 2;
/** An image may show a secret, and cannot be searched for one. */
const BINARY = /(?<="data":"|;base64,)[A-Za-z0-9+/=]{64,}/g;

/**
 * The log cuts a body at any character, also inside a secret. This cuts each anew between its strings, so that a piece
 * is redacted once however many requests hold it.
 */
export function exportRequests(
  events: readonly SessionEvent[],
  redact: (text: string) => string,
): Record<number, ExportedRequest> {
  const exported: Record<number, ExportedRequest> = {};
  // A request builds on the newest one of some purpose.
  const newest = new Map<string | undefined, { number: number; pieces: string[] }>();
  for (const event of events) {
    if (event.type !== 'request') continue;
    const { number, keepStart, insert, keepEnd, from = number - 1 } = event;
    const base = keepStart + keepEnd === 0 ? [] : [...newest.values()].find((each) => each.number === from)?.pieces;
    if (!base) continue;
    const head = wholePieces(base, keepStart - 1, 0);
    const tail = wholePieces(base, keepEnd - BEFORE_EDGE, -1);
    const between = base.slice(head.count, base.length - tail.count).join('');
    const ending = between.slice(between.length - (keepEnd - tail.length));
    const fresh = (between.slice(0, keepStart - head.length) + insert + ending).split(EDGE);
    const pieces = base.slice(0, head.count).concat(fresh, base.slice(base.length - tail.count));
    newest.set(event.purpose, { number, pieces });
    const cleaned = fresh.map((piece) => redact(piece.replace(BINARY, '[left out]')));
    exported[number] = { from, keepStart: head.count, insert: cleaned, keepEnd: tail.count };
  }
  return exported;
}

/** As many pieces from the first, or from the last, as fit in `room` characters. */
function wholePieces(pieces: string[], room: number, first: 0 | -1): { count: number; length: number } {
  let [count, length] = [0, 0];
  for (; count < pieces.length; count++) {
    const next = pieces.at(first === 0 ? count : -1 - count)?.length ?? 0;
    if (length + next > room) break;
    length += next;
  }
  return { count, length };
}
