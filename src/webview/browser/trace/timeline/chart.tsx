import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Span } from '../../../../harness/protocol/timeline';
import { brief } from './totals';

const MOST_BARS = 240;
/** So that a short session's bars are not slabs. */
const LEAST_SLOTS = 24;
const HEIGHT = 100;

interface Bar {
  key: string;
  step: number;
  lastStep: number;
  tokens: number;
  cached: number;
}

interface Props {
  spans: Span[];
  selected: number | undefined;
  onSelect: (key: string) => void;
}

/** The size of each step's request. Where steps share a bar, it shows the largest. */
export function ContextChart({ spans, selected, onSelect }: Props): VNode | null {
  const bars = useMemo(() => barsOf(spans), [spans]);
  const [pointed, setPointed] = useState<number>();
  if (bars.length === 0) return null;
  const peak = Math.max(1, ...bars.map(({ tokens }) => tokens));
  const slots = Math.max(LEAST_SLOTS, bars.length);
  const width = bars.length > 80 ? 1 : 0.8;
  const outline = (measure: (bar: Bar) => number): string =>
    bars.map((bar, index) => `M${index} ${HEIGHT}v${(-HEIGHT * measure(bar)) / peak}h${width}V${HEIGHT}z`).join('');
  const indexAt = ({ clientX, currentTarget }: MouseEvent): number => {
    const box = (currentTarget as Element).getBoundingClientRect();
    return Math.floor(((clientX - box.left) / box.width) * slots);
  };
  const marked = pointed ?? bars.findIndex(({ lastStep }) => selected !== undefined && lastStep >= selected);
  const bar = bars[marked];
  return (
    <figure class="chart">
      <figcaption>
        <span>Context size</span>
        <span>{bar ? `Step ${bar.step}: ${brief.format(bar.tokens)}` : `Peak ${brief.format(peak)}`} tokens</span>
      </figcaption>
      <svg
        role="img"
        aria-label={`Context size by step: ${bars[0]?.tokens} tokens at first, and ${peak} at most`}
        viewBox={`0 0 ${slots} ${HEIGHT}`}
        preserveAspectRatio="none"
        onMouseMove={(event) => setPointed(indexAt(event))}
        onMouseLeave={() => setPointed(undefined)}
        onClick={(event) => {
          const clicked = bars[indexAt(event)];
          if (clicked) onSelect(clicked.key);
        }}
      >
        <path class="is-fresh" d={outline(({ tokens }) => tokens)} />
        <path class="is-cached" d={outline(({ cached }) => cached)} />
        {bar && <rect x={marked} width={width} height={HEIGHT} />}
      </svg>
      <ul class="legend" aria-hidden="true">
        <li class="is-cached">From cache</li>
        <li class="is-fresh">Not cached</li>
      </ul>
    </figure>
  );
}

function barsOf(spans: Span[]): Bar[] {
  const steps = spans.flatMap(({ key, step, usage }) =>
    step !== undefined && usage ? [{ key, step, tokens: usage.inputTokens, cached: usage.cacheReadTokens }] : [],
  );
  const size = Math.ceil(steps.length / MOST_BARS);
  const bars: Bar[] = [];
  for (let from = 0; from < steps.length; from += size) {
    const group = steps.slice(from, from + size);
    const largest = group.reduce((most, each) => (each.tokens > most.tokens ? each : most));
    bars.push({ ...largest, lastStep: group.at(-1)?.step ?? largest.step });
  }
  return bars;
}
