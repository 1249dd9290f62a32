import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { figuresOf, placeOf, type Score } from '../../../harness/protocol/score';
import type { Span, TimelineTotals } from '../../../harness/protocol/timeline';
import { formatDuration } from '../../../harness/protocol/wording';

export const brief = new Intl.NumberFormat('en-US', { notation: 'compact', maximumFractionDigits: 1 });

export function Totals({ totals: { steps, time, usage, cost } }: { totals: TimelineTotals }): VNode {
  const shares = [
    { name: 'Model', kind: 'model', time: time.model },
    { name: 'Tools', kind: 'tool', time: time.tools },
    { name: 'Harness', kind: 'harness', time: time.harness },
    { name: 'Waiting', kind: 'wait', time: time.waiting },
  ].filter((share) => share.time > 0);
  const about = usage.estimated ? '≈ ' : '';
  const figures = [
    ['Steps', steps.toLocaleString('en-US')],
    ['Time', formatDuration(shares.reduce((sum, share) => sum + share.time, 0))],
    ['Tokens in', about + brief.format(usage.inputTokens)],
    ['Tokens out', about + brief.format(usage.outputTokens)],
    ['Cost', cost],
  ];
  return (
    <div class="sums">
      <dl>
        {figures.map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <div class="shares" aria-hidden="true">
        {shares.map((share) => (
          <span key={share.kind} class={`is-${share.kind}`} style={{ flexGrow: share.time }} />
        ))}
      </div>
      <ul class="legend" aria-label="Where the time went">
        {shares.map((share) => (
          <li key={share.kind} class={`is-${share.kind}`}>
            {share.name} {formatDuration(share.time)}
          </li>
        ))}
      </ul>
    </div>
  );
}

const MOST_BARS = 240;
/** The chart has room for at least this many bars, so that those of a short session stay narrow. */
const LEAST_SLOTS = 24;
const HEIGHT = 100;

interface Bar {
  key: string;
  step: number;
  lastStep: number;
  tokens: number;
  cached: number;
}

interface ChartProps {
  spans: Span[];
  selected: number | undefined;
  onSelect: (key: string) => void;
}

/** The size of each step's request. Where steps share a bar, it shows the largest. */
export function ContextChart({ spans, selected, onSelect }: ChartProps): VNode | null {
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

/** The score's figures, which expand to show how each was computed, and the diagnosis of a failed turn. */
export function HarnessScore({ score }: { score: Score }): VNode {
  const figures = figuresOf(score);
  const { diagnosis } = score;
  return (
    <section class="score" aria-label="Harness score">
      <details>
        <summary>
          {figures.map(({ name, value, detail }) => (
            <span key={name} class="figure" title={detail}>
              {name} <b>{value}</b>{' '}
            </span>
          ))}
        </summary>
        <dl>
          {figures.map(({ name, detail }) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{detail}</dd>
            </div>
          ))}
        </dl>
      </details>
      {diagnosis && (
        <details class="diagnosis">
          <summary>
            <b>Diagnosis: {diagnosis.cause}.</b> {diagnosis.summary}
          </summary>
          <dl>
            {diagnosis.evidence.map((item) => (
              <div key={item.event}>
                <dt>{placeOf(item)}</dt>
                <dd>{item.text}</dd>
              </div>
            ))}
            <div>
              <dt>Next step</dt>
              <dd>{diagnosis.nextStep}</dd>
            </div>
          </dl>
        </details>
      )}
    </section>
  );
}
