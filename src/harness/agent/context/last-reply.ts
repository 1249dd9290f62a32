import { messageOf } from '../../../base/problem';
import { isCutInText, replyText, textOf, type ReplyBlock } from '../../protocol/content';
import type { BodyOf, SessionEvent } from '../../protocol/events';
import type { EventLog } from '../../store/event-log';

/** How many replies in a row may be cut off or malformed before Belay gives up. */
export const MAX_CUT_REPLIES = 3;
export const CONTINUE = 'Go on from the very character where it stopped, and repeat nothing: the pieces are joined.';

/** The text of the model's newest reply, including the earlier pieces if it continues a reply that was cut off. */
export function lastReplyText(log: EventLog): string {
  return replyText(log.branch.findLast((event) => event.type === 'reply')).trim();
}

/**
 * If the last reply was cut off in its text, returns that text so far, for the next reply to continue. Returns `''`
 * otherwise, and also once a message has started a new turn. Replies that the provider discarded are skipped.
 */
export function unfinishedText(branch: readonly SessionEvent[]): string {
  const last = branch.findLast(
    (event, index) =>
      (event.type === 'reply' && event.stop !== 'invalid') ||
      (event.type === 'user_message' && branch[index - 1]?.type === 'turn_started'),
  );
  return last?.type === 'reply' && isCutInText(last) ? replyText(last) : '';
}

/** Tells the model to continue, in a turn that starts without a message. */
export function continueNote(branch: readonly SessionEvent[]): BodyOf<'note'> {
  const rest = unfinishedText(branch) ? ` Your last reply was cut off. ${CONTINUE}` : '';
  return { type: 'note', source: 'loop', text: `The user asks you to go on.${rest}` };
}

/**
 * Returns `soFar` if the reply `next` continues it. Returns undefined if `soFar` is empty or the model has started
 * over.
 */
export function textBefore(next: readonly ReplyBlock[], soFar: string): string | undefined {
  const text = textOf(next);
  return soFar === '' || (text.length > soFar.length && text.startsWith(soFar)) ? undefined : soFar;
}

const FENCED = /^```[a-z]*[ \t]*\r?\n([^]*?)\r?\n```[ \t]*\r?$/gim;
const STRING_OR_SPACE = /("[^"\\]*(?:\\.[^"\\]*)*")|\s+/g;

/**
 * Parses a reply as JSON, or its code block if it has exactly one. `json` is the same text without white space between
 * tokens, so large numbers keep every digit.
 */
export function jsonOfReply(reply: string): { value: unknown; json: string } | { fault: string } {
  const blocks = [...reply.matchAll(FENCED)];
  const text = (blocks.length === 1 ? blocks[0]?.[1] : undefined) ?? reply;
  try {
    return { value: JSON.parse(text), json: text.replace(STRING_OR_SPACE, '$1') };
  } catch (error) {
    return { fault: `It is not JSON: ${messageOf(error)}` };
  }
}
