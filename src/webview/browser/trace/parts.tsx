import type { ComponentChildren, VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { Part, PartAction, PartKind } from '../../../harness/protocol/inspection';
import { PART_PREVIEW_LIMIT } from '../../trace-messages';
import { Icon, IconButton } from '../controls';
import { tokensIn } from './composition';
import { post } from './host';
import { SummaryEditor } from './summary-editor';

export interface Place {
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
  place: Place;
  parts: ShownPart[];
  startsClosed?: boolean;
  /** The parts were out of the context by this step already. */
  isRemoved?: boolean;
  children?: ComponentChildren;
}

export function PartList({ title, place, parts, startsClosed, isRemoved, children }: ListProps): VNode {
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

function PartRow({ place, part, isRemoved }: { place: Place; part: ShownPart; isRemoved?: boolean }): VNode {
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
      <span class="figure usd">{usd === undefined ? '' : share(usd)}</span>
    </>
  );
}

/** Always four decimals, so that a column of them lines up. */
function share(usd: number): string {
  return usd > 0 && usd < 0.0001 ? '<$0.0001' : `$${usd.toFixed(4)}`;
}

export function figure(count: number): string {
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
