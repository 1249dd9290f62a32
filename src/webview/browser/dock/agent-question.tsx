import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { MAX_ANSWER_CHARACTERS } from '../../../harness/protocol/questions';
import type { PanelStatus } from '../../messages';
import { Button, Icon } from '../controls';
import { post, saveState } from '../host';

interface Props {
  sessionId: string;
  open: NonNullable<PanelStatus['agentQuestion']>;
  /** Gets what was typed and not sent when the question goes away. */
  onLeftOver: (text: string) => void;
}

/** The agent's question. It never takes the focus; within it, a digit picks that choice. */
export function AgentQuestion({ sessionId, open, onLeftOver }: Props): VNode {
  const [typed, setTyped] = useState('');
  const unsent = useRef('');
  // A reload withdraws the question, and the composer then takes this in.
  useLayoutEffect(() => (saveState({ answer: typed }), () => saveState({ answer: '' })), [typed]);
  useLayoutEffect(() => () => void (unsent.current.trim() && onLeftOver(unsent.current)), []);
  const reply = (answer: string): void => {
    if (answer === unsent.current) unsent.current = '';
    // A message ends the wait too, and may be of any length.
    if (answer.length > MAX_ANSWER_CHARACTERS) post({ type: 'send', text: answer });
    else post({ type: 'answer_question', sessionId, request: open.id, answer });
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
            onInput={(event) => setTyped((unsent.current = event.currentTarget.value))}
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
