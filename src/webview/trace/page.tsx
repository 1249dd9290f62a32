import type { VNode } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Span, TimelineTotals } from '../../harness/protocol/timeline';
import type { StepRow, Trace, TraceMessage } from '../../harness/protocol/trace-messages';
import { Button, Icon } from '../controls';
import { ask, listen, post } from './host';
import { Inspector } from './inspector';
import type { TimelineReader } from './timeline/details';
import { TimelineView } from './timeline/view';

/**
 * What the page shows. If `trace` is set, the inspector shows. The timeline then stays mounted but hidden, so that it
 * keeps its scroll position and filters.
 */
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

const MOVES: Record<string, number> = {
  ArrowUp: -1,
  ArrowDown: 1,
  PageUp: -10,
  PageDown: 10,
  Home: -Infinity,
  End: Infinity,
};
const brief = new Intl.NumberFormat('en-US', { notation: 'compact' });

function Steps({ steps, shown }: { steps: StepRow[]; shown: number }): VNode {
  const list = useRef<HTMLUListElement>(null);
  // Changes at once, while `shown` waits for the extension host, so that holding an arrow key moves smoothly.
  const [selected, setSelected] = useState(shown);
  const next = (steps.at(-1)?.step ?? 0) + 1;
  useLayoutEffect(() => setSelected(shown), [shown]);
  useLayoutEffect(() => list.current?.focus(), []);
  useLayoutEffect(() => {
    list.current?.querySelector('[aria-selected=true]')?.scrollIntoView({ block: 'nearest' });
  }, [selected]);

  const select = (step: number): void => {
    setSelected(step);
    post({ type: 'select', step: step === next ? undefined : step });
  };
  const move = (event: KeyboardEvent): void => {
    const by = MOVES[event.key];
    if (by === undefined) return;
    event.preventDefault();
    select(Math.max(1, Math.min(next, selected + by)));
  };

  return (
    <nav class="steps" aria-labelledby="steps">
      <h2 id="steps">Steps</h2>
      <ul
        ref={list}
        role="listbox"
        tabIndex={0}
        aria-labelledby="steps"
        aria-activedescendant={`step-${selected}`}
        onKeyDown={move}
      >
        {[...steps, { step: next, title: 'Next request' }].map(({ step, title, tokens }: StepRow) => (
          <li
            key={step}
            id={`step-${step}`}
            role="option"
            aria-selected={step === selected}
            onClick={() => select(step)}
          >
            <span class="number">{step === next ? <Icon name="arrow-right" /> : step}</span>
            <span class="clipped" title={title}>
              {title}
            </span>
            {tokens !== undefined && (
              <span class="figure" title="Tokens in">
                {brief.format(tokens)}
              </span>
            )}
          </li>
        ))}
      </ul>
    </nav>
  );
}
