import type { VNode } from 'preact';
import { Button, Icon } from '../controls';
import { post } from '../host';
import { Markdown } from '../markdown/markdown';
import type { PlanItem } from '../transcript/cards';

export function PlanCard({ plan, isLive }: { plan: PlanItem; isLive: boolean }): VNode {
  const facts = [plan.isEdited && 'edited', plan.state !== 'open' && plan.state].filter(Boolean);
  return (
    <section class="plan" aria-label="Plan">
      <header>
        <Icon name={plan.state === 'approved' ? 'pass' : 'list-ordered'} />
        {['Plan', ...facts].join(', ')}
      </header>
      <Markdown text={plan.text} />
      {plan.state === 'open' && !isLive && (
        <div class="buttons">
          <Button primary onClick={() => post({ type: 'plan', verb: 'approve' })}>
            Approve
          </Button>
          <Button onClick={() => post({ type: 'plan', verb: 'edit' })}>Edit</Button>
        </div>
      )}
    </section>
  );
}
