import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { costText, formatAmount, usageText } from '../../harness/protocol/cost';
import type { PanelStatus } from '../../harness/protocol/panel-messages';
import { isOpen, todoProgress, type TodoItem } from '../../harness/protocol/todo';
import { Button, Icon } from '../controls';
import { post } from '../host';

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
    <section class="changes tasks" aria-label="Tasks">
      <button class="changes-title" aria-expanded={isUnfolded} onClick={() => setUnfolded(!isUnfolded)}>
        <Icon name={isUnfolded ? 'chevron-down' : 'chevron-right'} />
        <span>{todoProgress(tasks)}</span>
        {!isRunning && atHand && <span class="left-open">{open.length} left open</span>}
        {isRunning && !isUnfolded && (
          <span class="at-hand" title={atHand?.text}>
            {atHand?.text}
          </span>
        )}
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

const MAX_PORTS = 3;

/** The ports that listen in the sandbox. The palette's Open Preview offers those that do not fit here. */
export function Ports({ sessionId, ports }: { sessionId: string; ports: readonly number[] }): VNode {
  return (
    <section class="changes" aria-label="Ports">
      {ports.slice(0, MAX_PORTS).map((port) => (
        <header key={port}>
          <span class="changes-title">
            <Icon name="plug" />
            Port {port}
          </span>
          <Button
            title={`Open port ${port} in your browser. The page runs there, outside the sandbox`}
            onClick={() => post({ type: 'preview', sessionId, port })}
          >
            Open Preview
          </Button>
        </header>
      ))}
      {ports.length > MAX_PORTS && <p class="why rest">and {ports.length - MAX_PORTS} more</p>}
    </section>
  );
}

const NEARLY_FULL = 0.8;
const PERIODS = { turn: 'this turn', session: 'this session', day: 'today' };
const compact = new Intl.NumberFormat('en-US', { notation: 'compact' });

/** Context, cost and budget in one line, which opens the inspector. */
export function Meter({ status: { cost, gauges } }: { status: PanelStatus }): VNode | null {
  if (!cost?.requests) return null;
  const { context, budget } = gauges ?? {};
  const amount = (value: number): string =>
    budget?.measure === 'usd' ? formatAmount(value, 'usd') : compact.format(value);
  const details = [
    context &&
      `Context: ${formatAmount(context.used, 'tokens')} of ${context.window?.toLocaleString('en-US') ?? 'an unknown window'}`,
    `This session: ${usageText(cost)}`,
    budget &&
      `Budget: ${formatAmount(budget.used, budget.measure)} of ${formatAmount(budget.limit, budget.measure)} ${PERIODS[budget.scope]}`,
    'Click to inspect the context',
  ];
  return (
    <button class="meter" title={details.filter(Boolean).join('\n')} onClick={() => post({ type: 'inspect' })}>
      {context && (
        <span>
          {context.window && <Bar share={context.used / context.window} />}
          {compact.format(context.used)}
          {context.window && ` / ${compact.format(context.window)}`} <span class="unit">tokens</span>
        </span>
      )}
      <span class="spent">{cost.usd === null ? 'cost unknown' : costText(cost)}</span>
      {budget && (
        <span>
          <Bar share={budget.used / budget.limit} />
          <span class="unit">{amount(budget.used)} of </span>
          {amount(budget.limit)} <span class="unit">{PERIODS[budget.scope]}</span>
        </span>
      )}
    </button>
  );
}

function Bar({ share }: { share: number }): VNode {
  return <progress class={share >= NEARLY_FULL ? 'nearly-full' : undefined} value={share} aria-hidden="true" />;
}
