import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { ACTIONS, type Action } from '../../harness/protocol/actions';
import { isReadOnly } from '../../harness/protocol/modes';
import type { Chip, PanelStatus } from '../../harness/protocol/panel-messages';
import { DEFAULT_ROLE, NO_TEAM } from '../../harness/protocol/sessions';
import { MODES, type Mode } from '../../harness/protocol/settings';
import { Chips } from '../attachments';
import { Button, Icon, IconButton } from '../controls';
import { post } from '../host';
import { MODE_WORDS, type Draft } from './draft';
import { Queue } from './queue';
import { attachTransfer, TextBox } from './text-box';

interface Props {
  draft: Draft;
  status: PanelStatus;
  sessionId: string | null;
  isFirst: boolean;
  /** Increases each time the extension host asks for the composer to be focused. */
  focusRequests: number;
}

export function Composer({ draft, status, sessionId, isFirst, focusRequests }: Props): VNode {
  const input = useRef<HTMLTextAreaElement>(null);
  const [isDropping, setDropping] = useState(false);
  const isRunning = status.activity === 'running';
  const { canSend } = draft;
  const focus = (): void => input.current?.focus();
  const stop = (): void => post({ type: 'stop' });
  const send = (): void => draft.send();
  const mode = status.mode ?? 'act';
  const enqueue = (): void => (isRunning && sessionId !== null ? draft.enqueue(mode) : send());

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
    if (event.type === 'drop' ? attachTransfer(event.dataTransfer, draft.setProblem) : holdsFiles)
      event.preventDefault();
  };

  return (
    <>
      <Queue status={status} onLeave={focus} />
      <div
        class={isDropping ? 'composer dropping' : 'composer'}
        onDragOver={onDrag}
        onDragLeave={onDrag}
        onDrop={onDrag}
      >
        <Choices status={status} />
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
                : status.attempt?.isClearWinner && mode === 'act'
                  ? 'Go on, and drop the others'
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
            {sessionId === null && !isRunning && mode === 'act' && (
              <IconButton
                icon="layers"
                label="Try Several Attempts"
                onClick={() => post({ type: 'action', action: 'choose_attempts' })}
              />
            )}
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

/** A turn keeps its mode to the end, so the picker is locked while one runs. */
function ModePicker({ mode, isRunning }: { mode: Mode; isRunning: boolean }): VNode {
  return (
    <select
      class="mode"
      aria-label="Mode"
      title={MODE_WORDS[mode][1]}
      value={mode}
      disabled={isRunning}
      onChange={(event) => post({ type: 'choose_mode', mode: event.currentTarget.value as Mode })}
    >
      {MODES.map((each) => (
        <option key={each} value={each} title={MODE_WORDS[each][1]}>
          {MODE_WORDS[each][0]}
        </option>
      ))}
    </select>
  );
}

/** Shows who takes the next message, since that changes its tools or its cost. A single, usual agent shows nothing. */
function Choices({ status }: Pick<Props, 'status'>): VNode {
  const { role = DEFAULT_ROLE, team = NO_TEAM, attempts, mode } = status;
  const acts = !isReadOnly({ mode });
  const hasTeam = acts && team !== NO_TEAM;
  const choice = (action: Action, text: string): VNode => (
    <button class="model role" title={ACTIONS[action].label} onClick={() => post({ type: 'action', action })}>
      <span>{text}</span>
      <Icon name="chevron-down" />
    </button>
  );
  return (
    <>
      {acts && attempts && choice('choose_attempts', `${attempts} attempts`)}
      {hasTeam
        ? choice('choose_team', `Team: ${team}`)
        : role !== DEFAULT_ROLE && choice('choose_role', `Role: ${role}`)}
    </>
  );
}
