import type { VNode } from 'preact';
import { costText, measured, usageText } from '../../../harness/protocol/cost';
import type { PanelStatus } from '../../messages';
import { post } from '../host';

const NEARLY_FULL = 0.8;
const PERIODS = { turn: 'this turn', session: 'this session', day: 'today' };
const compact = new Intl.NumberFormat('en-US', { notation: 'compact' });

/** Context, cost and budget in one line, which opens the inspector. */
export function Meter({ status: { cost, gauges } }: { status: PanelStatus }): VNode | null {
  if (!cost?.requests) return null;
  const { context, budget } = gauges ?? {};
  const amount = (value: number): string =>
    budget?.measure === 'usd' ? measured(value, 'usd') : compact.format(value);
  const details = [
    context &&
      `Context: ${measured(context.used, 'tokens')} of ${context.window?.toLocaleString('en-US') ?? 'an unknown window'}`,
    `This session: ${usageText(cost)}`,
    budget &&
      `Budget: ${measured(budget.used, budget.measure)} of ${measured(budget.limit, budget.measure)} ${PERIODS[budget.scope]}`,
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
