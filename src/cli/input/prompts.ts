import type { RepositoryConsent, RepositoryQuestion } from '../../harness/harness';
import { createInterface, type Interface } from 'node:readline';
import { setImmediate } from 'node:timers/promises';
import { toProblem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import type { EventOf, SessionUpdate } from '../../harness/protocol/events';
import { CHOICE_LABELS, MAX_ANSWER_CHARACTERS, type Choice } from '../../harness/protocol/questions';
import { pluralize } from '../../harness/protocol/wording';
import { liveView } from '../output/live-view';
import type { Terminal } from '../output/terminal';
import { indented, oneLine, visible } from '../output/text';

/* Questions to the person at the terminal: consents, the agent's questions, and plain prompts. */

const UNATTENDED_HINTS: Record<string, string> = {
  project: 'To agree without being asked, pass --trust-project.',
  call: 'To allow it, pass --allow with a rule.',
  host: 'To allow it, pass --allow-host.',
};

/** How long Esc waits for the rest of a sequence such as an arrow key's, which a slow connection may split. */
export const ESCAPE_MS = 50;

/** The rows that a page leaves for the prompt, which may wrap, and for the answer. */
const PROMPT_ROWS = 4;

const IN_PLACE_OF_ANSWER = 'Enter sends this in place of an answer. To answer, delete it first.';

const PLAIN_ANSWERS = new Map<string, Choice>([
  ['y', 'once'],
  ['yes', 'once'],
  ['n', 'deny'],
  ['no', 'deny'],
]);

/** What each keyboard key does. With `stay`, the question is repeated without showing the change again. */
export type Keys = Record<string, [help: string, act: () => unknown, then?: 'stay']>;

/** Whether a person is there to answer. Otherwise every question is answered with a no. */
export function canAsk(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY && !process.stdin.readableEnded;
}

/** Shows a prompt and returns the trimmed answer, or undefined at the end of input or once `signal` aborts. */
export function readAnswer(
  terminal: Terminal,
  prompt: string,
  signal: AbortSignal,
  note?: string,
): Promise<string | undefined> {
  return terminal.keyboard ? terminal.keyboard.ask(prompt, signal, note) : readLine(terminal, prompt, signal);
}

/** Reads an answer as one line. Lines that were typed before the prompt are dropped: the user had not seen the question. */
export async function readLine(terminal: Terminal, prompt: string, signal: AbortSignal): Promise<string | undefined> {
  if (process.stdin.readableEnded || signal.aborted) return undefined;
  const release = terminal.holdStatus();
  let lines: Interface | undefined;
  try {
    await dropTypedLines();
    if (!process.stdin.readable || signal.aborted) return undefined;
    const answered = terminal.prompt('');
    // In raw mode, readline edits the line, so that keys such as Esc and Up are not echoed as `^[`.
    const editor = (lines = createInterface({
      input: process.stdin,
      output: process.stderr,
      terminal: terminal.interactive,
      prompt: terminal.paint(visible(prompt), 'bold'),
      escapeCodeTimeout: ESCAPE_MS,
      signal,
    }));
    editor.on('SIGINT', () => process.emit('SIGINT', 'SIGINT') || process.kill(process.pid, 'SIGINT'));
    // Readline would stop only this process, and a wrapper such as npx would then keep the shell waiting.
    editor.on('SIGTSTP', () => {
      process.stdin.setRawMode(false);
      process.kill(0, 'SIGTSTP');
      process.stdin.setRawMode(true);
      editor.prompt(true);
    });
    // A terminal that was closed fails the read, which is the end of input too. Leaving raw mode then fails as well.
    editor.on('error', () => undefined).once('error', () => editor.close());
    const line = await new Promise<string | undefined>((resolve) =>
      editor.once('line', resolve).once('close', resolve).prompt(),
    );
    if (line !== undefined) answered();
    return line?.trim();
  } finally {
    lines?.close();
    release();
  }
}

/** A terminal delivers one line per poll phase of the event loop, and two `setImmediate` calls are sure to span one. */
async function dropTypedLines(): Promise<void> {
  let count = 0;
  const drop = (): void => void count++;
  process.stdin.on('data', drop).on('error', drop).resume();
  for (let seen = -1; seen < count;) {
    seen = count;
    await setImmediate();
    await setImmediate();
  }
  process.stdin.off('data', drop).off('error', drop).pause();
}

/** Asks a question for which any answer but yes is a no. */
export async function confirm(
  terminal: Terminal,
  question: string,
  signal = new AbortController().signal,
): Promise<boolean> {
  return canAsk() && /^y(es)?$/i.test((await readAnswer(terminal, question, signal)) ?? '');
}

/** How a new session in a subfolder gets its answer on the whole repository: from the flag, or at the terminal. */
export function repositoryConsent(terminal: Terminal, trustProject: boolean | undefined): RepositoryConsent {
  async function ask({ question, detail }: RepositoryQuestion): Promise<boolean | undefined> {
    terminal.tell(visible(`${question}\n${indented(detail)}`), 'bold');
    for (;;) {
      const answer = await readAnswer(
        terminal,
        '[y] Whole repository  [n] This folder alone: ',
        new AbortController().signal,
      );
      if (answer === undefined) return undefined;
      const meant = PLAIN_ANSWERS.get(answer.toLowerCase());
      if (meant) return meant !== 'deny';
      refuseAnswer(terminal, answer, ['y', 'n']);
    }
  }
  return { trustProject, ...(canAsk() && { ask }) };
}

/** Shows progress and asks for consents while a command outside a turn uses the sandbox, as a check does. */
export function withLiveView<Result>(
  session: Session,
  terminal: Terminal,
  work: () => Promise<Result>,
): Promise<Result> {
  const subscriptions = [session.subscribe(liveView(terminal)), session.subscribe(consentPrompts(session, terminal))];
  return work().finally(() => subscriptions.forEach((unsubscribe) => unsubscribe()));
}

/** Shows the progress and warnings of a command that needs no sandbox, such as a commit. */
export function withProgress<Result>(
  session: Session,
  terminal: Terminal,
  work: () => Promise<Result>,
): Promise<Result> {
  const show = liveView(terminal);
  const unsubscribe = session.subscribe((update) => {
    if (update.type === 'progress' || (update.type === 'event' && update.event.type === 'notice')) show(update);
  });
  return work().finally(unsubscribe);
}

/**
 * Asks for the session's consents at the terminal. If there is no terminal, says what was refused and how to allow it.
 */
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
          `Refused, since nobody is here to ask:\n${itemsOf({ ...request, details: [] })}\n${UNATTENDED_HINTS[request.kind] ?? ''}`,
        );
      }
    }
  };
}

/** Shows text a screenful at a time, so that nothing scrolls away unseen. Returns false if the user denies midway. */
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

/** Splits a line into screen rows. To be safe, a tab counts as 8 columns and any non-ASCII character as 2. */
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

/** Asks until the user picks one of `choices`. The end of input counts as `deny`. */
async function readChoice(terminal: Terminal, choices: Choice[], signal: AbortSignal): Promise<Choice> {
  const keyOf = (choice: Choice): string => choice.charAt(0);
  const menu = choices.map((choice) => `[${keyOf(choice)}] ${CHOICE_LABELS[choice]}`).join('  ');
  for (;;) {
    const answer = await readAnswer(terminal, `${menu}: `, signal);
    if (answer === undefined) return 'deny';
    const meant = PLAIN_ANSWERS.get(answer.toLowerCase()) ?? answer.toLowerCase();
    const choice = choices.find((candidate) => [keyOf(candidate), candidate].includes(meant));
    if (choice) return choice;
    refuseAnswer(terminal, answer, choices.map(keyOf));
  }
}

function refuseAnswer(terminal: Terminal, answer: string, keys: string[]): void {
  const cause = answer && `"${oneLine(answer, 60)}" is not a choice, and was not sent to the agent. `;
  terminal.explain(`${cause}Type one of ${keys.join(', ')}.`, 'yellow');
}

function itemsOf({ items, details = [] }: EventOf<'consent_requested'>): string {
  return indented([...items.map(({ text }) => `- ${text}`), ...details].join('\n'));
}

/** Puts the agent's questions to the terminal. A number picks a choice, and the end of input declines. */
export function questionPrompts(session: Session, terminal: Terminal): (update: SessionUpdate) => void {
  let open: AbortController | undefined;

  async function prompt({ id, question, options }: EventOf<'question_asked'>, signal: AbortSignal): Promise<void> {
    terminal.tell(question, 'bold');
    for (const [index, option] of options.entries()) terminal.tell(`  [${index + 1}] ${option}`);
    const label = options.length > 0 ? 'Type a number, or an answer of your own: ' : 'Type your answer: ';
    const answer = await readValidAnswer(terminal, label, signal);
    const chosen = /^\d$/.test(answer ?? '') ? options[Number(answer) - 1] : undefined;
    if (!signal.aborted) await session.execute({ type: 'answer_question', request: id, answer: chosen ?? answer });
  }

  return (update) => {
    if (update.type !== 'event') return;
    if (update.event.type === 'user_message' && open?.signal.aborted === false)
      terminal.explain('Your message went to the agent in place of an answer.', 'yellow');
    if (update.event.type === 'question_closed') open?.abort();
    if (update.event.type !== 'question_asked') return;
    open = new AbortController();
    prompt(update.event, open.signal).catch((error: unknown) => terminal.problem(toProblem(error)));
  };
}

async function readValidAnswer(terminal: Terminal, label: string, signal: AbortSignal): Promise<string | undefined> {
  for (;;) {
    const answer = await readAnswer(terminal, label, signal, IN_PLACE_OF_ANSWER);
    if (answer && answer.length > MAX_ANSWER_CHARACTERS)
      terminal.warn(`Use at most ${MAX_ANSWER_CHARACTERS} characters.`);
    else if (answer !== '') return answer;
  }
}
