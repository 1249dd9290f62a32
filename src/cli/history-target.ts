import type { HistoryTarget } from '../harness/protocol/commands';
import { counted } from '../harness/protocol/wording';
import type { Session } from '../harness/session/api';
import { positiveInteger, usageProblem, type Flags, type FlagValues } from './command';

export const TARGET_FLAGS = {
  to: { value: 'STEP', help: 'Keep the first STEP model replies and their results; 0 keeps the task alone' },
  'before-message': { value: 'N', help: 'Go back to before your Nth message, to resume with another in its place' },
} satisfies Flags;

export function historyTarget(
  command: string,
  flags: FlagValues<typeof TARGET_FLAGS>,
  session: Session,
): HistoryTarget {
  const { to, 'before-message': number } = flags;
  if (to !== undefined && number === undefined) {
    if (/^\d{1,9}$/.test(to)) return { step: Number(to) };
    throw usageProblem(`--to cannot be "${to}": a step is a whole number.`, command);
  }
  if (to !== undefined || number === undefined)
    throw usageProblem(`${command} needs either --to STEP or --before-message N.`, command);
  const messages = session.events.filter(({ type }) => type === 'user_message');
  const message = messages[positiveInteger('before-message', number) - 1];
  if (!message) throw usageProblem(`This session has ${counted(messages.length, 'message')}.`, command);
  return { beforeMessage: message.id };
}
