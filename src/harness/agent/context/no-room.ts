import { Problem } from '../../../base/problem';
import { pluralize } from '../../protocol/wording';

const LARGER = 'choose a model with a larger window (or correct the context window in the settings)';

/** What no compaction can take out, in tokens. */
export interface Floor {
  /** The system text and the tools. */
  fixed: number;
  /** The user's messages and pins, notes not sent yet, and what follows a summary. */
  kept: number;
}

/** Names the larger part of what does not fit. `limit` says what it does not fit in. */
export function noRoom({ fixed, kept }: Floor, limit: string): Problem {
  const about = (tokens: number): string => `about ${pluralize(tokens, 'token')}`;
  if (fixed >= kept)
    return new Problem(
      'limit',
      `The instructions and tools take ${about(fixed)}, and what must be kept of the conversation ${about(kept)}. ${limit}`,
      `Shorten your rules and AGENTS.md, remove skills or tools, or ${LARGER}.`,
    );
  return new Problem(
    'limit',
    `Your messages, pins and all else that is kept word for word take ${about(kept)}, and the instructions and tools ${about(fixed)}. ${limit}`,
    `Nothing of yours was cut. Unpin or drop items in the context, rewind to before a long message, start a new session, or ${LARGER}.`,
  );
}

export function noGain(attempts: number, evidence: string): Problem {
  return new Problem(
    'limit',
    `Making room in the context gained nothing, ${attempts} times in a row. ${evidence}`,
    `The log keeps the whole history. Start a new session, or ${LARGER}.`,
  );
}
