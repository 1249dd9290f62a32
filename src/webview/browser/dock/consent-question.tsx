import type { VNode } from 'preact';
import { CHOICE_LABELS } from '../../../harness/protocol/questions';
import type { PanelStatus } from '../../messages';
import { Button, Icon } from '../controls';
import { post } from '../host';

/**
 * What the agent waits for. It never takes the focus, so that typing in the composer cannot answer it. The list has no
 * scroll bar of its own: where the window is too short, the buttons are reached only past its last item.
 */
export function Question({
  sessionId,
  open,
}: {
  sessionId: string;
  open: NonNullable<PanelStatus['question']>;
}): VNode {
  return (
    <section class="problem question" role="alert" aria-label="Question" tabIndex={0}>
      <Icon name="shield" />
      <div>
        <p class="message">{open.question}</p>
        <ul>
          {open.items.map(({ grant, text }) => (
            <li key={grant}>{text}</li>
          ))}
        </ul>
        <div class="buttons">
          {open.choices.map((choice, index) => (
            <Button
              key={choice}
              primary={index === 0}
              onClick={() => post({ type: 'answer', sessionId, request: open.id, choice })}
            >
              {CHOICE_LABELS[choice]}
            </Button>
          ))}
        </div>
      </div>
    </section>
  );
}
