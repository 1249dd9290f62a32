import { spellOut } from '../../base/text/hidden';
import type { FileChange, Hunk, OpenConflict } from '../../harness/protocol/review';
import { pluralize } from '../../harness/protocol/wording';
import { headline, lineCounts, subjectOf, warningsOf } from './hunks';
import { firstLine, lastLine } from './lines';

/** What the user's own editor shows of one hunk or conflict. Lines count from 0, in the user's saved file. */
export interface Card {
  subject: { file: FileChange; hunk: Hunk } | { conflict: OpenConflict };
  /** The user's lines that would go. */
  removed?: [first: number, last: number];
  /** The card stands below this line. */
  anchor: number;
  title: string;
  /** Each is shown as a comment, under its heading. `code` is shown as a block in `language`, and `text` as it is. */
  sections: ({ heading: string; remark?: string } & ({ code: string; language: string } | { text: string }))[];
}

/** More cards than this would slow the editor down, and bury the file. */
const MAX_CARDS = 50;
const MAX_LINES_PER_SIDE = 100;
const MAX_COLUMNS = 400;

/** Whether a change can be read in the user's own file. Any other is read in a diff tab. */
export function isInline({ before, after, binary, hunks, isGenerated }: FileChange): boolean {
  const hasLines = hunks.some(({ oldLines, newLines }) => oldLines + newLines > 0);
  const isPlain = before !== null && before.kind !== 'link' && after?.kind !== 'link';
  return isPlain && hasLines && !binary && !isGenerated && hunks.length <= MAX_CARDS;
}

/** `before` and `after` are the lines of the file's two versions. */
export function hunkCards(file: FileChange, before: string[], after: string[]): Card[] {
  const warnings = warningsOf(file).map((text) => ({ heading: 'Look closely', text: spellOut(text) }));
  return file.hunks.map((hunk, index): Card => {
    const { kind, oldStart, oldLines, newStart, newLines, findings = [] } = hunk;
    const [first, last] = [firstLine(hunk, 'base'), lastLine(hunk, 'base')];
    const code = [
      ...signed('-', before.slice(oldStart - 1, oldStart - 1 + oldLines)),
      ...signed('+', after.slice(newStart - 1, newStart - 1 + newLines)),
    ].join('\n');
    const remark = [
      lineCounts(newLines, oldLines),
      subjectOf(hunk, file).trim(),
      oldLines === 0 && first === 0 && 'above line 1',
    ]
      .filter(Boolean)
      .join(' · ');
    const summary = {
      file: 'Deletes this file',
      rename: `Renames this file to ${file.path}`,
      mode: headline(hunk, file),
    };
    return {
      subject: { file, hunk },
      ...(oldLines > 0 && { removed: [first, last] }),
      anchor: kind !== 'lines' ? 0 : oldLines > 0 ? last : Math.max(first - 1, 0),
      title: file.hunks.length > 1 ? `Change ${index + 1} of ${file.hunks.length}` : 'Change',
      sections: [
        kind === 'lines'
          ? { heading: 'Belay', remark, code, language: 'diff' }
          : { heading: 'Belay', text: spellOut(summary[kind]) },
        ...warnings,
        ...findings.map(({ severity, text }) => ({ heading: 'Judge', remark: severity, text: spellOut(text) })),
      ],
    };
  });
}

export function conflictCards(conflicts: OpenConflict[], language: string): Card[] {
  return conflicts.slice(0, MAX_CARDS).map((conflict) => {
    const { line, lines, mine, theirs } = conflict;
    const side = (heading: string, text: string): Card['sections'][number] =>
      text.trim() ? { heading, code: spellOut(text), language } : { heading, text: 'No text here.' };
    return {
      subject: { conflict },
      anchor: Math.max(line + lines - 2, 0),
      title: 'Conflict',
      sections: [side('Mine', mine), side('Agent’s', theirs)],
    };
  });
}

/** A fenced block that no line of `code` can close. */
export function fenced(code: string, language: string): string {
  const fence = '`'.repeat(Math.max(2, ...(code.match(/`+/g) ?? []).map(({ length }) => length)) + 1);
  return `${fence}${language}\n${code}\n${fence}`;
}

function signed(sign: '+' | '-', lines: string[]): string[] {
  const shown = lines.slice(0, MAX_LINES_PER_SIDE).map((line) => {
    const cut = line.length > MAX_COLUMNS ? `${line.slice(0, MAX_COLUMNS).toWellFormed()} … (cut: see the diff)` : line;
    return `${sign} ${spellOut(cut)}`;
  });
  const more = lines.length - shown.length;
  return more > 0 ? [...shown, `… and ${pluralize(more, 'more line')}: see the diff`] : shown;
}
