import type { Session } from '../harness/harness';
import type { HistoryTarget } from '../harness/protocol/commands';
import { pluralize } from '../harness/protocol/wording';
import { takenBack } from './attach';
import { positiveInteger, usageProblem, type Flags, type FlagValues } from './command';
import type { Terminal } from './output/terminal';
import { oneLine } from './output/text';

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
  if (!message) throw usageProblem(`This session has ${pluralize(messages.length, 'message')}.`, command);
  return { beforeMessage: message.id };
}

/** After a rewind or a fork: how to go on, and what the next message takes over from the one that it replaces. */
export function tellHowToGoOn(session: Session, target: HistoryTarget, terminal: Terminal): void {
  if ('beforeMessage' in target) {
    const { images = [], attachments = [] } = takenBack(session) ?? {};
    const kept = [
      ...attachments.map(({ label }) => oneLine(label)),
      ...(images.length > 0 ? [pluralize(images.length, 'image')] : []),
    ];
    terminal.tell(`Your next message runs in ${session.settings.mode ?? 'act'} mode.`);
    if (kept.length > 0) terminal.tell(`It is sent with ${kept.join(', ')}, unless you pass --no-attach.`);
  }
  terminal.tell(`Next: belay resume ${session.id} ["message"]`, 'dim');
}
