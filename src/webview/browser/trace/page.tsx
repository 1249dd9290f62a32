import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { Span, TimelineTotals } from '../../../harness/protocol/timeline';
import type { Trace, TraceMessage } from '../../trace-messages';
import { Button } from '../controls';
import { ask, listen, post } from './host';
import { Inspector } from './inspector';
import { Steps } from './steps';
import type { TimelineReader } from './timeline/reader';
import { TimelineView } from './timeline/view';

/** With a `trace` the inspector shows. The timeline stays mounted behind it, and so keeps its place and its filters. */
interface Shown {
  sessionId?: string;
  timeline?: { spans: Span[]; totals: TimelineTotals };
  trace?: Trace;
  text?: string;
}

const reader: TimelineReader = {
  search: (query) => ask({ type: 'search', query }),
  text: async (key) => (await ask({ type: 'read', key })).join(''),
  inspect: (step) => post({ type: 'select', step }),
};

export function TracePage(): VNode {
  const [{ sessionId, timeline, trace, text }, setShown] = useState<Shown>({});
  useEffect(() => {
    const stop = listen((message) => setShown((shown) => withMessage(shown, message)));
    post({ type: 'ready' });
    return stop;
  }, []);
  const showsTimeline = timeline !== undefined && !trace;
  useEffect(() => {
    if (showsTimeline && document.hasFocus())
      document.querySelector<HTMLElement>('.spans')?.focus({ preventScroll: true });
  }, [showsTimeline]);

  if (sessionId === undefined) {
    return (
      <main class="welcome">
        <h1>Trace</h1>
        <p role="status">{text ?? 'Reading the session…'}</p>
      </main>
    );
  }
  return (
    <>
      <nav class="views" aria-label="Views">
        <button aria-current={!trace} onClick={() => post({ type: 'show', view: 'timeline' })}>
          Timeline
        </button>
        <button aria-current={!!trace} onClick={() => post({ type: 'show', view: 'context' })}>
          Context
        </button>
        <Button
          title="Save as one HTML file, with secrets redacted"
          onClick={() => post({ type: 'export', sessionId })}
        >
          Export…
        </Button>
      </nav>
      {timeline && (
        <main class="timeline-view" key={`timeline ${sessionId}`} aria-label="Timeline" hidden={!!trace}>
          <TimelineView {...timeline} reader={reader} />
        </main>
      )}
      {trace && (
        <div class="trace" key={sessionId}>
          <Steps steps={trace.steps} shown={trace.inspection.step} />
          <Inspector sessionId={sessionId} inspection={trace.inspection} />
        </div>
      )}
    </>
  );
}

function withMessage(shown: Shown, message: TraceMessage): Shown {
  switch (message.type) {
    case 'answer':
      return shown;
    case 'empty':
      return { text: message.text };
    case 'trace': {
      const { trace } = message;
      return {
        sessionId: trace.sessionId,
        trace,
        timeline: shown.sessionId === trace.sessionId ? shown.timeline : undefined,
      };
    }
    case 'timeline': {
      const { sessionId, keep, spans, totals } = message;
      return { sessionId, timeline: { spans: (shown.timeline?.spans.slice(0, keep) ?? []).concat(spans), totals } };
    }
  }
}
