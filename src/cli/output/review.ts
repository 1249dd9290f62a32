import type { Decision } from '../../harness/protocol/commands';
import { deliveryText } from '../../harness/protocol/git';
import { ON_DELIVERED_BRANCH, type FileChange, type Review, type Skipped } from '../../harness/protocol/review';
import { formatList, pluralize } from '../../harness/protocol/wording';
import { commitStep, continuationText, seriesLines } from './commits';
import { EXIT } from './exit-status';
import { fileRow, hunkLocation } from './hunk';
import type { Terminal } from './terminal';
import { columns, indented, localTime, oneLine } from './text';

/* How pending changes, conflicts and decisions are printed. */

const EXCERPT_BYTES = 60;
const MAX_WARNINGS = 20;
const REVISION_NAMES = {
  reject: 'reject',
  drop: 'keep mine',
  take: "use agent's",
  redo: 'redo',
  copy: 'take from an attempt',
};

/** Lists all that waits for a decision, with the ids that the other commands take. */
export function reportStatus(sessionId: string, review: Review, terminal: Terminal): void {
  const { files, conflicts, skipped, undelivered, branchSwitch, undoable, revisions } = review;
  const { commits: series, deliveries = [] } = review;
  const hunks = files.reduce((sum, file) => sum + file.hunks.length, 0);
  const pending = [
    ...(hunks > 0 ? [`${pluralize(hunks, 'hunk')} in ${pluralize(files.length, 'file')}`] : []),
    ...(series?.commits.length ? [pluralize(series.commits.length, 'commit')] : []),
  ];
  const continues = series?.continues;
  const state =
    series && continues !== undefined
      ? continuationText(continues, series)
      : `has ${pending.join(' and ') || (conflicts.length > 0 ? pluralize(conflicts.length, 'conflict') : 'nothing')} to review`;
  terminal.print(`Session ${sessionId} ${state}.`, 'bold');
  if (branchSwitch) terminal.print(oneLine(branchWarning(sessionId, branchSwitch)), 'yellow');
  if (continues !== undefined) {
    reportCommits(sessionId, review, terminal);
    if (hunks > 0)
      terminal.print(`\nHow the agent's files differ from yours, which are not on ${oneLine(continues)}:`, 'bold');
  }
  for (const file of files) reportFile(file, terminal);
  if (hunks > 0) terminal.print(`\nTo decide on one hunk: belay accept|reject ${sessionId} --hunk ID`, 'dim');
  if (continues === undefined) reportCommits(sessionId, review, terminal);

  const section = (title: string, rows: string[][]): void => {
    if (rows.length === 0) return;
    terminal.print(`\n${title}`, 'bold');
    terminal.print(columns(rows.map((row) => ['', ...row.map((cell) => oneLine(cell))])));
  };
  const reasons = (paths: Skipped[]): string[][] => paths.map(({ path, reason }) => [path, reason]);
  section(
    `Conflicts with your own changes (belay resolve ${sessionId} ID mine|agent|redo):`,
    conflicts.map(({ id, path, line, text }) => [id, `${path}:${line}`, excerpt(text)]),
  );
  section('Not delivered from the sandbox:', reasons(undelivered));
  section("Left out of the agent's copy:", reasons(skipped));
  section(
    `Commits that can be undone (belay undo ${sessionId} --decision ID):`,
    deliveries.map((delivery) => [
      String(delivery.id),
      localTime(delivery.at),
      deliveryText(delivery),
      formatList(delivery.commits.map(({ id }) => id.slice(0, 7))),
    ]),
  );
  const plainAccepts = undoable.filter(({ id }) => !deliveries.some(({ acceptId }) => acceptId === id));
  section(
    `Accepts that can be undone (belay undo ${sessionId} --accept ID):`,
    plainAccepts.map(({ id, at, paths }) => [String(id), localTime(at), formatList(paths)]),
  );
  section(
    `Other decisions that can be undone (belay undo ${sessionId} --decision ID):`,
    revisions.map(({ id, at, kind, changed }) => [
      String(id),
      localTime(at),
      REVISION_NAMES[kind],
      formatList(changed.paths, changed.count),
    ]),
  );
}

function reportCommits(sessionId: string, review: Review, terminal: Terminal): void {
  const { commits: series, commitMessage } = review;
  const step = commitStep(sessionId, review);
  if (series) {
    terminal.print(`\nCommits, oldest first${step ? ` (${step})` : ''}:`, 'bold');
    for (const line of seriesLines(series)) terminal.print(...line);
  } else if (commitMessage !== undefined) {
    terminal.print(`\nThe message for a commit (change it with: belay reword ${sessionId} 1):`, 'bold');
    terminal.print(indented(commitMessage));
  }
}

function reportFile(file: FileChange, terminal: Terminal): void {
  terminal.print(`\n${fileRow(file).join('  ').trimStart()}`, 'cyan');
  if (file.flag && file.flag !== ON_DELIVERED_BRANCH) terminal.print(`  flagged: ${oneLine(file.flag)}`, 'yellow');
  if (file.clash) terminal.print(`  clash: ${oneLine(file.clash)}`, 'yellow');
  const rows = file.hunks.map((hunk) => {
    const author = hunk.step === undefined ? 'yours' : `step ${hunk.step}`;
    return ['', hunk.id, hunkLocation(hunk), author, excerpt(hunk.text)];
  });
  terminal.print(columns(rows));
  for (const { id, findings = [] } of file.hunks)
    for (const { severity, text } of findings)
      terminal.print(`  judge, ${severity} in ${id}: ${oneLine(text)}`, 'yellow');
}

/** The first added line that is not blank, or else the first line. */
function excerpt(text: string): string {
  const line = /^\+.*\S.*$/m.exec(text)?.[0] ?? text.split('\n', 1)[0] ?? '';
  return oneLine(line.replace(/\s+/g, ' ').trim(), EXCERPT_BYTES);
}

/**
 * Prints a decision's result and returns the exit status. `quiet` prints to stderr, to leave stdout to a run's output.
 */
export function reportDecision(
  verb: 'Accepted' | 'Rejected' | 'Undid',
  decision: Decision,
  terminal: Terminal,
  { quiet = false } = {},
): number {
  const { hunks, paths, held, undoneCommits } = decision;
  const text =
    paths.length === 0
      ? `${verb} nothing${held.length === 0 ? ': no such change is pending' : ''}.`
      : [
          `${verb} ${pluralize(hunks, 'hunk')} in ${pluralize(paths.length, 'file')}:`,
          ...paths.map((path) => `  ${oneLine(path)}`),
        ].join('\n');
  if (undoneCommits) terminal.print(`Took back ${oneLine(undoneCommits)}.`);
  if (quiet) terminal.tell(text);
  else if (paths.length > 0 || !undoneCommits) terminal.print(text);
  warnAboutDecision(decision, terminal);
  if (held.some(({ why }) => why === 'flagged')) terminal.tell('To accept a flagged file, give its own path.');
  return held.some(({ why }) => why === 'conflicted' || why === 'unwritable') ? EXIT.conflict : EXIT.done;
}

export function warnAboutDecision({ warnings, held, gitReminder, installs = [] }: Decision, terminal: Terminal): void {
  for (const { text } of installs) terminal.tell(oneLine(text), 'cyan');
  for (const warning of warnings) if (warning !== gitReminder) terminal.warn(warning);
  if (gitReminder) terminal.tell(gitReminder);
  for (const { path, reason } of held) terminal.warn(oneLine(`${path} is still pending: ${reason}`));
}

/** Warns of what a patch or a file list does not show, such as conflicts and flagged files. */
export function warnAboutReview(sessionId: string, review: Review, terminal: Terminal): void {
  const { files, conflicts, undelivered, branchSwitch } = review;
  const warnings = [
    ...(review.unsavedWork ? [unsavedWorkWarning(sessionId)] : []),
    ...(branchSwitch ? [branchWarning(sessionId, branchSwitch)] : []),
    ...conflicts.map(
      ({ id, path, line }) =>
        `${path}:${line}: your change conflicts with the agent's. Resolve it with: belay resolve ${sessionId} ${id} mine|agent|redo`,
    ),
    ...files.flatMap(({ path, flag }) => (flag && flag !== ON_DELIVERED_BRANCH ? [`${path} is flagged: ${flag}`] : [])),
    ...files.flatMap(({ path, clash }) => (clash ? [`${path}: ${clash}`] : [])),
    ...undelivered.map(({ path, reason }) => `${path} stays in the sandbox: ${reason}`),
  ];
  for (const warning of warnings.slice(0, MAX_WARNINGS)) terminal.warn(oneLine(warning));
  if (warnings.length > MAX_WARNINGS)
    terminal.warn(`${warnings.length - MAX_WARNINGS} more; "belay status ${sessionId}" has all.`);
}

/** Like `warnAboutReview`, where `/review` is the way to resolve a conflict. */
export function warnInConversation(sessionId: string, review: Review, terminal: Terminal): void {
  for (const { path, line } of review.conflicts)
    terminal.warn(oneLine(`${path}:${line} has a conflict with your own change. /review shows both.`));
  warnAboutReview(sessionId, { ...review, conflicts: [] }, terminal);
}

export function unsavedWorkWarning(sessionId: string): string {
  return `A command was cut off before its changes were saved, so work may wait in the sandbox. To get it: belay resume ${sessionId}`;
}

export function branchWarning(sessionId: string, { from, to }: NonNullable<Review['branchSwitch']>): string {
  return `Sync and accept are paused: the folder is on ${to}, and the session on ${from}. Switch back, or run: belay sync ${sessionId} --follow-branch`;
}
