import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { costText, formatAmount, usageText } from '../../harness/protocol/cost';
import type { PanelStatus } from '../../harness/protocol/panel-messages';
import { isOpen, todoProgress, type TodoItem } from '../../harness/protocol/todo';
import { Button, Icon } from '../controls';
import { act, post } from '../host';

const TASK_ICONS: Record<TodoItem['status'], string> = {
  pending: 'circle-large-outline',
  active: 'arrow-circle-right',
  done: 'pass-filled',
  dropped: 'circle-slash',
};

/** The agent's task list: one line with the current item, which expands to the whole list. */
export function Tasks({ tasks, isRunning }: { tasks: TodoItem[]; isRunning: boolean }): VNode {
  const [isUnfolded, setUnfolded] = useState(false);
  const open = tasks.filter(isOpen);
  const atHand = open.find(({ status }) => status === 'active') ?? open[0];
  return (
    <section class="tasks" aria-label="Tasks">
      <button class="tray-title" aria-expanded={isUnfolded} onClick={() => setUnfolded(!isUnfolded)}>
        <Icon name="checklist" />
        <span>{todoProgress(tasks)}</span>
        {!isRunning && atHand && <span class="left-open">{open.length} left open</span>}
        {isRunning && !isUnfolded && (
          <span class="at-hand" title={atHand?.text}>
            {atHand?.text}
          </span>
        )}
        <Icon name={isUnfolded ? 'chevron-down' : 'chevron-right'} />
      </button>
      {isUnfolded && (
        <ul tabIndex={0}>
          {tasks.map(({ text, status }) => (
            <li class={`task-${status}`}>
              <span role="img" aria-label={status} title={status}>
                <Icon name={TASK_ICONS[status]} />
              </span>
              <span>{text}</span>
            </li>
          ))}
        </ul>
      )}
    </section>
  );
}

/** The ports that listen in the sandbox. If there are several, Open Preview asks which. */
export function Ports({ ports }: { ports: readonly number[] }): VNode {
  const text = `${ports.length > 1 ? 'Ports' : 'Port'} ${ports.join(', ')}`;
  return (
    <section class="tray-line" aria-label="Ports">
      <span class="tray-title" title={text}>
        <Icon name="plug" />
        <span class="clipped">{text}</span>
      </span>
      <Button title="Open the page in your browser. It runs there, outside the sandbox" onClick={act('preview')}>
        Open Preview
      </Button>
    </section>
  );
}

const NEARLY_FULL = 0.8;
const PERIODS = { turn: 'this turn', session: 'this session', day: 'today' };
const LIMIT_NAMES = { turn: 'Turn limit', session: 'Session limit', day: 'Daily limit' };
const compact = new Intl.NumberFormat('en-US', { notation: 'compact' });

/** Context, cost and budget in one line, which opens the inspector. */
export function Meter({ status: { cost, gauges } }: { status: PanelStatus }): VNode | null {
  if (!cost?.requests) return null;
  const { context, budget } = gauges ?? {};
  const details = [
    context &&
      `Context: ${formatAmount(context.used, 'tokens')} of ${context.window?.toLocaleString('en-US') ?? 'an unknown window'}`,
    `This session: ${usageText(cost)}`,
    budget &&
      `Limit: ${formatAmount(budget.used, budget.measure)} of ${formatAmount(budget.limit, budget.measure)} ${PERIODS[budget.scope]}`,
    'Click to inspect the context',
  ];
  return (
    <button class="meter" title={details.filter(Boolean).join('\n')} onClick={() => post({ type: 'inspect' })}>
      {context?.window ? (
        <Gauge label="Context" share={context.used / context.window} />
      ) : (
        context && <span>Context {compact.format(context.used)} tokens</span>
      )}
      <span class="spent">Cost {costText(cost)}</span>
      {budget && <Gauge label={LIMIT_NAMES[budget.scope]} share={budget.used / budget.limit} isMinor />}
    </button>
  );
}

/** A narrow panel leaves out a minor gauge until it is nearly full. */
function Gauge({ label, share, isMinor }: { label: string; share: number; isMinor?: boolean }): VNode {
  return (
    <span class={share >= NEARLY_FULL ? 'nearly-full' : isMinor ? 'minor' : undefined}>
      <progress value={share} aria-hidden="true" />
      {label} {Math.round(share * 100)}%
    </span>
  );
}
