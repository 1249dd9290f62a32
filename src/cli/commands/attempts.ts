import { setImmediate } from 'node:timers/promises';
import type { Command } from '@commander-js/extra-typings';
import { Queue } from '../../base/async';
import { Problem } from '../../base/problem';
import type { Attempts, Session } from '../../harness/harness';
import { comparisonTable, outdatedText, type Attempt, type Ranking } from '../../harness/protocol/attempts';
import type { CommandOf } from '../../harness/protocol/commands';
import { costText, totalOf } from '../../harness/protocol/cost';
import type { SessionEvent, SessionUpdate } from '../../harness/protocol/events';
import { presentEvent, titleAndBody } from '../../harness/protocol/presenter';
import { callTitle } from '../../harness/protocol/tools';
import { formatList } from '../../harness/protocol/wording';
import { addCommand, repeatable, selectionOf, usageProblem } from '../input/arguments';
import { discardTypingOnExit, hasKeyboard, isReadByAnother, LineKeyboard, reportUnsent } from '../input/keyboard';
import { abortOnSignal } from '../input/process-input';
import { canAsk, consentPrompts, questionPrompts } from '../input/prompts';
import { EXIT } from '../output/exit-status';
import type { Terminal } from '../output/terminal';
import { columns, oneLine } from '../output/text';
import type { CliContext } from './cli-context';
import { reportEnding, TRUST_PROJECT_HELP, type TurnFlags } from './turn';

const LINE_BYTES = 200;

/** The commands for attempts that have run: to compare them, take from one, and keep one. */
export function addAttemptCommands(program: Command, cli: CliContext): void {
  const { terminal } = cli;

  addCommand(program, 'attempts <session>', 'Compare the attempts that a session is one of, or keep that one', [
    'last',
    '3f9c2a7d10 --keep',
  ])
    .option('--keep', 'Go on with this attempt, and delete the others')
    .option('--rank', 'Check and rank them again, as they are now')
    .option('--trust-project', TRUST_PROJECT_HELP)
    .option('--json', 'Print the ranking as JSON')
    .action((name, flags) =>
      cli.withSession(name, async (session) => {
        const attempt = requireAttempt(session);
        if (flags.keep) {
          const { removed } = await session.execute({ type: 'keep_attempt' });
          return terminal.print(`Kept attempt ${attempt.number}. Deleted: ${removed.join(', ') || 'none'}.`);
        }
        const ranking = (!flags.rank && attempt.ranking) || (await rankAgain(cli, session, flags.trustProject));
        if (flags.json) terminal.json(ranking);
        else terminal.print(comparisonText(ranking));
        const outdated = outdatedText(cli.harness.attemptSummaries(attempt));
        if (outdated) terminal.warn(`${outdated} Rank them again: belay attempts ${session.id} --rank`);
      }),
    );

  addCommand(program, 'take <session> <attempt> [PATH...]', "Bring another attempt's files or hunks into this one", [
    'last 2 test/cart.test.js',
    'last 3 --hunk 3f9c2a7d10be',
  ])
    .addOption(repeatable('--hunk <ID>', 'Take this hunk; "belay status" of that attempt gives the ids'))
    .action((name, number, paths, { hunk }) =>
      cli.withSession(name, async (session) => {
        const { sessions, number: own } = requireAttempt(session);
        const source = /^\d$/.test(number) ? sessions[Number(number) - 1] : undefined;
        if (source === undefined || source === session.id)
          throw usageProblem(`Give the number of another attempt: 1 to ${sessions.length}, but not ${own}.`, 'take');
        if (paths.length === 0 && !hunk) throw usageProblem('Name the files or hunks to take, or "." for all.', 'take');
        await cli.withSession(source, async (other) => {
          const selection = await selectionOf(paths, hunk, other, cli.cwd);
          const taken = await session.execute({ type: 'take_changes', from: Number(number), ...selection });
          if (taken.decisionId === undefined) return terminal.print('This attempt has those changes already.');
          terminal.print(oneLine(`Took changes to ${formatList(taken.paths)} from attempt ${number}.`, 2000));
          terminal.tell(
            `Next: belay check ${session.id}\n      belay undo ${session.id} --decision ${taken.decisionId}`,
            'dim',
          );
        });
      }),
    );
}

/** Runs the attempts, compares them, and reports the one that ranks first as a single turn would be. */
export async function runAttempts(
  { terminal }: CliContext,
  attempts: Attempts<Session>,
  command: Omit<CommandOf<'send'>, 'settings'>,
  flags: TurnFlags,
): Promise<void> {
  const { sessions } = attempts;
  const { json, trustProject } = flags;
  const signal = abortOnSignal(terminal);
  const steer = (text: string): void =>
    void attempts.steer({ type: 'send', text, trustProject }).then(
      () => terminal.tell('Sent to every attempt.', 'dim'),
      () => reportUnsent(text, terminal),
    );
  if (hasKeyboard() && !isReadByAnother()) new LineKeyboard(terminal, steer, () => false).open();
  else discardTypingOnExit();
  try {
    for (const { id, events, settings, attempt } of sessions) {
      if (json) for (const event of events) terminal.json({ ...event, attempt: attempt?.number });
      else terminal.tell(`Attempt ${attempt?.number}: session ${id}, ${settings.model}`, 'dim');
    }
    const unsubscribe = watch(sessions, terminal, json);
    const { ranking, first, ending, wasStopped } = await attempts
      .run({ ...command, trustProject }, { signal })
      .finally(unsubscribe);
    // An accept deletes the others.
    await Promise.all(sessions.filter((each) => each !== first).map((each) => each.close()));
    if (!json) {
      terminal.tell(`\n${comparisonText(ranking)}\n`);
      if (ending.text && !first.settings.outputSchema) terminal.reply(ending.text);
      terminal.endReply();
    }
    await reportEnding(first, ending, flags, wasStopped ? AbortSignal.abort() : signal, terminal);
    const next = wasStopped
      ? [`attempts ${first.id} --rank`]
      : [`take ${first.id} ATTEMPT PATH`, 'attempts SESSION --keep'];
    if (!json && first.attempt) terminal.tell(next.map((words) => `      belay ${words}`).join('\n'), 'dim');
  } finally {
    await Promise.all(sessions.map((session) => session.close()));
  }
}

function requireAttempt({ id, attempt }: Session): Attempt {
  if (attempt) return attempt;
  throw new Problem(
    'usage',
    `Session ${id} is not one of several attempts.`,
    'Start some: belay run "task" --attempts 3',
  );
}

/** Opens the other attempts of a session. The caller closes them. */
export function withItsAttempts({ harness, cwd }: CliContext, session: Session): Promise<Session[]> {
  const summaries = harness.attemptSummaries(requireAttempt(session));
  return Promise.all(summaries.map(async ({ id }) => (id === session.id ? session : harness.open(id, cwd))));
}

async function rankAgain(cli: CliContext, session: Session, trustProject?: boolean): Promise<Ranking> {
  const { harness, terminal } = cli;
  const signal = abortOnSignal(terminal);
  const sessions = await withItsAttempts(cli, session);
  const unsubscribe = watch(sessions, terminal);
  try {
    return await (await harness.attempts(sessions)).rank({ signal, trustProject });
  } finally {
    unsubscribe();
    if (signal.aborted) process.exitCode = EXIT.interrupted;
    await Promise.all(sessions.filter((each) => each !== session).map((each) => each.close()));
  }
}

function comparisonText(ranking: Ranking): string {
  const { rows, reason } = ranking;
  const table = [...comparisonTable(ranking), ['Session', ...rows.map(({ sessionId }) => sessionId)]];
  const total = `All attempts cost: ${costText(totalOf(rows.map(({ cost }) => cost)))}`;
  return `${columns(table.map((cells) => cells.map((cell) => oneLine(cell))))}\n\n${reason}\n${total}`;
}

/** Gives each thing that an attempt does one line, and asks their questions one at a time. Returns what ends that. */
function watch(sessions: Session[], terminal: Terminal, json = false): () => void {
  const questions = new Queue();
  const said = new Set<string>();
  const subscriptions = sessions.flatMap((session) => {
    const number = session.attempt?.number;
    let progress: string | undefined;
    const tell = (text: string, style?: 'dim' | 'yellow'): void =>
      terminal.tell(`[${number}] ${oneLine(text, style === 'yellow' ? 2000 : LINE_BYTES)}`, style);
    const show = (update: SessionUpdate): void => {
      if (update.type === 'progress' && update.progress && update.progress.label !== progress && !json)
        tell((progress = update.progress.label), 'dim');
      if (update.type !== 'event') return;
      const { event } = update;
      if (json) return terminal.json({ ...event, attempt: number });
      const presentation = presentEvent(event);
      if (event.type === 'reply')
        for (const call of event.content.filter((block) => block.type === 'tool_call')) tell(`> ${callTitle(call)}`);
      else if (event.type === 'turn_ended')
        tell(titleAndBody(presentation).replaceAll('\n', ' '), event.problem && 'yellow');
      else if (event.type === 'speaker_changed' || (event.type === 'checked' && presentation.icon))
        tell(presentation.title);
      // Every attempt gets the same warnings about the project.
      else if (presentation.tone === 'warning' && said.size < said.add(titleAndBody(presentation)).size)
        terminal.warn(oneLine(titleAndBody(presentation), 2000));
    };
    return [session.subscribe(show), session.subscribe(inTurn(session, terminal, questions))];
  });
  return () => subscriptions.forEach((unsubscribe) => unsubscribe());
}

/** Puts a session's questions to the terminal when those of the others have been answered, unless they are by then too. */
function inTurn(session: Session, terminal: Terminal, questions: Queue): (update: SessionUpdate) => void {
  const prompts = [consentPrompts(session, terminal), questionPrompts(session, terminal)];
  const pass = (event: SessionEvent): void => prompts.forEach((prompt) => prompt({ type: 'event', event }));
  const open = new Map<number, () => void>();
  return (update) => {
    if (update.type !== 'event') return;
    const { event } = update;
    if (event.type !== 'consent_requested' && event.type !== 'question_asked') {
      pass(event);
      if (event.type !== 'consent_answered' && event.type !== 'question_closed') return;
      open.get(event.request)?.();
      return void open.delete(event.request);
    }
    if (!canAsk()) return pass(event);
    const closed = new Promise<void>((resolve) => open.set(event.id, resolve));
    void questions.run(async () => {
      // An answer that is shared reaches the other sessions a moment after the first.
      await setImmediate();
      if (!open.has(event.id)) return;
      terminal.tell(`Attempt ${session.attempt?.number} asks:`, 'bold');
      pass(event);
      await closed;
    });
  };
}
