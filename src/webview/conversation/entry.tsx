import type { ComponentChildren, VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { ACTIONS } from '../../harness/protocol/actions';
import { memoryChangeText } from '../../harness/protocol/memory';
import { pluralize } from '../../harness/protocol/wording';
import { Sent } from '../attachments';
import { Button, Clamped, Folded, Icon, IconButton } from '../controls';
import { act, post } from '../host';
import { Markdown } from '../markdown/markdown';
import type { Item, MemoryItem, PlanItem } from '../transcript/items';
import { ProblemCard } from './problem-card';
import { RetryRow } from './retry-row';
import { ToolCard } from './tool-card';
import { InspectStep } from './tool-details';

interface EntryProps {
  item: Item;
  isLive: boolean;
  isOpenProblem: boolean;
  /** For a problem: the user has saved another API key since. */
  hasNewKey: boolean;
  /** For retries: the request has had no answer yet. */
  isRetrying: boolean;
  /** For a user message: it has not been sent to the model yet. */
  isWaiting?: boolean;
  /** Set if the item is a decision that can be undone: the id of its session. */
  undoIn?: string;
  revealed?: object;
  liveOutput?: string;
}

const NEW_KEY = { code: 'new_key', message: 'The new API key is saved.', nextStep: 'Retry to continue with it.' };

/** One item of the conversation. It is memoized, so that a streaming reply does not redraw the items above it. */
export function Entry(props: EntryProps): VNode {
  const { item, isLive, isOpenProblem, hasNewKey, isRetrying, isWaiting, undoIn, revealed, liveOutput } = props;
  return useMemo(() => {
    switch (item.kind) {
      case 'user':
        return (
          <div class="user">
            <UserText text={item.text} />
            {item.sent && <Sent {...item.sent} />}
            {item.startsTurn && (
              <IconButton
                icon="edit"
                label="Edit this message"
                onClick={() => post({ type: 'go_back', how: 'rewind', to: { beforeMessage: Number(item.key) } })}
              />
            )}
            {isWaiting && <span class="waiting">Waiting for the agent’s next step</span>}
          </div>
        );
      case 'text':
        if (item.step === undefined) return <Markdown text={item.text} />;
        return (
          <div class="answer">
            <Markdown text={item.text} />
            <AnswerActions step={item.step} />
          </div>
        );
      case 'reasoning':
        return (
          <Reasoning>
            <Markdown text={item.text} />
          </Reasoning>
        );
      case 'speaker':
        return (
          <h2 class="speaker">
            <Icon name="account" />
            <span class="clipped">{item.role}</span>
          </h2>
        );
      case 'retry':
        return <RetryRow item={item} isUnderWay={isRetrying} />;
      case 'summary':
        return (
          <Folded icon="fold" label={item.label}>
            <p class="verbatim">{item.text}</p>
          </Folded>
        );
      case 'remark':
        return (
          <Remark icon={item.icon} text={item.text} quote={item.quote} below={<Links item={item} undoIn={undoIn} />}>
            {item.canRemember && (
              <button
                class="link"
                title="Draft a rule that prevents this mistake"
                onClick={() => post({ type: 'remember', correction: Number(item.key) })}
              >
                Create Rule
              </button>
            )}
            {undoIn && (
              <button
                class="link"
                onClick={() => post({ type: 'undo', sessionId: undoIn, acceptId: Number(item.key) })}
              >
                Undo
              </button>
            )}
          </Remark>
        );
      case 'plan':
        return <PlanCard plan={item} isLive={isLive} />;
      case 'memory':
        return <MemoryWrite item={item} />;
      case 'problem':
        return <ProblemCard problem={hasNewKey ? NEW_KEY : item.problem} isPast={!isOpenProblem} onRetry={goOn} />;
      case 'tool':
        return <ToolCard tool={item} liveOutput={liveOutput} isLive={isLive} revealed={revealed} />;
    }
  }, [item, isLive, isOpenProblem, hasNewKey, isRetrying, isWaiting, undoIn, revealed, liveOutput]);
}

/** What stands below a remark: a notice's buttons, a push's web page, or the button that pushes commits. */
function Links({ item, undoIn }: { item: Extract<Item, { kind: 'remark' }>; undoIn?: string }): VNode | null {
  if (item.actions)
    return (
      <div class="links">
        {item.actions.map((action) => (
          <button key={action} class="link" onClick={act(action)}>
            {ACTIONS[action].label}
          </button>
        ))}
      </div>
    );
  if (item.link)
    return (
      <a class="link" href={item.link.href}>
        {item.link.label}
      </a>
    );
  if (!item.isDelivery || !undoIn) return null;
  return (
    <button class="link" onClick={() => post({ type: 'push', sessionId: undoIn, deliveryId: Number(item.key) })}>
      Push and Create Pull Request
    </button>
  );
}

export function Reasoning({ children }: { children: ComponentChildren }): VNode {
  return (
    <Folded icon="lightbulb" label="Reasoning">
      {children}
    </Folded>
  );
}

function AnswerActions({ step }: { step: number }): VNode {
  const goBack = (how: 'rewind' | 'fork') => (): void => post({ type: 'go_back', how, to: { step } });
  return (
    <div class="answer-actions">
      <IconButton icon="history" label={`Rewind to step ${step}`} onClick={goBack('rewind')} />
      <IconButton icon="repo-forked" label={`Fork from step ${step}`} onClick={goBack('fork')} />
      <InspectStep step={step} />
    </div>
  );
}

interface RemarkProps {
  icon: string;
  text: string;
  quote?: string;
  /** For a button that is too long to stand beside the text. */
  below?: ComponentChildren;
  children?: ComponentChildren;
}

const MAX_REMARK_CHARACTERS = 200;

export function Remark({ icon, text, quote, below, children }: RemarkProps): VNode {
  return (
    <div class="remark">
      <Icon name={icon} />
      <div>
        {text.length > MAX_REMARK_CHARACTERS || text.includes('\n') ? (
          <Clamped>
            <span class="verbatim">{text}</span>
          </Clamped>
        ) : (
          text
        )}
        {quote && <q>{quote}</q>}
        {below}
      </div>
      {children}
    </div>
  );
}

export function goOn(): void {
  post({ type: 'send' });
}

const MAX_OPEN_LINES = 8;

/** Shows a user's message as plain text, except for its code blocks. A long block, such as a task's diff, is folded. */
export function UserText({ text }: { text: string }): VNode {
  const parts: (string | VNode)[] = [];
  let lines: string[] = [];
  let fence: string | undefined;
  for (const line of text.split('\n')) {
    if (line === fence) {
      parts.push(<Code lines={lines.slice(1)} />);
      [lines, fence] = [[], undefined];
      continue;
    }
    if (fence === undefined && (fence = /^(`{3,})\w*$/.exec(line)?.[1])) parts.push(lines.splice(0).join('\n').trim());
    lines.push(line);
  }
  return <Clamped>{[...parts, parts.length > 0 ? lines.join('\n').trim() : text]}</Clamped>;
}

function Code({ lines }: { lines: string[] }): VNode {
  const code = <pre>{lines.join('\n')}</pre>;
  if (lines.length <= MAX_OPEN_LINES) return code;
  return (
    <details>
      <summary>{pluralize(lines.length, 'line')}</summary>
      {code}
    </details>
  );
}

function PlanCard({ plan, isLive }: { plan: PlanItem; isLive: boolean }): VNode {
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

function MemoryWrite({ item: { change, isUndone } }: { item: MemoryItem }): VNode {
  const [title, body] = memoryChangeText(change);
  return (
    <div class="remark">
      <Icon name={change.undoesId ? 'discard' : 'bookmark'} />
      <div>
        {title}
        <q>{body}</q>
      </div>
      {!isUndone && !change.undoesId && (
        <button
          class="link"
          aria-label="Undo this write to memory"
          onClick={() => post({ type: 'undo_memory', changeId: change.changeId })}
        >
          Undo
        </button>
      )}
    </div>
  );
}
