import type { Command } from '@commander-js/extra-typings';
import { workingFolder } from '../../base/files/project';
import type { Session } from '../../harness/harness';
import type { HistoryTarget } from '../../harness/protocol/commands';
import { costText, type Cost, type CostTotal } from '../../harness/protocol/cost';
import { pluralize } from '../../harness/protocol/wording';
import { addCommand, positiveInteger, usageProblem } from '../input/arguments';
import { changedSettingsFrom, withSettingFlags } from '../input/setting-flags';
import type { Terminal } from '../output/terminal';
import { columns, localTime, oneLine } from '../output/text';
import type { CliContext } from './cli-context';
import { rewoundAttachments } from './run';

const TO_HELP = 'Keep the first STEP model replies and their results; 0 keeps the task alone';
const BEFORE_MESSAGE_HELP = 'Go back to before your Nth message, to resume with another in its place';
const COST_HEADING = ['MODEL', 'PURPOSE', 'REQUESTS', 'INPUT', 'CACHE READ', 'CACHE WRITE', 'OUTPUT', 'COST'];

/** The commands that list, rename, rewind, fork and delete sessions, and show what they cost. */
export function addSessionCommands(program: Command, cli: CliContext): void {
  const { harness, terminal } = cli;

  addCommand(program, 'sessions', "List this folder's sessions, newest first", ['--all'])
    .option('--all', 'List the sessions of every folder')
    .option('--json', 'Print a JSON array')
    .action((flags) => listSessions(cli, flags));

  addCommand(program, 'rename <session> <"name">', 'Give a session the name that lists show', [
    'last "Redis cache"',
  ]).action((name, title) =>
    cli.withSession(name, async (session) => {
      await session.execute({ type: 'rename', title });
      terminal.print(`Session ${session.id} is named "${session.title}".`);
    }),
  );

  addCommand(program, 'cost [session]', "Show a session's tokens and cost by model and purpose, or else today's", [
    'last',
  ])
    .option('--json', 'Print the same as JSON')
    .action((name, { json }) =>
      name === undefined
        ? reportCost(cli, undefined, json)
        : cli.withSession(name, (session) => reportCost(cli, { id: session.id, ...session.cost }, json)),
    );

  addCommand(program, 'rewind <session>', "Take a session's conversation and pending changes back to a step", [
    'last --to 3',
    'last --before-message 2',
  ])
    .option('--to <STEP>', TO_HELP)
    .option('--before-message <N>', BEFORE_MESSAGE_HELP, positiveInteger('--before-message'))
    .action((name, flags) =>
      cli.withSession(name, async (session) => {
        const to = historyTarget('rewind', flags, session);
        const { step, notRestored } = await session.execute({ type: 'rewind', to });
        terminal.print(`Session ${session.id} is back at step ${step}.`);
        for (const text of notRestored) terminal.warn(text);
        tellHowToGoOn(session, to, terminal);
      }),
    );

  const fork = addCommand(program, 'fork <session>', 'Start a new session from a step of another, and print its id', [
    'last --to 3 --effort high',
  ])
    .option('--to <STEP>', TO_HELP)
    .option('--before-message <N>', BEFORE_MESSAGE_HELP, positiveInteger('--before-message'));
  withSettingFlags(fork).action((name, flags) =>
    cli.withSession(name, async (source) => {
      const target = historyTarget('fork', flags, source);
      const inherited = { ...source.settings, ...('beforeMessage' in target && { mode: undefined }) };
      const session = await harness.fork(source.id, target, changedSettingsFrom(flags, inherited));
      await session.close();
      terminal.print(session.id);
      tellHowToGoOn(session, target, terminal);
    }),
  );

  addCommand(program, 'rm <session>', 'Delete a session, with its pending changes and its sandbox', ['last']).action(
    async (name) => {
      const { id, others, warnings } = await harness.remove(name, cli.cwd);
      terminal.print(
        `Removed session ${id}${others.length > 0 ? `, and ${pluralize(others.length, 'other attempt')}` : ''}.`,
      );
      for (const warning of warnings) terminal.warn(warning);
    },
  );
}

async function listSessions(
  { harness, terminal, cwd }: CliContext,
  { all, json }: { all?: boolean; json?: boolean },
): Promise<void> {
  const found = await harness.list(all ? undefined : cwd);
  const rows = found.map(({ id, updatedAt, status, steps, pendingFiles, cost, root, folder, title, attempt }) => [
    ...[id, localTime(updatedAt).slice(0, -3), status, String(steps), String(pendingFiles)],
    cost ? costText(cost) : '-',
    ...(all ? [oneLine(workingFolder({ root, folder }))] : []),
    `${oneLine(title, 60)}${attempt ? ` (${attempt.sessions.length} attempts)` : ''}`,
  ]);
  const heading = ['ID', 'UPDATED', 'STATUS', 'STEPS', 'PENDING', 'COST', ...(all ? ['FOLDER'] : []), 'TASK'];
  if (json) terminal.json(found);
  else if (found.length > 0) terminal.print(columns([heading, ...rows]));
  else terminal.tell(all ? 'No sessions.' : `No sessions for ${oneLine(cwd)}. --all lists those of every folder.`);
}

function reportCost(
  { harness, terminal }: CliContext,
  session: (Cost & { id: string }) | undefined,
  json = false,
): void {
  const today = harness.costToday();
  if (json) return terminal.json({ session, today });
  const { rows, total } = session ?? today;
  const lines = rows.map((row) => [oneLine(row.model), row.purpose, ...costCells(row)]);
  if (rows.length > 0) terminal.print(columns([COST_HEADING, ...lines]));
  if (session) terminal.print(`Session ${session.id}: ${rows.length > 0 ? costText(total) : 'no requests on record'}`);
  terminal.print(`Today, all sessions: ${costText(today.total)}`);
  if (total.estimatedRequests > 0)
    terminal.tell(`Estimated, as the server gave no count: ${total.estimatedRequests} of the requests.`, 'dim');
  if (total.unpricedRequests > 0)
    terminal.tell('To price a model from here on, add it to "prices" in config.json in the store.', 'dim');
}

function costCells(total: CostTotal): string[] {
  const counts = [total.requests, total.inputTokens, total.cacheReadTokens, total.cacheWriteTokens, total.outputTokens];
  return [...counts.map((count) => count.toLocaleString('en-US')), costText(total)];
}

function historyTarget(
  command: string,
  { to, beforeMessage }: { to?: string; beforeMessage?: number },
  session: Session,
): HistoryTarget {
  if (to !== undefined && beforeMessage === undefined) {
    if (/^\d{1,9}$/.test(to)) return { step: Number(to) };
    throw usageProblem(`--to cannot be "${to}": a step is a whole number.`, command);
  }
  if (to !== undefined || beforeMessage === undefined)
    throw usageProblem(`${command} needs either --to STEP or --before-message N.`, command);
  const messages = session.events.filter(({ type }) => type === 'user_message');
  const message = messages[beforeMessage - 1];
  if (!message) throw usageProblem(`This session has ${pluralize(messages.length, 'message')}.`, command);
  return { beforeMessage: message.id };
}

/** After a rewind or a fork, says how to continue, and which mode and attachments the next message inherits. */
function tellHowToGoOn(session: Session, target: HistoryTarget, terminal: Terminal): void {
  if ('beforeMessage' in target) {
    const { images = [], attachments = [] } = rewoundAttachments(session) ?? {};
    const kept = [
      ...attachments.map(({ label }) => oneLine(label)),
      ...(images.length > 0 ? [pluralize(images.length, 'image')] : []),
    ];
    terminal.tell(`Your next message runs in ${session.settings.mode ?? 'act'} mode.`);
    if (kept.length > 0) terminal.tell(`It is sent with ${kept.join(', ')}, unless you pass --no-attach.`);
  }
  terminal.tell(`Next: belay resume ${session.id} ["message"]`, 'dim');
}
