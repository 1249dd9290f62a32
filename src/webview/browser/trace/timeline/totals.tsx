import type { VNode } from 'preact';
import type { TimelineTotals } from '../../../../harness/protocol/timeline';
import { lasting } from '../../../../harness/protocol/wording';

export const brief = new Intl.NumberFormat('en-US', { notation: 'compact', maximumFractionDigits: 1 });

export function Totals({ totals: { steps, time, usage, cost } }: { totals: TimelineTotals }): VNode {
  const shares = [
    { name: 'Model', kind: 'model', time: time.model },
    { name: 'Tools', kind: 'tool', time: time.tools },
    { name: 'Harness', kind: 'harness', time: time.harness },
    { name: 'Waiting', kind: 'wait', time: time.waiting },
  ].filter((share) => share.time > 0);
  const about = usage.estimated ? '≈ ' : '';
  const figures = [
    ['Steps', steps.toLocaleString('en-US')],
    ['Time', lasting(shares.reduce((sum, share) => sum + share.time, 0))],
    ['Tokens in', about + brief.format(usage.inputTokens)],
    ['Tokens out', about + brief.format(usage.outputTokens)],
    ['Cost', cost],
  ];
  return (
    <div class="sums">
      <dl>
        {figures.map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <div class="shares" aria-hidden="true">
        {shares.map((share) => (
          <span key={share.kind} class={`is-${share.kind}`} style={{ flexGrow: share.time }} />
        ))}
      </div>
      <ul class="legend" aria-label="Where the time went">
        {shares.map((share) => (
          <li key={share.kind} class={`is-${share.kind}`}>
            {share.name} {lasting(share.time)}
          </li>
        ))}
      </ul>
    </div>
  );
}
