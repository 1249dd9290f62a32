import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { cachedShare, type Span } from '../../../harness/protocol/timeline';
import { formatDuration } from '../../../harness/protocol/wording';
import { Icon } from '../../controls';
import { factsOf } from './details';
import { brief } from './overview';

/** How many extra rows are drawn above and below the visible ones. */
const OVERSCAN_ROWS = 8;

interface Props {
  rows: Span[];
  selected: string | undefined;
  /** The subagents whose rows are hidden. Absent while a filter chooses the rows. */
  folded: string[] | undefined;
  onSelect: (key: string | undefined) => void;
  onFold: (key: string) => void;
  onInspect: ((step: number) => void) | undefined;
}

/** Draws only the rows in view, and fits the time axis to them, so that a bar can be read in a session of any length. */
export function Waterfall({ rows, selected, folded, onSelect, onFold, onInspect }: Props): VNode {
  const list = useRef<HTMLDivElement>(null);
  const [{ top, height }, setView] = useState({ top: 0, height: 0 });
  const isAtEnd = useRef(rows.some(({ state }) => state === 'running'));
  const index = selected === undefined ? -1 : rows.findIndex(({ key }) => key === selected);

  const measure = (): void => {
    const box = list.current;
    if (!box?.clientHeight) return;
    isAtEnd.current = box.scrollHeight - box.scrollTop - box.clientHeight < ROW_HEIGHT;
    setView({ top: box.scrollTop, height: box.clientHeight });
  };
  useLayoutEffect(() => {
    const observer = new ResizeObserver(measure);
    if (list.current) observer.observe(list.current);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    if (list.current && isAtEnd.current && folded && selected === undefined)
      list.current.scrollTop = list.current.scrollHeight;
    measure();
  }, [rows.length]);
  useLayoutEffect(() => {
    const box = list.current;
    if (!box || index < 0) return;
    box.scrollTop = Math.min(index * ROW_HEIGHT, Math.max(box.scrollTop, (index + 1) * ROW_HEIGHT - box.clientHeight));
    measure();
  }, [selected, index < 0, folded === undefined]);

  const page = Math.max(1, Math.ceil(height / ROW_HEIGHT));
  const first = Math.max(0, Math.min(Math.floor(top / ROW_HEIGHT), rows.length - page));
  const inView = rows.slice(first, first + page + 1);
  const from = Math.min(...inView.map(({ start, lead }) => start - lead));
  const axis = { from, to: Math.max(from + 1, ...inView.map(({ end }) => end)) };
  const offset = Math.max(0, first - OVERSCAN_ROWS);
  const drawn = rows.slice(offset, first + page + OVERSCAN_ROWS);

  const press = (event: KeyboardEvent): void => {
    const row = rows[index];
    const by = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity }[event.key];
    if (by !== undefined) {
      const wanted = index < 0 && Number.isFinite(by) ? first : index + by;
      onSelect(rows[Math.max(0, Math.min(rows.length - 1, wanted))]?.key);
    } else if (event.key === 'Escape') onSelect(undefined);
    else if (event.key === 'Enter' && row?.step !== undefined) onInspect?.(row.step);
    else if (event.key === 'ArrowLeft' && row?.within) onSelect(row.within);
    else if (row?.kind === 'agent' && event.key === (folded?.includes(row.key) ? 'ArrowRight' : 'ArrowLeft'))
      onFold(row.key);
    else return;
    event.preventDefault();
  };

  return (
    <div class="waterfall">
      <div class="span heading" aria-hidden="true">
        <span class="what" />
        <span class="track">
          <span>{formatDuration(axis.from)}</span>
          <span>{formatDuration(axis.to)}</span>
        </span>
        <span class="amount">Time</span>
        <span class="amount medium">In</span>
        <span class="amount wide">Cached</span>
        <span class="amount wide">Out</span>
        <span class="amount medium">Cost</span>
        <span class="go" />
      </div>
      <div
        class="spans"
        ref={list}
        role="tree"
        tabIndex={0}
        aria-label="Timeline"
        aria-activedescendant={index >= offset && index < offset + drawn.length ? `span-${selected}` : undefined}
        onScroll={measure}
        onKeyDown={press}
      >
        <div style={{ height: `${rows.length * ROW_HEIGHT}px`, paddingTop: `${offset * ROW_HEIGHT}px` }}>
          {drawn.map((span) => (
            <SpanRow
              key={span.key}
              span={span}
              axis={axis}
              isSelected={span.key === selected}
              isOpen={span.kind === 'agent' && folded ? !folded.includes(span.key) : undefined}
              onSelect={onSelect}
              onFold={onFold}
              onInspect={onInspect}
            />
          ))}
        </div>
      </div>
    </div>
  );
}

/** In pixels. It must equal the height of `.span` in timeline.css. */
const ROW_HEIGHT = 24;

interface SpanRowProps {
  span: Span;
  axis: { from: number; to: number };
  isSelected: boolean;
  /** Undefined for a row that cannot be folded. */
  isOpen: boolean | undefined;
  onSelect: (key: string) => void;
  onFold: (key: string) => void;
  onInspect: ((step: number) => void) | undefined;
}

function SpanRow({ span, axis, isSelected, isOpen, onSelect, onFold, onInspect }: SpanRowProps): VNode {
  const { key, kind, title, start, end, lead, usage, usd, state, step } = span;
  const percent = (time: number): string => `${(100 * time) / (axis.to - axis.from)}%`;
  const placed = (from: number, length: number): Record<string, string> => ({
    left: percent(from - axis.from),
    width: percent(length),
  });
  return (
    <div
      id={`span-${key}`}
      class={`span is-${kind}`}
      role="treeitem"
      aria-description={factsOf(span)
        .map((fact) => fact.join(' '))
        .join(', ')}
      aria-level={span.depth + 1}
      aria-selected={isSelected}
      aria-expanded={isOpen}
      onClick={() => onSelect(key)}
    >
      <span class="what" style={{ paddingLeft: `${span.depth * 14}px` }}>
        {isOpen === undefined ? <span class="dot" /> : <span class="twisty" onClick={() => onFold(key)} />}
        <span class="name" title={title}>
          {title}
        </span>
        {state && <span class={`state is-${state}`}>{state}</span>}
      </span>
      <span class="track">
        {lead > 0 && (
          <span class="lead" style={placed(start - lead, lead)} title={`Harness: ${formatDuration(lead)}`} />
        )}
        <span class={state === 'failed' ? 'took is-failed' : 'took'} style={placed(start, end - start)} />
      </span>
      <span class="amount">{end > start && formatDuration(end - start)}</span>
      <span class="amount medium">{usage && brief.format(usage.inputTokens)}</span>
      <span class="amount wide">{cachedShare(usage)}</span>
      <span class="amount wide">{usage && brief.format(usage.outputTokens)}</span>
      <span class="amount medium">
        {usd !== undefined && (usd > 0 && usd < 0.0001 ? '<$0.0001' : `$${usd.toFixed(4)}`)}
      </span>
      <span class="go">
        {onInspect && kind === 'model' && step !== undefined && (
          <button
            class="icon-button"
            tabIndex={-1}
            title="Inspect the context (Enter)"
            aria-label={`Inspect the context of step ${step}`}
            onClick={() => onInspect(step)}
          >
            <Icon name="inspect" />
          </button>
        )}
      </span>
    </div>
  );
}
