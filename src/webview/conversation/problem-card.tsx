import type { VNode } from 'preact';
import { ACTIONS, remediesFor, withoutTerminalHints } from '../../harness/protocol/actions';
import { formatAmount } from '../../harness/protocol/cost';
import type { ProblemReport } from '../../harness/protocol/events';
import { Button, Clamped, Icon } from '../controls';
import { act, post } from '../host';
import { adviceAbove } from '../transcript/advice';

/** The problems that are styled as a step to take, and not as a failure. */
const ICONS: Partial<Record<string, string>> = {
  no_folder: 'folder-opened',
  no_key: 'key',
  new_key: 'key',
  limit: 'debug-pause',
  interrupted: 'debug-disconnect',
};

interface Props {
  problem: ProblemReport;
  /** The conversation has moved on, so there is nothing left to do about it. */
  isPast?: boolean;
  onRetry?: () => void;
}

export function ProblemCard({ problem, isPast, onRetry }: Props): VNode {
  const icon = ICONS[problem.code];
  const { extension } = problem;
  const remedies = remediesFor(problem);
  const message = withoutTerminalHints(problem.message);
  const buttons = remedies.flatMap((remedy) => {
    if (remedy === 'continue' && extension) {
      const label = `Extend by ${formatAmount(extension.by, extension.measure)}`;
      return [{ label, onClick: (): void => post({ type: 'extend_limit' }) }];
    }
    if (remedy === 'retry' || remedy === 'continue')
      return onRetry ? [{ label: remedy === 'retry' ? 'Retry' : 'Continue', onClick: onRetry }] : [];
    return remedy === 'show_conversation' ? [] : [{ label: ACTIONS[remedy].label, onClick: act(remedy) }];
  });
  return (
    <section class={`problem${icon ? '' : ' failure'}${isPast ? ' past' : ''}`} role={isPast ? undefined : 'alert'}>
      <Icon name={icon ?? 'error'} />
      <div>
        {isPast ? (
          <Clamped>
            <span class="verbatim">{withCode(message)}</span>
          </Clamped>
        ) : (
          <Message text={message} />
        )}
        {!isPast && <p class="next-step">{withCode(adviceAbove(remedies, problem.nextStep))}</p>}
        {!isPast && buttons.length > 0 && (
          <div class="buttons">
            {buttons.map(({ label, onClick }, index) => (
              <Button key={label} primary={index === 0} onClick={onClick}>
                {label}
              </Button>
            ))}
          </div>
        )}
      </div>
    </section>
  );
}

/** Shows a short first sentence as a headline. The rest scrolls, because a server's error may be pages long. */
function Message({ text }: { text: string }): VNode {
  const headline = /^[^\n]{1,100}?([.:!?](?=\s|$)|(?= \())|^[^\n]{1,100}(?=\n|$)/.exec(text)?.[0] ?? '';
  // No headline if it would end inside a pair of backticks.
  const end = headline.split('`').length % 2 === 1 ? headline.length : 0;
  return (
    <p class="cause" tabIndex={text.length > end ? 0 : undefined}>
      <span class="message">{withCode(text.slice(0, end))}</span>
      {withCode(text.slice(end))}
    </p>
  );
}

/** Problems put commands between backticks. Nothing else in them is markup. */
export function withCode(text: string): (string | VNode)[] {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 === 1 ? <code>{part}</code> : part));
}
