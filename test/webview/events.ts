import type { ReplyBlock } from '../../src/harness/protocol/content';
import type { EventBody, SessionEvent } from '../../src/harness/protocol/events';
import type { Review } from '../../src/harness/protocol/review';

/** The bodies as one branch of a log. */
export function logOf(bodies: EventBody[], firstId = 1): SessionEvent[] {
  return bodies.map((body, index) => ({ ...body, id: firstId + index, parent: firstId + index - 1, at: 0 }));
}

export function said(text: string): EventBody {
  return { type: 'user_message', content: [{ type: 'text', text }] };
}

export function replyOf(...content: ReplyBlock[]): EventBody {
  return { type: 'reply', step: 1, model: 'a/b', content, stop: 'end', durationMs: 1 };
}

export function called(name: string, args: object, id = name): ReplyBlock {
  return { type: 'tool_call', id, name, arguments: JSON.stringify(args) };
}

export function replied(text: string, ...callIds: string[]): EventBody {
  return replyOf({ type: 'text', text }, ...callIds.map((id) => called('bash', { command: 'ls' }, id)));
}

export function resulted(callId: string, text = 'output'): EventBody {
  return { type: 'tool_result', callId, status: 'ok', content: [{ type: 'text', text }], durationMs: 12 };
}

export function rejected(reason?: string): EventBody {
  return { type: 'rejected', proposed: '0'.repeat(64), hunks: 1, changed: { count: 1, paths: ['a.js'] }, reason };
}

/** A review of `count` added files. */
export function reviewOf(count: number, rest: Partial<Review> = {}): Review {
  const files = Array.from({ length: count }, (_, index) => ({
    path: `src/file-${index}.js`,
    status: 'added' as const,
    before: null,
    after: null,
    binary: false,
    linesAdded: 2,
    linesRemoved: 0,
    hunks: [],
  }));
  return { files, conflicts: [], skipped: [], undelivered: [], undoable: [], revisions: [], ...rest };
}
