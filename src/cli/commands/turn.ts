import { setFlagsFromString } from 'node:v8';
import type { Command, InferCommandArguments } from '@commander-js/extra-typings';
import { messageOf, Problem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import type { CommandOf, CommandResults } from '../../harness/protocol/commands';
import { costText, usageText } from '../../harness/protocol/cost';
import type { ProblemReport, SessionUpdate } from '../../harness/protocol/events';
import type { FileChange, Review } from '../../harness/protocol/review';
import { leftOpenText } from '../../harness/protocol/todo';
import { pluralize } from '../../harness/protocol/wording';
import { addCommand } from '../input/arguments';
import { stopOnSignal } from '../input/process-input';
import { consentPrompts, questionPrompts } from '../input/prompts';
import { withSettingFlags } from '../input/setting-flags';
import { statusParagraphs } from '../output/checks';
import { commitRow, commitStep, continuationText, seriesRemarks, warnOfCommitsLeft } from '../output/commits';
import { EXIT, exitStatusOf, reportProblem } from '../output/exit-status';
import { fileRow } from '../output/hunk';
import { liveView, type ViewOptions } from '../output/live-view';
import { reportDecision, warnAboutReview } from '../output/review';
import type { Terminal } from '../output/terminal';
import { columns, oneLine, visibleJson } from '../output/text';
import type { CliContext } from './cli-context';
import { executeSteered } from './steering';

/* What the commands that run a turn share: their flags, the display of the turn, and its closing summary. */

const MAX_LISTED = 20;
const LONG_SESSION_REQUESTS = 40;

const OUTCOMES: Record<Ending['outcome'], string> = {
  done: 'is done',
  stopped: 'was stopped',
  limit: 'reached a limit',
  failed: 'failed',
};
const CHECK_OUTCOMES: Record<string, string> = {
  checks_failed: 'ended with failing checks',
  not_checked: 'ended unchecked',
};

export const TRUST_PROJECT_HELP =
  "Agree, for this run, to the setup, services, hosts and files that the project asks for, the system packages that the agent asks for, and a subfolder's whole repository";
export const JSON_EVENTS_HELP = "Print the session's events as JSON Lines, and nothing else, on stdout";

export type TurnFlags = {
  trustProject?: true;
  preview?: number[];
  accept?: true;
  outputSchema?: string;
  json?: true;
};

type Ending = CommandResults['send'];

/** Like `addCommand`, with the flags of every setting and of a turn. */
export function addTurnCommand<Usage extends string>(
  program: Command,
  usage: Usage,
  summary: string,
  examples: string[],
): Command<[...InferCommandArguments<Usage>], TurnFlags> {
  return withSettingFlags(addCommand(program, usage, summary, examples))
    .optionsGroup('Permissions:')
    .option('--trust-project', TRUST_PROJECT_HELP)
    .optionsGroup('Sandbox:')
    .option('--preview <PORT>', 'Reach this port of the sandbox on localhost while the turn runs (repeatable)', addPort)
    .optionsGroup('Result:')
    .option('--accept', 'If the turn ends as done, accept all but flagged files, if just that passes the checks')
    .option('--output-schema <FILE>', 'End in JSON that fits this JSON Schema, alone on stdout')
    .option('--json', JSON_EVENTS_HELP)
    .optionsGroup('');
}

/** Runs one turn, shows it as it happens, and sets the exit status. */
export async function executeAndReport(
  session: Session,
  command: CommandOf<'send' | 'compact'>,
  flags: TurnFlags,
  cli: CliContext,
): Promise<void> {
  const { json, preview = [], trustProject } = flags;
  const { terminal } = cli;
  const repliesAside = (command.settings ?? session.settings).outputSchema !== undefined;
  const unsubscribe = watchTurn(session, terminal, { json, repliesAside });
  const interrupted = stopOnSignal(session, terminal);
  try {
    for (const port of preview) await session.execute({ type: 'preview', port });
    const trusted = command.type === 'send' ? { ...command, trustProject } : command;
    await reportEnding(session, await executeSteered(cli, session, trusted, interrupted), flags, interrupted, terminal);
  } finally {
    unsubscribe();
  }
}

/** Says how a turn ended, accepts its changes if the flags ask for that, and sets the exit status. */
export async function reportEnding(
  session: Session,
  ending: Ending & { answer?: string },
  { json, accept, trustProject }: TurnFlags,
  interrupted: AbortSignal,
  terminal: Terminal,
): Promise<void> {
  if (ending.answer !== undefined && !json) terminal.print(visibleJson(ending.answer));
  if (ending.problem) terminal.problem(terminal.interactive && !json ? beforeVerdict(ending.problem) : ending.problem);
  let status = interrupted.aborted ? EXIT.interrupted : statusOf(ending);
  if (accept && status === EXIT.done) status = await autoAccept(session, trustProject, interrupted, terminal);
  if (!json) await reportSummary(session, ending, terminal);
  process.exitCode = status;
}

/** A turn's problem, less the failed checks that the verdict after it lists. */
export function beforeVerdict(problem: ProblemReport): ProblemReport {
  return problem.code === 'checks_failed' ? { ...problem, message: 'The checks do not pass.' } : problem;
}

/** Shows what a session does, and asks its questions, until the returned function is called. */
export function watchTurn(
  session: Session,
  terminal: Terminal,
  { json, ...view }: ViewOptions & { json?: boolean },
): () => void {
  const display = json ? [jsonEvents(terminal)] : [liveView(terminal, view), imageFiles(session, terminal)];
  const listeners = [...display, consentPrompts(session, terminal), questionPrompts(session, terminal), limitHeap];
  return session.subscribe((update) => listeners.forEach((listener) => listener(update)));
}

/**
 * Each request is a large string that soon dies, and V8 lets the heap grow to twice what a long session needs. These flags would
 * slow the start, so they wait until the session has shown itself to be long.
 */
function limitHeap(update: SessionUpdate): void {
  if (update.type !== 'event' || update.event.type !== 'request' || update.event.number % LONG_SESSION_REQUESTS !== 0)
    return;
  setFlagsFromString('--optimize-for-size');
  setFlagsFromString('--semi-space-growth-factor=1');
}

function addPort(text: string, earlier: number[] = []): number[] {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= 65535) return [...earlier, Number(text)];
  throw new Problem('usage', `--preview cannot be "${text}".`, 'Give a port from 1 to 65535.');
}

function jsonEvents(terminal: Terminal): (update: SessionUpdate) => void {
  return (update) => {
    if (update.type === 'event') terminal.json(update.event);
  };
}

/** A terminal cannot show an image in a tool's result, so this saves each one and prints its path. */
function imageFiles(session: Session, terminal: Terminal): (update: SessionUpdate) => void {
  return (update) => {
    if (update.type !== 'event' || update.event.type !== 'tool_result') return;
    for (const block of update.event.content) {
      try {
        if (block.type === 'image') terminal.tell(`    Image: ${session.saveImage(block)}`, 'dim');
      } catch (error) {
        terminal.warn(`The image could not be saved: ${messageOf(error)}.`);
      }
    }
  };
}

function statusOf({ outcome, problem }: Ending): number {
  if (outcome === 'failed') return exitStatusOf(problem?.code ?? 'internal');
  return { done: EXIT.done, limit: EXIT.limit, stopped: EXIT.interrupted }[outcome];
}

/** Resolves to the exit status. The session decides whether the work may be accepted. */
async function autoAccept(
  session: Session,
  trustProject: boolean | undefined,
  interrupted: AbortSignal,
  terminal: Terminal,
): Promise<number> {
  const { files, conflicts } = await session.review();
  if (files.length + conflicts.length === 0) {
    await warnOfCommitsLeft(session, { paths: [], held: [] }, terminal);
    return EXIT.done;
  }
  try {
    const before = await session.checks();
    const decision = await session.execute({ type: 'auto_accept', trustProject });
    // With nothing left pending, the closing summary would not say that the accepted changes were never checked.
    if (before.verdict === 'no_checks' && decision.held.length === 0)
      for (const paragraph of statusParagraphs(session.id, before, terminal)) terminal.tell(...paragraph);
    const status = reportDecision('Accepted', decision, terminal, { quiet: true });
    await warnOfCommitsLeft(session, decision, terminal);
    return status;
  } catch (error) {
    return interrupted.aborted ? EXIT.interrupted : reportProblem(error, terminal);
  }
}

/** Says how the turn ended, what waits for review, and what to type next. */
async function reportSummary(
  session: Session,
  { outcome, openTasks, problem }: Ending,
  terminal: Terminal,
): Promise<void> {
  const review = await session.review();
  const { files, commits: series } = review;
  const commits = series?.commits ?? [];
  const noFiles = commits.length > 0 ? 'No file is pending.' : 'No pending changes.';
  const pending = files.length === 0 ? noFiles : `${pluralize(files.length, 'file')} to review:`;
  const ended =
    outcome === 'done' && openTasks
      ? 'ended with tasks open'
      : (CHECK_OUTCOMES[problem?.code ?? ''] ?? OUTCOMES[outcome]);
  if (series?.continues !== undefined) {
    terminal.tell(`\nSession ${session.id} ${ended}. It ${continuationText(series.continues, series)}.`, 'bold');
    for (const [index, commit] of commits.slice(0, MAX_LISTED).entries()) {
      terminal.tell(commitRow(commit, index).join('  '));
      tellFiles(commit.files, terminal, ['']);
    }
  } else {
    terminal.tell(`\nSession ${session.id} ${ended}. ${pending}`, 'bold');
    tellFiles(files, terminal);
    if (commits.length > 0) {
      terminal.tell(`${pluralize(commits.length, 'commit')} to review:`, 'bold');
      terminal.tell(columns(commits.slice(0, MAX_LISTED).map((commit, index) => commitRow(commit, index))));
    }
  }
  if (commits.length > MAX_LISTED) terminal.tell(`  and ${commits.length - MAX_LISTED} more`);
  for (const remark of series ? seriesRemarks(series) : []) terminal.warn(remark);
  if (openTasks) terminal.warn([leftOpenText(openTasks), ...openTasks.map((text) => oneLine(text))].join('\n  '));
  warnAboutReview(session.id, review, terminal);
  for (const paragraph of statusParagraphs(session.id, await session.checks(), terminal))
    terminal.explain(...paragraph);

  const { total } = session.cost;
  if (total.requests > 0) terminal.tell(`Session cost: ${costText(total)}, for ${usageText(total)}`, 'dim');

  const next = reviewSteps(session.id, review, terminal);
  next.push(`belay resume ${session.id}${outcome === 'done' ? ' "message"' : problem?.extension ? ' --extend' : ''}`);
  terminal.tell(`Next: ${next.join('\n      ')}`, 'dim');
}

export function tellFiles(files: FileChange[], terminal: Terminal, margin: string[] = []): void {
  if (files.length > 0) terminal.tell(columns(files.slice(0, MAX_LISTED).map((file) => [...margin, ...fileRow(file)])));
  if (files.length > MAX_LISTED) terminal.tell(`  and ${files.length - MAX_LISTED} more`);
}

/** The commands that show and decide what waits for review. */
export function reviewSteps(sessionId: string, review: Review, { interactive }: Terminal): string[] {
  const { files, conflicts, commits: series } = review;
  const commit = commitStep(sessionId, review) ?? [];
  if (series?.continues !== undefined) {
    const diff = series.commits.length > 0 ? `belay diff ${sessionId} --commit 1` : [];
    return [`belay status ${sessionId}`, diff, commit].flat();
  }
  const hasChanges = files.length + conflicts.length > 0;
  const decisions = !hasChanges ? [] : series?.isRewritten && !series.obstacle ? ['diff'] : ['diff', 'accept'];
  const ways = interactive ? ['review', ...decisions] : ['status', ...decisions, ...(hasChanges ? ['reject'] : [])];
  return [hasChanges || series ? ways.map((name) => `belay ${name} ${sessionId}`) : [], commit].flat();
}
