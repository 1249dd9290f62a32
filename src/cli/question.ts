import { toProblem } from '../base/problem';
import type { Session } from '../harness/harness';
import type { EventOf, SessionUpdate } from '../harness/protocol/events';
import { MAX_ANSWER_CHARACTERS } from '../harness/protocol/questions';
import { readAnswer } from './answer';
import type { Terminal } from './output/terminal';

/** Puts the agent's questions to the terminal. A number picks a choice, and the end of input declines. */
export function questionPrompts(session: Session, terminal: Terminal): (update: SessionUpdate) => void {
  let closed = new AbortController();

  async function prompt({ id, question, options }: EventOf<'question_asked'>, signal: AbortSignal): Promise<void> {
    terminal.tell(question, 'bold');
    for (const [index, option] of options.entries()) terminal.tell(`  [${index + 1}] ${option}`);
    const label = options.length > 0 ? 'Type a number, or an answer of your own: ' : 'Type your answer: ';
    const answer = await usableAnswer(terminal, label, signal);
    const chosen = /^\d$/.test(answer ?? '') ? options[Number(answer) - 1] : undefined;
    if (!signal.aborted) await session.execute({ type: 'answer_question', request: id, answer: chosen ?? answer });
  }

  return (update) => {
    if (update.type !== 'event') return;
    if (update.event.type === 'question_closed') closed.abort();
    if (update.event.type !== 'question_asked') return;
    closed = new AbortController();
    prompt(update.event, closed.signal).catch((error: unknown) => terminal.problem(toProblem(error)));
  };
}

async function usableAnswer(terminal: Terminal, label: string, signal: AbortSignal): Promise<string | undefined> {
  for (;;) {
    const answer = await readAnswer(terminal, label, signal);
    if (answer && answer.length > MAX_ANSWER_CHARACTERS)
      terminal.warn(`Use at most ${MAX_ANSWER_CHARACTERS} characters.`);
    else if (answer !== '') return answer;
  }
}
