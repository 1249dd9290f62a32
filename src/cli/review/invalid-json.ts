import { Problem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import type { CommandOf, Decision } from '../../harness/protocol/commands';
import { canAsk, readAnswer } from '../answer';
import type { Flags } from '../command';
import type { Terminal } from '../output/terminal';
import { oneLine } from '../output/text';

export const invalidJsonFlag = {
  'allow-invalid-json': { help: 'Go on even if this part of a change leaves a JSON file invalid' },
} satisfies Flags;

/** Carries out a decision. One that would break a JSON file is asked about first, and refused on any answer but yes. */
export async function decideOrAsk(
  session: Session,
  command: CommandOf<'accept' | 'reject'>,
  terminal: Terminal,
  signal = new AbortController().signal,
): Promise<Decision> {
  try {
    return await session.execute(command);
  } catch (error) {
    if (!(error instanceof Problem) || error.code !== 'invalid_json' || !canAsk()) throw error;
    terminal.warn(oneLine(error.message));
    const answer = await readAnswer(terminal, 'Go on anyway [y/N]? ', signal);
    if (/^y(es)?$/i.test(answer ?? '')) return session.execute({ ...command, allowInvalidJson: true });
    throw new Problem(error.code, 'Nothing was done.', `To keep the file valid, ${command.type} all of its hunks.`);
  }
}
