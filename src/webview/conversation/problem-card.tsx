import type { VNode } from 'preact';
import { formatAmount } from '../../harness/protocol/cost';
import type { ProblemReport } from '../../harness/protocol/events';
import { Button, Icon } from '../controls';
import { post } from '../host';

type Remedy = keyof typeof labels;

const labels = {
  set_key: 'Set API Key',
  choose_model: 'Choose Model',
  open_folder: 'Open Folder',
  settings: 'Settings',
  without_docker: 'Work Without Docker',
  open_session: 'Open Session',
  new_session: 'New Session',
  check_all: 'Check Again',
  retry: 'Retry',
  continue: 'Continue',
};

/**
 * The buttons for each problem code. A problem with its own `icon` is styled as a step to take, and not as a failure.
 */
const treatments: Record<string, { icon?: string; remedies: Remedy[] }> = {
  no_folder: { icon: 'folder-opened', remedies: ['open_folder'] },
  no_key: { icon: 'key', remedies: ['set_key', 'choose_model'] },
  limit: { icon: 'debug-pause', remedies: ['continue', 'settings'] },
  interrupted: { icon: 'debug-disconnect', remedies: ['continue'] },
  checks_failed: { remedies: ['continue', 'check_all'] },
  key_rejected: { remedies: ['set_key', 'retry'] },
  login_failed: { remedies: ['retry', 'choose_model'] },
  provider_failed: { remedies: ['retry', 'choose_model'] },
  engine_missing: { remedies: ['retry', 'without_docker'] },
  engine_not_running: { remedies: ['retry', 'without_docker'] },
  image_missing: { remedies: ['settings', 'retry'] },
  config: { remedies: ['choose_model', 'settings'] },
  usage: { remedies: ['choose_model', 'settings'] },
  folder_too_large: { remedies: ['open_folder', 'retry'] },
  no_session: { remedies: ['open_session', 'new_session'] },
};

interface Props {
  problem: ProblemReport;
  /** The conversation has moved on, so there is nothing left to do about it. */
  isPast?: boolean;
  onRetry?: () => void;
}

export function ProblemCard({ problem, isPast, onRetry }: Props): VNode {
  const { icon, remedies } = treatments[problem.code] ?? { remedies: ['retry'] };
  const { extension } = problem;
  const buttons = remedies.flatMap((remedy) => {
    if (remedy === 'continue' && extension) {
      const label = `Extend by ${formatAmount(extension.by, extension.measure)}`;
      return [{ label, onClick: (): void => post({ type: 'extend_limit' }) }];
    }
    const sendsAgain = remedy === 'retry' || remedy === 'continue';
    const onClick = sendsAgain ? onRetry : (): void => post({ type: 'action', action: remedy });
    return onClick ? [{ label: labels[remedy], onClick }] : [];
  });
  return (
    <section class={`problem${icon ? '' : ' failure'}${isPast ? ' past' : ''}`} role={isPast ? undefined : 'alert'}>
      <Icon name={icon ?? 'error'} />
      <div>
        <Message text={problem.message} />
        {!isPast && <p class="next-step">{withCode(problem.nextStep)}</p>}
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
