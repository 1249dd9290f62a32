import * as z from 'zod';
import type { EventOf, SessionEvent } from './events';

/** The tool whose result is the user's answer. */
export const ASK_USER = 'ask_user';
export const MAX_ANSWER_CHARACTERS = 10_000;

/** The user may always answer in words of their own. */
export const agentQuestionSchema = z.object({ question: z.string(), options: z.array(z.string()) });

/** The agent asks one thing at a time, so only its last question can be open. */
export function openAgentQuestion(branch: readonly SessionEvent[]): EventOf<'question_asked'> | undefined {
  const last = branch.findLast(({ type }) => type === 'question_asked' || type === 'question_closed');
  return last?.type === 'question_asked' ? last : undefined;
}
