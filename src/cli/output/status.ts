import type { FileChange, Hunk, Review, Skipped } from '../../harness/protocol/review';
import { formatList, pluralize } from '../../harness/protocol/wording';
import { branchWarning, fileRow } from './summary';
import type { Terminal } from './terminal';
import { columns, localTime, oneLine } from './text';

const EXCERPT_BYTES = 60;

/** All that waits for a decision, with the ids that the other commands take. */
export function reportStatus(sessionId: string, review: Review, terminal: Terminal): void {
  const { files, conflicts, skipped, undelivered, branchSwitch, undoable, revisions } = review;
  const hunks = files.reduce((sum, file) => sum + file.hunks.length, 0);
  const pending = hunks > 0 ? `${pluralize(hunks, 'hunk')} in ${pluralize(files.length, 'file')}` : 'nothing';
  terminal.print(`Session ${sessionId} has ${pending} to review.`, 'bold');
  if (branchSwitch) terminal.print(oneLine(branchWarning(sessionId, branchSwitch)), 'yellow');
  for (const file of files) reportFile(file, terminal);

  const section = (title: string, rows: string[][]): void => {
    if (rows.length === 0) return;
    terminal.print(`\n${title}`, 'bold');
    terminal.print(columns(rows.map((row) => ['', ...row.map((cell) => oneLine(cell))])));
  };
  const reasons = (paths: Skipped[]): string[][] => paths.map(({ path, reason }) => [path, reason]);
  section(
    `Displaced by changes in your folder (belay resolve ${sessionId} ID take|drop|redo):`,
    conflicts.map(({ id, path, line, text }) => [id, `${path}:${line}`, excerpt(text)]),
  );
  section('Not delivered from the sandbox:', reasons(undelivered));
  section("Left out of the agent's copy:", reasons(skipped));
  section(
    `Accepts that can be undone (belay undo ${sessionId} --accept ID):`,
    undoable.map(({ id, at, paths }) => [String(id), localTime(at), formatList(paths)]),
  );
  section(
    `Other decisions that can be undone (belay undo ${sessionId} --decision ID):`,
    revisions.map(({ id, at, kind, changed }) => [
      String(id),
      localTime(at),
      kind,
      formatList(changed.paths, changed.count),
    ]),
  );
}

function reportFile(file: FileChange, terminal: Terminal): void {
  terminal.print(`\n${fileRow(file).join('  ').trimStart()}`, 'cyan');
  if (file.flag) terminal.print(`  flagged: ${oneLine(file.flag)}`, 'yellow');
  if (file.clash) terminal.print(`  clash: ${oneLine(file.clash)}`, 'yellow');
  const rows = file.hunks.map((hunk) => {
    const author = hunk.step === undefined ? 'yours' : `step ${hunk.step}`;
    return ['', hunk.id, placeOf(hunk), author, excerpt(hunk.text)];
  });
  terminal.print(columns(rows));
  for (const { id, findings = [] } of file.hunks)
    for (const { severity, text } of findings)
      terminal.print(`  judge, ${severity} in ${id}: ${oneLine(text)}`, 'yellow');
}

/** Lines are those of the proposed file, or for a pure removal those that go. */
export function placeOf({ kind, oldStart, oldLines, newStart, newLines }: Hunk): string {
  if (kind !== 'lines') return kind === 'file' ? 'whole file' : kind;
  const [start, count] = newLines > 0 ? [newStart, newLines] : [oldStart, oldLines];
  return count > 1 ? `lines ${start}-${start + count - 1}` : `line ${start}`;
}

/** The first added line that says something, or else the first line. */
function excerpt(text: string): string {
  const line = /^\+.*\S.*$/m.exec(text)?.[0] ?? text.split('\n', 1)[0] ?? '';
  return oneLine(line.replace(/\s+/g, ' ').trim(), EXCERPT_BYTES);
}
