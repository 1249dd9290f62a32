import type { VNode } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { Span, SpanKind, TimelineTotals } from '../../../harness/protocol/timeline';
import { pluralize } from '../../../harness/protocol/wording';
import { Details, type TimelineReader } from './details';
import { ContextChart, HarnessScore, Totals } from './overview';
import { Waterfall } from './waterfall';

const FILTERS: Record<SpanKind | 'failed', string> = {
  message: 'Messages',
  model: 'Model',
  tool: 'Tools',
  agent: 'Subagents',
  retry: 'Retries',
  context: 'Context',
  connection: 'Connections',
  check: 'Checks',
  wait: 'Questions',
  review: 'Review',
  harness: 'Harness',
  failed: 'Failed',
};
type Filter = keyof typeof FILTERS;
const SEARCH_DELAY_MS = 150;

interface Props {
  spans: Span[];
  totals: TimelineTotals;
  reader: TimelineReader;
}

/** The timeline, for the tab and the exported page alike. */
export function TimelineView({ spans, totals, reader }: Props): VNode {
  const [query, setQuery] = useState('');
  const [found, setFound] = useState<Set<string>>();
  const [filters, setFilters] = useState<Filter[]>([]);
  const [folded, setFolded] = useState<string[]>([]);
  const [selected, setSelected] = useState<string>();
  const root = useRef<HTMLDivElement>(null);

  useEffect(() => {
    if (query.trim() === '') return setFound(undefined);
    let isCurrent = true;
    const search = async (): Promise<void> => {
      const keys = await reader.search(query);
      if (isCurrent) setFound(new Set(keys));
    };
    const timer = setTimeout(() => void search(), SEARCH_DELAY_MS);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [query, spans.length, spans.at(-1)?.state]);

  const isNarrowed = found !== undefined || filters.length > 0;
  const rows = useMemo(
    () =>
      spans.filter((span) => {
        if (!isNarrowed) return !folded.includes(span.within ?? '');
        return (found?.has(span.key) ?? true) && (filters.length === 0 || filters.some((each) => passes(span, each)));
      }),
    [spans, found, filters, folded],
  );
  const offered = useMemo(
    () =>
      (Object.keys(FILTERS) as Filter[]).filter(
        (filter) => filters.includes(filter) || spans.some((span) => passes(span, filter)),
      ),
    [spans, filters],
  );
  const shown = useMemo(() => spans.find(({ key }) => key === selected), [spans, selected]);
  const clear = (): void => {
    setQuery('');
    setFound(undefined);
    setFilters([]);
  };
  /** Makes a click handler for a button that disappears when pressed. It first moves the focus to `selector`. */
  const leavingTo = (selector: string, action: () => void) => (): void => {
    root.current?.querySelector<HTMLElement>(selector)?.focus();
    action();
  };
  const reveal = (key: string): void => {
    if (!rows.some((row) => row.key === key)) clear();
    setSelected(key);
  };

  return (
    <div class="timeline" ref={root}>
      <div class="overview">
        <Totals totals={totals} />
        <ContextChart spans={spans} selected={shown?.step} onSelect={reveal} />
      </div>
      <HarnessScore score={totals.score} />
      <div class="filters" role="search">
        <input
          type="search"
          placeholder="Search all text"
          aria-label="Search the timeline"
          value={query}
          onInput={({ currentTarget }) => setQuery(currentTarget.value)}
        />
        <div class="chips" role="group" aria-label="Show only">
          {offered.map((filter) => (
            <button
              key={filter}
              class={`chip is-${filter}`}
              aria-pressed={filters.includes(filter)}
              onClick={() => setFilters(toggled(filters, filter))}
            >
              {FILTERS[filter]}
            </button>
          ))}
        </div>
        <span role="status">{isNarrowed && `${rows.length} of ${pluralize(spans.length, 'row')}`}</span>
      </div>
      <div class="panes">
        {rows.length > 0 ? (
          <Waterfall
            rows={rows}
            selected={selected}
            folded={isNarrowed ? undefined : folded}
            onSelect={setSelected}
            onFold={(key) => setFolded(toggled(folded, key))}
            onInspect={reader.inspect}
          />
        ) : (
          <div class="welcome">
            <p>{isNarrowed ? 'Nothing matches.' : 'Nothing has happened in this session yet.'}</p>
            {isNarrowed && (
              <button class="button" onClick={leavingTo('input', clear)}>
                Show All
              </button>
            )}
          </div>
        )}
        {shown && (
          <Details
            key={shown.key}
            span={shown}
            reader={reader}
            onClose={leavingTo('.spans', () => setSelected(undefined))}
          />
        )}
      </div>
    </div>
  );
}

function passes(span: Span, filter: Filter): boolean {
  if (filter === 'failed') return span.state === 'failed';
  return span.kind === filter || (filter === 'agent' && span.within !== undefined);
}

function toggled<Item>(items: Item[], item: Item): Item[] {
  return items.includes(item) ? items.filter((each) => each !== item) : [...items, item];
}
