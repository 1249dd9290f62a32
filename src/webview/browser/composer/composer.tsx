import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { SessionEvent } from '../../../harness/protocol/events';
import type { Chip } from '../../composer-messages';
import type { PanelStatus } from '../../messages';
import { Button, Icon, IconButton } from '../controls';
import { post } from '../host';
import { Chips } from './chips';
import type { Draft } from './draft';
import { ModePicker } from './mode-picker';
import { Queue } from './queue';
import { RoleButton } from './role-button';
import { TextBox } from './text-box';
import { attachTransfer } from './transfer';

interface Props {
  draft: Draft;
  status: PanelStatus;
  sessionId: string | null;
  events: readonly SessionEvent[];
  isFirst: boolean;
  /** Goes up each time the editor wants the caret here. */
  focusRequests: number;
}

export function Composer({ draft, status, sessionId, events, isFirst, focusRequests }: Props): VNode {
  const input = useRef<HTMLTextAreaElement>(null);
  const [isDropping, setDropping] = useState(false);
  const isRunning = status.activity === 'running';
  const canSend = draft.text.trim() !== '';
  const focus = (): void => input.current?.focus();
  const stop = (): void => post({ type: 'stop' });
  const send = (): void => draft.send();
  const mode = status.mode ?? 'act';
  const enqueue = (): void =>
    isRunning && sessionId !== null ? draft.enqueue({ sessionId, mode, after: events.at(-1)?.id ?? 0 }) : send();

  useLayoutEffect(() => {
    if (focusRequests > 0) focus();
  }, [focusRequests]);

  const removeChip = (chip: Chip): void => {
    draft.edit(({ chips }) => ({ chips: chips.filter((each) => each !== chip) }));
    focus();
  };
  const onDrag = (event: DragEvent): void => {
    const holdsFiles = event.dataTransfer?.types.some((type) => type === 'Files' || type.endsWith('uri-list')) === true;
    setDropping(holdsFiles && event.type === 'dragover');
    if (event.type === 'drop' ? attachTransfer(event.dataTransfer, draft.complain) : holdsFiles) event.preventDefault();
  };

  return (
    <>
      <Queue draft={draft} sessionId={sessionId} events={events} status={status} onLeave={focus} />
      <div
        class={isDropping ? 'composer dropping' : 'composer'}
        onDragOver={onDrag}
        onDragLeave={onDrag}
        onDrop={onDrag}
      >
        <RoleButton role={status.role} />
        {draft.problem && (
          <p class="composer-problem" role="alert">
            <Icon name="warning" />
            {draft.problem}
          </p>
        )}
        <Chips chips={draft.chips} onRemove={removeChip} />
        <TextBox
          input={input}
          draft={draft}
          placeholder={
            isRunning
              ? 'Steer the agent, or Esc to stop'
              : isFirst
                ? 'Describe a task, or type @ or /'
                : 'Send a follow-up'
          }
          onEnter={(isForLater) => canSend && (isForLater ? enqueue() : send())}
          onEscape={() => isRunning && stop()}
        />
        <div class="composer-bar">
          <ModePicker mode={mode} isRunning={isRunning} />
          <button
            class="model"
            title={`Choose Model (${status.model})`}
            onClick={() => post({ type: 'action', action: 'choose_model' })}
          >
            <span>{status.model.slice(status.model.indexOf('/') + 1)}</span>
            <Icon name="chevron-down" />
          </button>
          {status.folder && (
            <span class="root" title={`This session works in ${status.folder}`}>
              <Icon name="root-folder" />
              <span>{status.folder}</span>
            </span>
          )}
          <div class="buttons">
            {isRunning && <Button onClick={stop}>Stop</Button>}
            {isRunning && canSend && (
              <IconButton icon="list-ordered" label="Queue for after this turn (Alt+Enter)" onClick={enqueue} />
            )}
            {(canSend || !isRunning) && <IconButton icon="send" label="Send" disabled={!canSend} onClick={send} />}
          </div>
        </div>
      </div>
    </>
  );
}
