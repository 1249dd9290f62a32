import type { VNode } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';
import type { Span } from '../../../harness/protocol/timeline';
import { formatDollars, formatDuration } from '../../../harness/protocol/wording';
import { Button } from '../../controls';

export function Details({ span, reader, onClose }: { span: Span; reader: TimelineReader; onClose: () => void }): VNode {
  const { key, title, state, step, at } = span;
  const { inspect, request } = reader;
  const [text, setText] = useState('');
  const [showsRequest, setShowsRequest] = useState(false);
  useEffect(() => void reader.text(key).then(setText), [key, state]);
  const body = useMemo(() => (showsRequest ? request?.(span) : undefined), [showsRequest]);
  return (
    <section class="details" aria-label="Details">
      <h2>{title}</h2>
      <dl>
        {[['Began', new Date(at).toLocaleString()], ...factsOf(span)].map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <div class="buttons">
        {inspect && step !== undefined && <Button onClick={() => inspect(step)}>Inspect Step {step}</Button>}
        {request && span.request !== undefined && (
          <Button onClick={() => setShowsRequest(!showsRequest)}>{showsRequest ? 'Show Reply' : 'Show Request'}</Button>
        )}
        <Button onClick={onClose}>Close</Button>
      </div>
      {(body ?? text) && <pre tabIndex={0}>{body ?? text}</pre>}
    </section>
  );
}

export function factsOf({ state, start, end, lead, usage, usd }: Span): string[][] {
  const tokens = (count: number): string => `${usage?.estimated ? '≈ ' : ''}${count.toLocaleString('en-US')}`;
  return [
    state && ['State', state],
    end > start && ['Took', formatDuration(end - start)],
    lead > 0 && ['Harness before', formatDuration(lead)],
    usage && ['Tokens in', tokens(usage.inputTokens)],
    usage && !usage.estimated && ['From cache', tokens(usage.cacheReadTokens)],
    usage && usage.cacheWriteTokens > 0 && ['Written to cache', tokens(usage.cacheWriteTokens)],
    usage && ['Tokens out', tokens(usage.outputTokens)],
    usd !== undefined && ['Cost', formatDollars(usd)],
  ].filter((fact) => Array.isArray(fact));
}

/** Supplies the text that spans do not hold, from the extension host or from an exported page's own data. */
export interface TimelineReader {
  search: (query: string) => Promise<string[]>;
  text: (key: string) => Promise<string>;
  /** In the tab: opens the context inspector. */
  inspect?: (step: number) => void;
  /** In an export: the body of the row's request. */
  request?: (span: Span) => string;
}
