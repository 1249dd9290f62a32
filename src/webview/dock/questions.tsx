import type { VNode } from 'preact';
import type { PanelStatus } from '../../harness/protocol/panel-messages';
import { CHOICE_LABELS, MAX_ANSWER_CHARACTERS, type ConsentItem } from '../../harness/protocol/questions';
import type { Draft } from '../composer/draft';
import { Button, Icon } from '../controls';
import { post } from '../host';

interface Props {
  sessionId: string;
  open: NonNullable<PanelStatus['agentQuestion']>;
  /** Keeps what is typed here through a reload, and while another session shows. */
  draft: Draft;
}

/**
 * The agent's question. It never takes the focus. While one of its options has the focus, a digit picks that option.
 */
export function AgentQuestion({ sessionId, open, draft }: Props): VNode {
  const question = { sessionId, request: open.id };
  const typed = draft.answer?.request === open.id ? draft.answer.text : '';
  const keep = (text: string, isSent?: boolean): void =>
    draft.edit(() => ({ answer: { request: open.id, text, isSent } }));
  const reply = (answer: string): void => {
    if (answer === typed) keep(typed, true);
    // An answer that is too long is sent as a message, which also closes the question and has no length limit.
    if (answer.length > MAX_ANSWER_CHARACTERS) post({ type: 'send', text: answer });
    else post({ type: 'answer_question', ...question, answer });
  };
  const pickByDigit = ({ key, ctrlKey, metaKey, altKey }: KeyboardEvent): void => {
    const option = /^\d$/.test(key) && !ctrlKey && !metaKey && !altKey ? open.options[Number(key) - 1] : undefined;
    if (option !== undefined) reply(option);
  };
  return (
    <section class="problem agent-question" role="alert" aria-label="The agent asks">
      <Icon name="question" />
      <div>
        <p class="message verbatim">{open.question}</p>
        <div class="options" onKeyDown={pickByDigit}>
          {open.options.map((option, index) => (
            <Button key={option} onClick={() => reply(option)}>
              <kbd aria-hidden="true">{index + 1}</kbd>
              {option}
            </Button>
          ))}
        </div>
        <div class="own-answer">
          <input
            aria-label="Your answer"
            placeholder={open.options.length > 0 ? 'Or type your own' : 'Your answer'}
            value={typed}
            onInput={(event) => keep(event.currentTarget.value)}
            onKeyDown={(event) => event.key === 'Enter' && !event.isComposing && typed.trim() && reply(typed)}
          />
          <Button primary={typed.trim() !== ''} onClick={() => reply(typed)}>
            {typed.trim() ? 'Answer' : 'Skip'}
          </Button>
        </div>
      </div>
    </section>
  );
}

/**
 * A request for consent. It never takes the focus, so that typing in the composer cannot answer it. The list has no
 * scroll bar of its own, so in a short window the user must scroll past every item to reach the buttons.
 */
export function ConsentQuestion({
  sessionId,
  open,
}: {
  sessionId: string;
  open: NonNullable<PanelStatus['question']>;
}): VNode {
  return (
    <section class="problem question" role="alert" aria-label="Question" tabIndex={0}>
      <Icon name="shield" />
      <div>
        <p class="message">{open.question}</p>
        <ul>
          {open.items.map((item) => (
            <Item key={item.grant} {...item} />
          ))}
        </ul>
        {open.details && (
          <div class="details" role="group" aria-label="Details" tabIndex={0}>
            {open.details.map((line) =>
              line.startsWith(' ') ? <code key={line}>{line.trim()}</code> : <p key={line}>{line}</p>,
            )}
          </div>
        )}
        <div class="buttons">
          {open.choices.map((choice, index) => (
            <Button
              key={choice}
              primary={index === 0}
              onClick={() => post({ type: 'answer', sessionId, request: open.id, choice })}
            >
              {CHOICE_LABELS[choice]}
            </Button>
          ))}
        </div>
      </div>
    </section>
  );
}

/** An item whose words end in the very thing that is granted, such as a command, shows that as code. */
function Item({ grant, text }: ConsentItem): VNode {
  const granted = grant.slice(grant.indexOf(' ') + 1);
  if (!text.endsWith(`: ${granted}`)) return <li>{text}</li>;
  return (
    <li>
      {text.slice(0, -granted.length)}
      <code>{granted.replaceAll(') && (cd ', ') &&\n(cd ')}</code>
    </li>
  );
}
