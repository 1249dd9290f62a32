import type { VNode } from 'preact';
import { estimateText, removalText, type Inspection, type Removal } from '../../../harness/protocol/inspection';
import { formatDollars } from '../../../harness/protocol/wording';
import { Button, Icon } from '../controls';
import { Composition } from './composition';
import { post } from './host';
import { figure, PartList, type Place } from './parts';

const CACHE_ICONS = { hit: 'pass', partial: 'info', miss: 'info', unknown: 'question' };

export function Inspector({ sessionId, inspection }: { sessionId: string; inspection: Inspection }): VNode {
  const { step, request, unanswered, model, cache, parts, removals } = inspection;
  const place = { sessionId, step };
  return (
    <main class="inspector">
      <header>
        <h1>{request === undefined ? 'Next request' : `Step ${step}`}</h1>
        <span class="clipped quiet">{model}</span>
        {request !== undefined && (
          <div class="buttons">
            <Button
              title="The body, byte for byte as it was sent"
              onClick={() => post({ type: 'open_request', sessionId, request, formatted: false })}
            >
              Open Exact Request
            </Button>
            <Button
              title="The same JSON, indented"
              onClick={() => post({ type: 'open_request', sessionId, request, formatted: true })}
            >
              Open Formatted
            </Button>
          </div>
        )}
        {unanswered !== undefined && (
          <Button
            title="The request that was sent and has no reply, byte for byte"
            onClick={() => post({ type: 'open_request', sessionId, request: unanswered, formatted: false })}
          >
            Open Last Attempt
          </Button>
        )}
      </header>
      <Totals inspection={inspection} />
      <p class="cache" role="status">
        <Icon name={cache ? CACHE_ICONS[cache.outcome] : 'info'} />
        {cache?.text ?? 'The context as it stands, with your pins, drops and edits.'}
      </p>
      <Composition parts={parts} />
      <p class="quiet small">{estimateText(inspection)}</p>
      <PartList title="Tools" place={place} parts={parts.filter(({ kind }) => kind === 'tool')} startsClosed />
      <PartList title="System text" place={place} parts={parts.filter(({ kind }) => kind === 'system')} />
      <PartList
        title="Conversation"
        place={place}
        parts={parts.filter(({ kind }) => kind !== 'tool' && kind !== 'system')}
      />
      {removals.length > 0 && <h2>No longer in the request</h2>}
      {removals.map((removal) => (
        <Removed key={removal.event} place={place} removal={removal} />
      ))}
    </main>
  );
}

function Totals({ inspection: { tokens, counted, usage, usd, request } }: { inspection: Inspection }): VNode {
  const about = counted ? '' : '≈ ';
  const totals = [
    ['Tokens in', about + figure(tokens)],
    counted && usage && ['From cache', figure(usage.cacheReadTokens)],
    counted && usage && usage.cacheWriteTokens > 0 && ['Written to cache', figure(usage.cacheWriteTokens)],
    usage && ['Tokens out', about + figure(usage.outputTokens)],
    request !== undefined && ['Cost', usd === undefined ? 'Unknown' : about + formatDollars(usd)],
  ].filter((total) => Array.isArray(total));
  return (
    <dl class="totals">
      {totals.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

function Removed({ place, removal }: { place: Place; removal: Removal }): VNode {
  return (
    <PartList title={removalText(removal)} place={place} parts={removal.parts} startsClosed isRemoved>
      {removal.summary !== undefined && (
        <div class="part-body">
          <p class="quiet small">This summary stands in for them:</p>
          <pre tabIndex={0}>{removal.summary}</pre>
        </div>
      )}
    </PartList>
  );
}
