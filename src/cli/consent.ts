import { CHOICE_LABELS, type Choice } from '../harness/protocol/consent';
import type { EventOf } from '../harness/protocol/events';
import type { SessionUpdate } from '../harness/protocol/updates';
import type { Session } from '../harness/session/api';
import { toProblem } from '../problem';
import { canAsk, readAnswer } from './answer';
import type { Terminal } from './output/terminal';
import { indented } from './output/text';

const UNATTENDED_HINTS: Record<string, string> = {
  project: 'To agree without being asked, pass --trust-project.',
  call: 'To allow it, pass --allow with a rule.',
  host: 'To allow it, pass --allow-host.',
};

const PLAIN_ANSWERS = new Map<string, Choice>([
  ['y', 'once'],
  ['yes', 'once'],
  ['n', 'deny'],
  ['no', 'deny'],
]);

/** Puts a session's questions to the terminal, or says what was refused for want of anyone to ask. */
export function consentPrompts(session: Session, terminal: Terminal): (update: SessionUpdate) => void {
  const open = new Map<number, { request: EventOf<'consent_requested'>; closed: AbortController }>();

  async function prompt(request: EventOf<'consent_requested'>, signal: AbortSignal): Promise<void> {
    const keyOf = (choice: Choice): string => choice.charAt(0);
    const menu = request.choices.map((choice) => `[${keyOf(choice)}] ${CHOICE_LABELS[choice]}`).join('  ');
    terminal.tell(`${request.question}\n${itemsOf(request)}`, 'bold');
    let choice: Choice | undefined;
    while (!choice) {
      const answer = (await readAnswer(terminal, `${menu}: `, signal))?.toLowerCase();
      if (answer === undefined) break;
      const meant = PLAIN_ANSWERS.get(answer) ?? answer;
      choice = request.choices.find((candidate) => [keyOf(candidate), candidate].includes(meant));
    }
    if (!signal.aborted)
      await session.execute({ type: 'answer_consent', request: request.id, choice: choice ?? 'deny' });
  }

  return (update) => {
    if (update.type !== 'event') return;
    const { event } = update;
    if (event.type === 'consent_requested') {
      const closed = new AbortController();
      open.set(event.id, { request: event, closed });
      if (canAsk()) prompt(event, closed.signal).catch((error: unknown) => terminal.problem(toProblem(error)));
    } else if (event.type === 'consent_answered') {
      const { request, closed } = open.get(event.request) ?? {};
      closed?.abort();
      if (request && event.by === 'unattended') {
        terminal.warn(
          `Refused, since nobody is here to ask:\n${itemsOf(request)}\n${UNATTENDED_HINTS[request.kind] ?? ''}`,
        );
      }
    }
  };
}

function itemsOf({ items }: EventOf<'consent_requested'>): string {
  return indented(items.map(({ text }) => `- ${text}`).join('\n'));
}
