import type { VNode } from 'preact';
import { cachedShare, type Span } from '../../../../harness/protocol/timeline';
import { lasting } from '../../../../harness/protocol/wording';
import { Icon } from '../../controls';
import { factsOf } from './details';
import { brief } from './totals';

/** As `.span` has it in timeline.css. */
export const ROW_HEIGHT = 24;

interface Props {
  span: Span;
  axis: { from: number; to: number };
  isSelected: boolean;
  /** Of a row that can be folded. */
  isOpen: boolean | undefined;
  onSelect: (key: string) => void;
  onFold: (key: string) => void;
  onInspect: ((step: number) => void) | undefined;
}

export function SpanRow({ span, axis, isSelected, isOpen, onSelect, onFold, onInspect }: Props): VNode {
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
        {lead > 0 && <span class="lead" style={placed(start - lead, lead)} title={`Harness: ${lasting(lead)}`} />}
        <span class={state === 'failed' ? 'took is-failed' : 'took'} style={placed(start, end - start)} />
      </span>
      <span class="amount">{end > start && lasting(end - start)}</span>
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
