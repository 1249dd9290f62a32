import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { IconButton } from '../controls';
import { listen } from '../host';
import type { Draft } from './draft';

interface Props {
  draft: Draft;
  sessionId: string | null;
  isRunning: boolean;
  /** The row that had the focus is gone. */
  onLeave: () => void;
}

/** The messages that wait for the end of the turn. Only a turn that ends as done sends the next. */
export function Queue({ draft, sessionId, isRunning, onLeave }: Props): VNode | null {
  const waiting = draft.queue.filter((each) => each.sessionId === sessionId);
  const endedWell = useRef(false);

  useLayoutEffect(
    () =>
      listen((message) => {
        if (message.type === 'session') endedWell.current = false;
        for (const update of message.type === 'updates' ? message.updates : [])
          if (update.type === 'event' && update.event.type === 'turn_ended')
            endedWell.current = update.event.outcome === 'done';
      }),
    [],
  );
  useLayoutEffect(() => {
    if (isRunning || !endedWell.current) return;
    endedWell.current = false;
    if (waiting[0]) draft.dequeue(waiting[0], 'send');
  });

  if (waiting.length === 0) return null;
  return (
    <section class="queue" aria-label="Queued messages">
      <p>{isRunning ? 'Queued for after this turn' : 'Queued, and waiting for you'}</p>
      <ol>
        {waiting.map((queued, index) => {
          const take = (then: 'send' | 'edit' | 'remove') => (): void => {
            draft.dequeue(queued, then);
            onLeave();
          };
          return (
            <li key={index}>
              <span title={queued.text}>{queued.text}</span>
              {queued.chips.length > 0 && <small>+{queued.chips.length} attached</small>}
              <IconButton icon="arrow-up" label="Send now" onClick={take('send')} />
              <IconButton icon="edit" label="Edit queued message" onClick={take('edit')} />
              <IconButton icon="close" label="Remove queued message" onClick={take('remove')} />
            </li>
          );
        })}
      </ol>
    </section>
  );
}
