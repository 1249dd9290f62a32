import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { StepRow } from '../../trace-messages';
import { Icon } from '../controls';
import { post } from './host';

const MOVES: Record<string, number> = {
  ArrowUp: -1,
  ArrowDown: 1,
  PageUp: -10,
  PageDown: 10,
  Home: -Infinity,
  End: Infinity,
};
const brief = new Intl.NumberFormat('en-US', { notation: 'compact' });

export function Steps({ steps, shown }: { steps: StepRow[]; shown: number }): VNode {
  const list = useRef<HTMLUListElement>(null);
  // Runs ahead of `shown`, so that a key that is held down does not wait for the host.
  const [selected, setSelected] = useState(shown);
  const next = (steps.at(-1)?.step ?? 0) + 1;
  useLayoutEffect(() => setSelected(shown), [shown]);
  useLayoutEffect(() => list.current?.focus(), []);
  useLayoutEffect(() => {
    list.current?.querySelector('[aria-selected=true]')?.scrollIntoView({ block: 'nearest' });
  }, [selected]);

  const select = (step: number): void => {
    setSelected(step);
    post({ type: 'select', step: step === next ? undefined : step });
  };
  const move = (event: KeyboardEvent): void => {
    const by = MOVES[event.key];
    if (by === undefined) return;
    event.preventDefault();
    select(Math.max(1, Math.min(next, selected + by)));
  };

  return (
    <nav class="steps" aria-labelledby="steps">
      <h2 id="steps">Steps</h2>
      <ul
        ref={list}
        role="listbox"
        tabIndex={0}
        aria-labelledby="steps"
        aria-activedescendant={`step-${selected}`}
        onKeyDown={move}
      >
        {[...steps, { step: next, title: 'Next request' }].map(({ step, title, tokens }: StepRow) => (
          <li
            key={step}
            id={`step-${step}`}
            role="option"
            aria-selected={step === selected}
            onClick={() => select(step)}
          >
            <span class="number">{step === next ? <Icon name="arrow-right" /> : step}</span>
            <span class="clipped" title={title}>
              {title}
            </span>
            {tokens !== undefined && (
              <span class="figure" title="Tokens in">
                {brief.format(tokens)}
              </span>
            )}
          </li>
        ))}
      </ul>
    </nav>
  );
}
