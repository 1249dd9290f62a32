import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { costText, usageText } from '../../harness/protocol/cost';
import type { PanelStatus } from '../messages';
import { Button, Icon, IconButton } from './controls';
import { post } from './host';
import { ModePicker } from './mode-picker';
import { RoleButton } from './role-button';

interface Props {
  draft: string;
  status: PanelStatus;
  isFirst: boolean;
  /** Goes up each time the editor wants the caret here. */
  focusRequests: number;
  onChange: (draft: string) => void;
  onSend: () => void;
}

/** Safari sends the key that ends a composition after `compositionend`, and only this code gives it away. */
const IME_KEY_CODE = 229;

export function Composer({ draft, status, isFirst, focusRequests, onChange, onSend }: Props): VNode {
  const input = useRef<HTMLTextAreaElement>(null);
  const isRunning = status.activity === 'running';
  const canSend = draft.trim() !== '';
  const stop = (): void => post({ type: 'stop' });

  useLayoutEffect(() => {
    if (focusRequests > 0) input.current?.focus();
  }, [focusRequests]);

  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.isComposing || event.keyCode === IME_KEY_CODE) return;
    if (event.key === 'Escape' && isRunning) stop();
    if (event.key !== 'Enter' || event.shiftKey) return;
    event.preventDefault();
    if (canSend) onSend();
  };

  return (
    <div class="composer">
      <RoleButton role={status.role} />
      {/* The style sheet lays a hidden copy of the draft under the box, which makes the box grow with it. */}
      <div class="grow" data-draft={draft}>
        <textarea
          ref={input}
          rows={1}
          value={draft}
          aria-label="Message"
          placeholder={isRunning ? 'Steer the agent, or Esc to stop' : isFirst ? 'Describe a task' : 'Send a follow-up'}
          onInput={(event) => onChange(event.currentTarget.value)}
          onKeyDown={onKeyDown}
        />
      </div>
      <div class="composer-bar">
        <ModePicker mode={status.mode ?? 'act'} isRunning={isRunning} />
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
        {status.cost && status.cost.requests > 0 && (
          <span class="cost" title={`This session: ${usageText(status.cost)}`}>
            {status.cost.usd === null ? 'cost unknown' : costText(status.cost)}
          </span>
        )}
        <div class="buttons">
          {isRunning && <Button onClick={stop}>Stop</Button>}
          {(canSend || !isRunning) && <IconButton icon="send" label="Send" disabled={!canSend} onClick={onSend} />}
        </div>
      </div>
    </div>
  );
}
