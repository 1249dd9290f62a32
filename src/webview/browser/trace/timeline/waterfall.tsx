import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Span } from '../../../../harness/protocol/timeline';
import { lasting } from '../../../../harness/protocol/wording';
import { ROW_HEIGHT, SpanRow } from './row';

/** Rows that are drawn beyond each edge. */
const SPARE = 8;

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
  const offset = Math.max(0, first - SPARE);
  const drawn = rows.slice(offset, first + page + SPARE);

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
          <span>{lasting(axis.from)}</span>
          <span>{lasting(axis.to)}</span>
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
