import { searchSpans, type Span, type Timeline } from '../../harness/protocol/timeline';
import type { TraceMessage, TraceQuestion } from '../../harness/protocol/trace-messages';

/** Remembers which timeline rows the page has, so that an update sends only the rows from the first changed one on. */
export class TimelineFeed {
  private sent?: { sessionId: string; timeline: Timeline };

  update(sessionId: string, timeline: Timeline): TraceMessage {
    const before = this.sent?.sessionId === sessionId ? this.sent.timeline.spans : [];
    const { spans, totals } = timeline;
    const changed = spans.findIndex((span, index) => !isSame(span, before[index]));
    const keep = changed < 0 ? spans.length : changed;
    this.sent = { sessionId, timeline };
    return { type: 'timeline', sessionId, keep, spans: spans.slice(keep), totals };
  }

  answer(question: TraceQuestion): string[] {
    const timeline = this.sent?.timeline;
    if (!timeline) return [];
    if (question.type === 'read') return [timeline.textOf(question.key)];
    return searchSpans(timeline.spans, (key) => timeline.textOf(key), question.query);
  }

  /** Call this when the page has lost its rows, so that the next update sends all of them. */
  reset(): void {
    this.sent = undefined;
  }
}

function isSame(span: Span, other: Span | undefined): boolean {
  return other !== undefined && (Object.keys(span) as (keyof Span)[]).every((field) => span[field] === other[field]);
}
