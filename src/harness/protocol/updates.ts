import type { SessionEvent } from './events';

/** A piece of a reply that is still streaming. The `reply` event, or a `retry`, replaces all pieces before it. */
export type Delta =
  { kind: 'text'; text: string } | { kind: 'reasoning'; text: string } | { kind: 'tool_call'; name: string };

export interface Progress {
  label: string;
  done?: number;
  total?: number;
}

/** What a session tells its front ends. Only events are stored; the rest is for the screen. */
export type SessionUpdate =
  | { type: 'event'; event: SessionEvent }
  | { type: 'delta'; delta: Delta }
  | { type: 'tool_output'; callId: string; text: string }
  | { type: 'progress'; progress: Progress | null }
  /** All ports that now listen in the sandbox. */
  | { type: 'ports'; ports: number[] }
  /** `review()` would now give another answer. */
  | { type: 'review_changed' };
