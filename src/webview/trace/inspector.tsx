import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import {
  estimateText,
  partKindSchema,
  removalText,
  type Inspection,
  type Part,
  type PartAction,
  type PartKind,
  type Removal,
} from '../../harness/protocol/inspection';
import { PART_PREVIEW_LIMIT } from '../../harness/protocol/trace-messages';
import { formatDollars } from '../../harness/protocol/wording';
import { Button, Icon, IconButton } from '../controls';
import { post } from './host';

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

function Removed({ place, removal }: { place: SessionStep; removal: Removal }): VNode {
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

const KIND_NAMES: Record<PartKind, string> = {
  tool: 'Tools',
  system: 'System text',
  summary: 'Summary',
  user: 'Your messages',
  note: 'Notes from Belay',
  reply: 'Replies',
  result: 'Tool results',
};

/** One bar that shows each kind of part's share of the request's tokens. */
function Composition({ parts }: { parts: Part[] }): VNode {
  const total = tokensIn(parts);
  const shares = partKindSchema.options
    .map((kind) => ({ kind, share: (100 * tokensIn(parts.filter((part) => part.kind === kind))) / total }))
    .filter(({ share }) => share > 0);
  return (
    <div class="composition">
      <div class="bar" aria-hidden="true">
        {shares.map(({ kind, share }) => (
          <span key={kind} class={kind} style={{ flexGrow: share }} title={KIND_NAMES[kind]} />
        ))}
      </div>
      <ul aria-label="Share of the tokens">
        {shares.map(({ kind, share }) => (
          <li key={kind} class={kind}>
            {KIND_NAMES[kind]} <span class="quiet">{share < 1 ? '<1' : Math.round(share)}%</span>
          </li>
        ))}
      </ul>
    </div>
  );
}

function tokensIn(parts: Part[]): number {
  return parts.reduce((sum, { tokens }) => sum + tokens, 0);
}

interface SessionStep {
  sessionId: string;
  step: number;
}

type ShownPart = Part & { standIn?: string };

const ICONS: Record<PartKind, string> = {
  tool: 'tools',
  system: 'book',
  summary: 'fold',
  user: 'account',
  note: 'comment',
  reply: 'sparkle',
  result: 'output',
};
const ACTIONS: Record<PartAction, { icon: string; label: string }> = {
  pin: { icon: 'pin', label: 'Pin: keep it word for word' },
  unpin: { icon: 'pinned', label: 'Unpin' },
  drop: { icon: 'trash', label: 'Drop from later requests' },
  edit: { icon: 'edit', label: 'Edit the summary' },
};
const BRING_BACK = { icon: 'discard', label: 'Bring it back, and pin it' };
const STANDINGS = { pinned: 'Pinned', dropped: 'Dropped', masked: 'Masked', compacted: 'Compacted' };
const LINE_CHARACTERS = 200;

interface ListProps {
  title: string;
  place: SessionStep;
  parts: ShownPart[];
  startsClosed?: boolean;
  /** The parts were out of the context by this step already. */
  isRemoved?: boolean;
  children?: ComponentChildren;
}

function PartList({ title, place, parts, startsClosed, isRemoved, children }: ListProps): VNode {
  const [isOpen, setOpen] = useState(!startsClosed);
  const isPriced = parts.some(({ usd }) => usd !== undefined);
  return (
    <section class="parts" aria-label={title} onKeyDown={moveBetweenRows}>
      <div class="row group">
        <button class="line" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          <Icon name={isOpen ? 'chevron-down' : 'chevron-right'} />
          <span class="clipped">{title}</span>
          <Figures
            tokens={tokensIn(parts)}
            usd={isPriced ? parts.reduce((sum, { usd = 0 }) => sum + usd, 0) : undefined}
          />
        </button>
        <div class="actions" />
      </div>
      {isOpen && children}
      {isOpen && parts.map((part) => <PartRow key={part.key} place={place} part={part} isRemoved={isRemoved} />)}
    </section>
  );
}

function PartRow({ place, part, isRemoved }: { place: SessionStep; part: ShownPart; isRemoved?: boolean }): VNode {
  const [view, setView] = useState<'closed' | 'open' | 'editing'>('closed');
  const line = useRef<HTMLButtonElement>(null);
  const { sessionId } = place;
  const { event, text, standing } = part;
  const act = (action: PartAction): void => {
    if (action === 'edit') return setView('editing');
    // The button goes away with the drop, and would take the focus with it.
    if (action === 'drop') line.current?.focus();
    if (event !== undefined) post({ type: 'act', sessionId, action, event });
  };
  const endEdit = (edited?: string): void => {
    if (edited !== undefined && event !== undefined) post({ type: 'edit_summary', sessionId, event, text: edited });
    setView('open');
    line.current?.focus();
  };
  return (
    <div class={`part ${part.kind}`} role="group" aria-label={part.origin}>
      <div class="row">
        <button
          class="line"
          ref={line}
          aria-expanded={view !== 'closed'}
          onClick={() => view !== 'editing' && setView(view === 'closed' ? 'open' : 'closed')}
        >
          <Icon name={ICONS[part.kind]} />
          <span class="origin" title={part.origin}>
            {part.origin}
          </span>
          {event !== undefined && <span class="quiet small">#{event}</span>}
          {standing && (
            <span class={`badge ${standing}`} title="How it stands for the next request">
              {STANDINGS[standing]}
              {standing !== 'pinned' && !part.standsIn && !isRemoved && ' since'}
            </span>
          )}
          <span class="clipped quiet">
            {(part.summary ?? text).slice(0, LINE_CHARACTERS).replace(/<\/?belay>/g, '')}
          </span>
          <Figures tokens={part.tokens} usd={part.usd} />
        </button>
        <div class="actions">
          {part.actions.map((action) => (
            <IconButton
              {...(action === 'pin' && standing ? BRING_BACK : ACTIONS[action])}
              onClick={() => act(action)}
            />
          ))}
        </div>
      </div>
      {view === 'editing' && <SummaryEditor text={part.summary ?? ''} onEnd={endEdit} />}
      {view === 'open' && (
        <div class="part-body">
          <pre tabIndex={0}>{text.slice(0, PART_PREVIEW_LIMIT)}</pre>
          {text.length > PART_PREVIEW_LIMIT && (
            <button class="link" onClick={() => post({ type: 'open_part', ...place, key: part.key })}>
              This is only the start. Open all of it
            </button>
          )}
          {part.editedSince && (
            <>
              <p class="quiet small">You have edited the summary since. It reads:</p>
              <pre tabIndex={0}>{part.summary}</pre>
            </>
          )}
          {part.standIn !== undefined && (
            <>
              <p class="quiet small">In its place, the model reads:</p>
              <pre tabIndex={0}>{part.standIn}</pre>
            </>
          )}
        </div>
      )}
    </div>
  );
}

function Figures({ tokens, usd }: { tokens: number; usd?: number }): VNode {
  return (
    <>
      <span class="figure tokens">
        {figure(tokens)} <span class="unit">tokens</span>
      </span>
      <span class="figure usd">{usd === undefined ? '' : alignedDollars(usd)}</span>
    </>
  );
}

/** Always four decimals, so that a column of them lines up. */
function alignedDollars(usd: number): string {
  return usd > 0 && usd < 0.0001 ? '<$0.0001' : `$${usd.toFixed(4)}`;
}

function figure(count: number): string {
  return count.toLocaleString('en-US');
}

function moveBetweenRows(event: KeyboardEvent): void {
  const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const from = (event.target as Element).closest('.row')?.querySelector<HTMLElement>('.line');
  if (!by || !from) return;
  event.preventDefault();
  const lines = [...document.querySelectorAll<HTMLElement>('.line')];
  lines[lines.indexOf(from) + by]?.focus();
}

/** `onEnd` gets the new text, or nothing when the user cancels. */
function SummaryEditor({ text, onEnd }: { text: string; onEnd: (edited?: string) => void }): VNode {
  const [draft, setDraft] = useState(text);
  const box = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => box.current?.focus(), []);
  const save = (): void => onEnd(draft === text ? undefined : draft);
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.isComposing) return;
    if (event.key === 'Escape') onEnd();
    if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) save();
  };
  return (
    <div class="part-body" onKeyDown={onKeyDown}>
      <textarea ref={box} aria-label="Summary" value={draft} onInput={(event) => setDraft(event.currentTarget.value)} />
      <div class="buttons">
        <Button primary onClick={save}>
          Save
        </Button>
        <Button onClick={() => onEnd()}>Cancel</Button>
        <span class="quiet small">The model reads it from the next request on. The cache starts anew.</span>
      </div>
    </div>
  );
}
