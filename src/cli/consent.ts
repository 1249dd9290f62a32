import { toProblem } from '../base/problem';
import type { Session } from '../harness/harness';
import type { EventOf, SessionUpdate } from '../harness/protocol/events';
import { CHOICE_LABELS, type Choice } from '../harness/protocol/questions';
import { pluralize } from '../harness/protocol/wording';
import { canAsk, readAnswer } from './answer';
import type { Terminal } from './output/terminal';
import { indented, visible } from './output/text';

const UNATTENDED_HINTS: Record<string, string> = {
  project: 'To agree without being asked, pass --trust-project.',
  call: 'To allow it, pass --allow with a rule.',
  host: 'To allow it, pass --allow-host.',
};

/** The rows that a page leaves for the prompt, which may wrap. */
const PROMPT_ROWS = 3;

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
    const isRead = await showInPages(terminal, `${request.question}\n${itemsOf(request)}`, signal);
    const choice = isRead ? await readChoice(terminal, request.choices, signal) : 'deny';
    if (!signal.aborted) await session.execute({ type: 'answer_consent', request: request.id, choice });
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

/** Shows no more at once than the screen holds, so that nothing scrolls away unseen. False if the user denies early. */
async function showInPages(terminal: Terminal, text: string, signal: AbortSignal): Promise<boolean> {
  const { columns, rows } = terminal.screen;
  const unseen = visible(text)
    .split('\n')
    .flatMap((line) => screenRows(line, columns));
  for (;;) {
    const page = unseen.splice(0, Math.max(rows - PROMPT_ROWS, 1));
    terminal.tell(page.join('').replace(/\n$/, ''), 'bold');
    if (unseen.length === 0) return true;
    const answer = await readAnswer(
      terminal,
      `${pluralize(unseen.length, 'more line')}. [Enter] Show  [d] Deny: `,
      signal,
    );
    if (answer === undefined || /^[dn]/i.test(answer)) return false;
  }
}

/** Cuts a line where the terminal may wrap it, taking a tab as 8 columns and all beyond ASCII as 2. */
function screenRows(line: string, columns: number): string[] {
  const rows: string[] = [];
  let [row, used] = ['', 0];
  for (const character of line) {
    const width = character === '\t' ? 8 : character > '~' ? 2 : 1;
    if (used + width > columns) {
      rows.push(row);
      [row, used] = ['', 0];
    }
    row += character;
    used += width;
  }
  return [...rows, `${row}\n`];
}

/** The end of input is a no. */
async function readChoice(terminal: Terminal, choices: Choice[], signal: AbortSignal): Promise<Choice> {
  const keyOf = (choice: Choice): string => choice.charAt(0);
  const menu = choices.map((choice) => `[${keyOf(choice)}] ${CHOICE_LABELS[choice]}`).join('  ');
  for (;;) {
    const answer = (await readAnswer(terminal, `${menu}: `, signal))?.toLowerCase();
    if (answer === undefined) return 'deny';
    const meant = PLAIN_ANSWERS.get(answer) ?? answer;
    const choice = choices.find((candidate) => [keyOf(candidate), candidate].includes(meant));
    if (choice) return choice;
  }
}

function itemsOf({ items }: EventOf<'consent_requested'>): string {
  return indented(items.map(({ text }) => `- ${text}`).join('\n'));
}
