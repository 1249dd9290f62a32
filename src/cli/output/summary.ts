import type { Session } from '../../harness/harness';
import { costText, usageText } from '../../harness/protocol/cost';
import type { BodyOf } from '../../harness/protocol/events';
import type { FileChange, Review } from '../../harness/protocol/review';
import { leftOpenText } from '../../harness/protocol/tasks';
import { pluralize } from '../../harness/protocol/wording';
import { statusParagraphs } from './checks';
import type { Terminal } from './terminal';
import { columns, oneLine } from './text';

type Outcome = BodyOf<'turn_ended'>['outcome'];

const MAX_LISTED = 20;
const OUTCOMES: Record<Outcome, string> = {
  done: 'is done',
  stopped: 'was stopped',
  limit: 'reached a limit',
  failed: 'failed',
};

const UNPROVEN: Record<string, string> = { checks_failed: 'ended with failing checks', not_checked: 'ended unchecked' };

/** Closes a turn: how it ended, what waits for review, and what to type next. */
export async function reportSummary(
  session: Session,
  { outcome, openTasks, problem }: BodyOf<'turn_ended'>,
  terminal: Terminal,
): Promise<void> {
  const review = await session.review();
  const { files } = review;
  const pending = files.length === 0 ? 'No pending changes.' : `${pluralize(files.length, 'file')} to review:`;
  const ended =
    outcome === 'done' && openTasks ? 'ended with tasks open' : (UNPROVEN[problem?.code ?? ''] ?? OUTCOMES[outcome]);
  terminal.tell(`\nSession ${session.id} ${ended}. ${pending}`, 'bold');
  if (files.length > 0) terminal.tell(columns(files.slice(0, MAX_LISTED).map(fileRow)));
  if (files.length > MAX_LISTED) terminal.tell(`  and ${files.length - MAX_LISTED} more`);
  if (openTasks) terminal.warn([leftOpenText(openTasks), ...openTasks.map((text) => oneLine(text))].join('\n  '));
  warnAboutReview(session.id, review, terminal);
  for (const paragraph of statusParagraphs(session.id, await session.checks())) terminal.tell(...paragraph);

  const { total } = session.cost;
  if (total.requests > 0) terminal.tell(`Session cost: ${costText(total)}, for ${usageText(total)}`, 'dim');

  const ways = terminal.interactive ? ['review', 'diff', 'accept'] : ['status', 'diff', 'accept', 'reject'];
  const next = files.length + review.conflicts.length > 0 ? ways.map((name) => `belay ${name} ${session.id}`) : [];
  next.push(`belay resume ${session.id}${outcome === 'done' ? ' "message"' : problem?.extension ? ' --extend' : ''}`);
  terminal.tell(`Next: ${next.join('\n      ')}`, 'dim');
}

/** What a patch or a list of files does not show. */
export function warnAboutReview(sessionId: string, review: Review, terminal: Terminal): void {
  const { files, conflicts, undelivered, branchSwitch } = review;
  const warnings = [
    ...(review.unsavedWork ? [unsavedWorkWarning(sessionId)] : []),
    ...(branchSwitch ? [branchWarning(sessionId, branchSwitch)] : []),
    ...conflicts.map(
      ({ id, path, line }) =>
        `${path}:${line}: a change in your folder displaced one of the agent's. Decide with: belay resolve ${sessionId} ${id} take|drop|redo`,
    ),
    ...files.flatMap(({ path, flag }) => (flag ? [`${path} is flagged: ${flag}`] : [])),
    ...files.flatMap(({ path, clash }) => (clash ? [`${path}: ${clash}`] : [])),
    ...undelivered.map(({ path, reason }) => `${path} stays in the sandbox: ${reason}`),
  ];
  for (const warning of warnings.slice(0, MAX_LISTED)) terminal.warn(oneLine(warning));
  if (warnings.length > MAX_LISTED)
    terminal.warn(`${warnings.length - MAX_LISTED} more; "belay status ${sessionId}" has all.`);
}

export function unsavedWorkWarning(sessionId: string): string {
  return `A command was cut off before its changes were saved, so work may wait in the sandbox. To get it: belay resume ${sessionId}`;
}

export function branchWarning(sessionId: string, { from, to }: NonNullable<Review['branchSwitch']>): string {
  return `Sync and accept are paused: the folder is on ${to}, and the session on ${from}. Switch back, or run: belay sync ${sessionId} --follow-branch`;
}

export function fileRow({ status, path, oldPath, binary, linesAdded, linesRemoved }: FileChange): string[] {
  return [
    `  ${status}`,
    oneLine(oldPath ? `${oldPath} -> ${path}` : path),
    binary ? 'binary' : `+${linesAdded} -${linesRemoved}`,
  ];
}
