import type { VNode } from 'preact';
import { useLayoutEffect, useReducer } from 'preact/hooks';
import { Composer } from '../composer/composer';
import { useDraft } from '../composer/draft';
import { Button, Icon } from '../controls';
import { Conversation } from '../conversation/conversation';
import { ProblemCard } from '../conversation/problem-card';
import { initialState, withMessage } from '../conversation/state';
import { Changes, WaitingComments } from '../dock/changes';
import { Checks } from '../dock/checks';
import { AgentQuestion, ConsentQuestion } from '../dock/questions';
import { Meter, Ports, Tasks } from '../dock/status';
import { act, listen, post } from '../host';
import { Welcome } from './welcome';

export function App(): VNode | null {
  const [state, receive] = useReducer(withMessage, initialState);
  const draft = useDraft();
  const [focusRequests, requestFocus] = useReducer((count: number, _: void) => count + 1, 0);

  useLayoutEffect(() => {
    const stop = listen((message) => {
      if (message.type === 'focus') requestFocus();
      else receive(message);
    });
    post({ type: 'ready' });
    return stop;
  }, []);

  const { status, sessionId } = state;
  if (state.hasMoved) return <Moved />;
  if (!status) return null;

  const goOn = state.transcript.items.length > 0 ? (): void => post({ type: 'send' }) : undefined;
  const problem = status.problem && (
    <ProblemCard problem={status.problem} onRetry={draft.canSend ? () => draft.send() : goOn} />
  );
  const isEmpty = state.transcript.items.length === 0 && state.damage.length === 0 && status.activity !== 'running';

  return (
    <>
      {state.forkOf && <ForkSource {...state.forkOf} />}
      {status.attempt && <AttemptHeader label={status.attempt.label} />}
      {isEmpty ? (
        <Welcome status={status} recent={state.recent}>
          {problem}
        </Welcome>
      ) : (
        <Conversation key={sessionId} state={state} status={status}>
          {problem}
        </Conversation>
      )}
      <footer class="dock">
        {sessionId !== null && status.question && (
          <ConsentQuestion key={status.question.id} sessionId={sessionId} open={status.question} />
        )}
        {sessionId !== null && status.agentQuestion && (
          <AgentQuestion
            key={status.agentQuestion.id}
            sessionId={sessionId}
            open={status.agentQuestion}
            draft={draft}
          />
        )}
        <div class="tray">
          {status.tasks?.[0] && <Tasks tasks={status.tasks} isRunning={status.activity === 'running'} />}
          {state.ports.length > 0 && <Ports ports={state.ports} />}
          {state.checks && (
            <Checks
              status={state.checks}
              hasFlagged={Boolean(state.changes?.flagged)}
              isRunning={status.activity === 'running'}
            />
          )}
          {state.comments > 0 && <WaitingComments count={state.comments} />}
          {sessionId !== null && state.changes && <Changes sessionId={sessionId} changes={state.changes} />}
        </div>
        <Composer draft={draft} status={status} isFirst={isEmpty} focusRequests={focusRequests} sessionId={sessionId} />
        <Meter status={status} />
      </footer>
    </>
  );
}

function ForkSource({ id, title }: { id: string; title?: string }): VNode {
  return (
    <header class="fork-source">
      <Icon name="repo-forked" />
      <span>Fork of</span>
      {title === undefined ? (
        'a deleted session'
      ) : (
        <button class="link clipped" title={`Open “${title}”`} onClick={() => post({ type: 'open_session', id })}>
          {title || id}
        </button>
      )}
    </header>
  );
}

function AttemptHeader({ label }: { label: string }): VNode {
  return (
    <header class="fork-source">
      <Icon name="layers" />
      <span class="clipped">{label}</span>
      <button class="link" onClick={act('compare_attempts')}>
        Compare
      </button>
    </header>
  );
}

function Moved(): VNode {
  return (
    <main class="welcome">
      <p>The conversation is open as an editor tab.</p>
      <div class="buttons">
        <Button primary onClick={act('open_in_editor')}>
          Show Tab
        </Button>
        <Button onClick={() => post({ type: 'move_here' })}>Move It Here</Button>
      </div>
    </main>
  );
}
