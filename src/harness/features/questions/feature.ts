import * as z from 'zod';
import { Problem } from '../../../base/problem';
import type { Feature, TurnHooks } from '../../agent/feature';
import { ToolRefusal, type Tool } from '../../agent/tool';
import type { Consents } from '../../environment/consents';
import type { CommandOf } from '../../protocol/commands';
import { openAgentQuestion } from '../../protocol/questions';
import type { EventLog } from '../../store/event-log';

const MAX_QUESTION_CHARACTERS = 2000;
const MAX_CHOICES = 9;
const MAX_CHOICE_CHARACTERS = 200;

const schema = z.strictObject({ question: z.string(), choices: z.array(z.string()).optional() });

/** Lets the agent ask the user a question in mid-turn, and wait for the answer. */
export const questionsFeature: Feature = {
  open: ({ workspace: { log }, environment, control }) => ({
    commands: { answer_question: (command) => control.withLock(() => answerQuestion(log, command)) },
    turn: () => questionHooks(log, environment.consents),
    recover: () => withdrawQuestion(log),
  }),
};

/** The `ask_user` tool, if someone can answer. It shares the consents' queue: the user sees one question at a time. */
export function questionHooks(log: EventLog, consents: Consents): TurnHooks {
  const tool: Tool<z.infer<typeof schema>> = {
    name: 'ask_user',
    description: 'Ask the user what only they can decide, and wait.',
    schema,
    readOnly: true,
    async run({ question, choices = [] }, { signal }) {
      const options = [...new Set(choices.map((choice) => choice.replace(/\s+/g, ' ').trim()))].filter(Boolean);
      if (question.trim() === '' || question.length > MAX_QUESTION_CHARACTERS)
        throw new ToolRefusal(`A question needs 1 to ${MAX_QUESTION_CHARACTERS} characters.`);
      if (options.length > MAX_CHOICES || options.some(({ length }) => length > MAX_CHOICE_CHARACTERS))
        throw new ToolRefusal(`Give at most ${MAX_CHOICES} choices, of at most ${MAX_CHOICE_CHARACTERS} characters.`);
      const answer = await consents.enqueue(() => ask(log, { question: question.trim(), options }, signal));
      const text = answer ?? 'The user gave no answer. Follow their newest message, or else decide, and say how.';
      return { status: 'ok', text };
    },
  };
  return { tools: consents.canAsk ? [tool] : [] };
}

/** Closes the open question. A command without an `answer` means that the user declines. */
export function answerQuestion(log: EventLog, { request, answer }: CommandOf<'answer_question'>): undefined {
  if (openAgentQuestion(log.branch)?.id !== request)
    throw new Problem('usage', 'That question is no longer open.', 'Send your answer as a message.');
  log.append({ type: 'question_closed', request, answer: answer?.trim() || undefined });
}

function withdrawQuestion(log: EventLog): void {
  const open = openAgentQuestion(log.branch);
  if (open) log.append({ type: 'question_closed', request: open.id });
}

/**
 * Logs the question and waits for its answer. A new message from the user also ends the wait, because the model can
 * read that only once this call has returned.
 */
async function ask(
  log: EventLog,
  question: { question: string; options: string[] },
  signal: AbortSignal,
): Promise<string | undefined> {
  signal.throwIfAborted();
  let settle: (answer?: string) => void = () => undefined;
  const settled = new Promise<string | undefined>((resolve) => (settle = resolve));
  const withdraw = (): void => settle();
  const stopListening = log.onEvent((event) => {
    if (event.type === 'question_closed') settle(event.answer);
    if (event.type === 'user_message') withdraw();
  });
  signal.addEventListener('abort', withdraw);
  try {
    log.append({ type: 'question_asked', ...question });
    const answer = await settled;
    withdrawQuestion(log);
    // An answer that came just before Stop is still the call's result.
    if (answer === undefined) signal.throwIfAborted();
    return answer;
  } finally {
    stopListening();
    signal.removeEventListener('abort', withdraw);
  }
}
