import type { ComponentChildren, VNode } from 'preact';
import { withoutTerminalHints } from '../../harness/protocol/actions';
import type { PanelStatus, RecentSession, SandboxStep, Setup } from '../../harness/protocol/panel-messages';
import { Button, Icon } from '../controls';
import { withCode } from '../conversation/problem-card';
import { act, post } from '../host';
import { RecentSessions } from './recent-sessions';

interface Props {
  status: PanelStatus;
  recent: readonly RecentSession[];
  /** The card of a problem that the user must fix first, if any. */
  children: ComponentChildren;
}

/** The panel before the first message. */
export function Welcome({ status, recent, children }: Props): VNode {
  const { setup, problem, model } = status;
  const isInSteps = setup?.sandbox !== undefined && problem?.code === 'no_key';
  return (
    <main class="welcome">
      <svg class="logo" viewBox="0 0 24 24" aria-hidden="true">
        <path d="M7.2 9.2V7.5a5 5 0 0 1 5-5h.6a5.2 5.2 0 0 1 5.2 5.6l-.8 9.5a4.2 4.2 0 0 1-8.3.5l-.4-1.9" />
        <path d="m8.5 16.2 2.3-6.7" />
      </svg>
      <h1>Give Belay a task</h1>
      <p>It works in a container, on a copy of your project. Your files change only when you accept.</p>
      {!isInSteps && children}
      {setup?.sandbox ? (
        <SetupSteps setup={setup} sandbox={setup.sandbox} model={model}>
          {isInSteps && children}
        </SetupSteps>
      ) : (
        <FoundModels sources={setup?.sources ?? []} />
      )}
      <RecentSessions sessions={recent} />
    </main>
  );
}

const FIRST_TASK = 'Find one small bug in this project, fix it, and say how you checked the fix.';

/** The three steps to a first accepted change. `children` is the card that asks for an API key, if one is missing. */
function SetupSteps(props: { setup: Setup; sandbox: SandboxStep; model: string; children: ComponentChildren }): VNode {
  const { setup, sandbox, model, children } = props;
  const hasSandbox = sandbox.state === 'found' || sandbox.state === 'ready';
  return (
    <ol class="setup" aria-label="First steps">
      <Step number={1} title="Connect a model" isDone={setup.hasModel}>
        {setup.hasModel && <p>{model}</p>}
        <FoundModels sources={setup.sources} />
        {children}
      </Step>
      <Step number={2} title="Check the sandbox" isDone={hasSandbox}>
        <Sandbox step={sandbox} />
      </Step>
      <Step number={3} title="Give a task, accept a change" isDone={false}>
        <p>Write a task below. You then review each change, and accept or reject it.</p>
        {setup.hasModel && hasSandbox && (
          <button class="link" title={FIRST_TASK} onClick={() => post({ type: 'send', text: FIRST_TASK })}>
            Try it: find and fix one small bug
          </button>
        )}
      </Step>
    </ol>
  );
}

function FoundModels({ sources }: Pick<Setup, 'sources'>): VNode | null {
  if (sources.length === 0) return null;
  return (
    <div class="found" role="group" aria-label="Models that need no key">
      {sources.map(({ provider, label, count, only }) => (
        <button key={provider} onClick={() => post({ type: 'use_found', provider })}>
          <Icon name={provider === 'vscode' ? 'extensions' : 'server'} />
          <span>
            <strong>{only === undefined ? `Use one of ${count} models` : `Use ${only}`}</strong>
            <small>In {label}, no key needed</small>
          </span>
          <Icon name="chevron-right" />
        </button>
      ))}
    </div>
  );
}

function Step(props: { number: number; title: string; isDone: boolean; children: ComponentChildren }): VNode {
  const { number, title, isDone, children } = props;
  return (
    <li class={isDone ? 'ticked' : undefined}>
      <span class="setup-mark" role="img" aria-label={isDone ? 'Completed' : 'To do'}>
        {isDone ? <Icon name="check" /> : number}
      </span>
      <div>
        <h2>{title}</h2>
        {children}
      </div>
    </li>
  );
}

function Sandbox({ step: { state, text, nextStep, done, total } }: { step: SandboxStep }): VNode {
  return (
    <>
      <p aria-live="polite">
        {text} {nextStep && withCode(withoutTerminalHints(nextStep))}
      </p>
      {state === 'preparing' && <progress aria-label={text} {...(total ? { value: done ?? 0, max: total } : {})} />}
      {state === 'found' && (
        <button class="link" onClick={act('prepare_sandbox')}>
          Prepare it now, for a quicker first task
        </button>
      )}
      {(state === 'no_engine' || state === 'failed') && (
        <div class="buttons">
          <Button onClick={act('prepare_sandbox')}>Check Again</Button>
          {state === 'failed' && <Button onClick={act('troubleshoot')}>Troubleshoot</Button>}
          {state === 'no_engine' && <Button onClick={act('without_docker')}>Work Without Docker</Button>}
        </div>
      )}
    </>
  );
}
