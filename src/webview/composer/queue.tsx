import type { VNode } from 'preact';
import type { PanelStatus, QueuedMessage } from '../../harness/protocol/panel-messages';
import { IconButton } from '../controls';
import { post } from '../host';
import { MODE_WORDS } from './draft';

interface Props {
  status: PanelStatus;
  /** Called when the row that had the focus is removed. */
  onLeave: () => void;
}

/** The messages that wait for the end of the turn, and those that wait for the user. */
export function Queue({ status, onLeave }: Props): VNode | null {
  const { queue = [] } = status;
  if (queue.length === 0) return null;

  const row = ({ id, text, mode, chips }: QueuedMessage): VNode => {
    const isOtherMode = mode !== (status.mode ?? 'act');
    const take = (then: 'send' | 'edit' | 'remove') => (): void => {
      post({ type: 'dequeue', id, then });
      onLeave();
    };
    // A message in another mode would join the running turn in the wrong one.
    const mustWait = isOtherMode && status.activity === 'running';
    return (
      <li key={id}>
        <span title={text}>{text}</span>
        {isOtherMode && <small>in {MODE_WORDS[mode][0]}</small>}
        {chips.length > 0 && <small>+{chips.length} attached</small>}
        <IconButton icon="arrow-up" label="Send now" disabled={mustWait} onClick={take('send')} />
        <IconButton icon="edit" label="Edit queued message" disabled={mustWait} onClick={take('edit')} />
        <IconButton icon="close" label="Remove queued message" onClick={take('remove')} />
      </li>
    );
  };
  const group = (label: string, messages: QueuedMessage[]): VNode | false =>
    messages.length > 0 && (
      <>
        <p>{label}</p>
        <ol>{messages.map(row)}</ol>
      </>
    );
  return (
    <section class="queue" aria-label="Queued messages">
      {group(
        'Queued until you send it',
        queue.filter(({ isHeld }) => isHeld),
      )}
      {group(
        'Queued for after this turn',
        queue.filter(({ isHeld }) => !isHeld),
      )}
    </section>
  );
}
