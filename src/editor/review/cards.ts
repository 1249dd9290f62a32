import { spellOut } from '../../base/text/hidden';
import { hasParts, type FileChange, type OpenConflict } from '../../harness/protocol/review';
import { diffHtml, MAX_LINES_PER_SIDE } from './diff-html';
import { headline, lineCounts, subjectOf, warningsOf, type Place } from './hunks';
import { firstLine, lastLine } from './lines';

/** What the user's own editor shows of one hunk or conflict. Lines count from 0, in the user's saved file. */
export interface Card {
  /** The manifest chooses the card's buttons by these words. */
  kind: 'change' | 'change of lines' | 'conflict' | 'merging';
  subject: Place;
  /** The user's lines that would go. */
  removed?: [first: number, last: number];
  /** The card stands below this line. */
  anchor: number;
  title: string;
  /** Each is shown as a comment, under its heading. `text` is shown as it is. */
  sections: ({ heading: string; remark?: string } & ({ markdown: string } | { text: string }))[];
}

/** More cards than this would slow the editor down, and bury the file. */
const MAX_CARDS = 50;
/** With more removed lines than this, a card stands above them and does not repeat them, so the new lines are in view. */
const MAX_REPEATED_LINES = 4;

const HOW_TO_MERGE =
  'Edit your file, and take what you want from the agent’s side. The conflict waits until you mark it as resolved.';

/** Whether a change can be read in the user's own file. Any other is read in a diff tab. */
export function isInline({ before, after, binary, hunks, isGenerated }: FileChange): boolean {
  const hasLines = hunks.some(({ oldLines, newLines }) => oldLines + newLines > 0);
  const isPlain = before !== null && before.kind !== 'link' && after?.kind !== 'link';
  return (
    isPlain &&
    hasLines &&
    !binary &&
    !isGenerated &&
    hunks.length <= MAX_CARDS &&
    hunks.every(({ newLines }) => newLines <= MAX_LINES_PER_SIDE)
  );
}

/** `before` and `after` are the lines of the file's two versions. */
export function hunkCards(file: FileChange, before: string[], after: string[]): Promise<Card[]> {
  const warnings = warningsOf(file).map((text) => ({ heading: 'Look closely', text: spellOut(text) }));
  const cards = file.hunks.map(async (hunk, index): Promise<Card> => {
    const { kind, oldStart, oldLines, newStart, newLines, findings = [] } = hunk;
    const [first, last] = [firstLine(hunk, 'base'), lastLine(hunk, 'base')];
    const [removed, added] = [
      before.slice(oldStart - 1, oldStart - 1 + oldLines),
      after.slice(newStart - 1, newStart - 1 + newLines),
    ];
    const isAbove = oldLines === 0 || oldLines > MAX_REPEATED_LINES;
    const remark = [
      lineCounts(newLines, oldLines),
      subjectOf(hunk, file).trim(),
      oldLines === 0 && first === 0 && 'above line 1',
      oldLines > MAX_REPEATED_LINES &&
        `${newLines > 0 ? 'in place of' : 'removes'} the red lines ${first + 1} to ${last + 1}`,
    ]
      .filter(Boolean)
      .join(' · ');
    const summary = {
      file: 'Deletes this file',
      rename: `Renames this file to ${file.path}`,
      mode: headline(hunk, file),
    };
    return {
      kind: hasParts(hunk) ? 'change of lines' : 'change',
      subject: { file, hunk },
      ...(oldLines > 0 && { removed: [first, last] }),
      anchor: kind !== 'lines' ? 0 : isAbove ? Math.max(first - 1, 0) : last,
      title: file.hunks.length > 1 ? `Change ${index + 1} of ${file.hunks.length}` : 'Change',
      sections: [
        kind === 'lines'
          ? { heading: 'Belay', remark, markdown: (await diffHtml(removed, added)).slice(Number(isAbove)).join('') }
          : { heading: 'Belay', text: spellOut(summary[kind]) },
        ...warnings,
        ...findings.map(({ severity, text }) => ({ heading: 'Judge', remark: severity, text: spellOut(text) })),
      ],
    };
  });
  return Promise.all(cards);
}

export function conflictCards(
  conflicts: OpenConflict[],
  isMerging: (conflict: OpenConflict) => boolean,
): Promise<Card[]> {
  const linesOf = (text: string): string[] => (text.trim() ? text.replace(/\r?\n$/, '').split(/\r?\n/) : []);
  const side = (heading: string, markdown: string): Card['sections'][number] =>
    markdown ? { heading, markdown } : { heading, text: 'No text here.' };
  const cards = conflicts.slice(0, MAX_CARDS).map(async (conflict): Promise<Card> => {
    const [mine, theirs] = await diffHtml(linesOf(conflict.mine), linesOf(conflict.theirs));
    return {
      subject: { conflict },
      anchor: Math.max(conflict.line + conflict.lines - 2, 0),
      ...(isMerging(conflict)
        ? { kind: 'merging', title: 'Merging', sections: [{ heading: 'Belay', text: HOW_TO_MERGE }] }
        : { kind: 'conflict', title: 'Conflict', sections: [side('Mine', mine), side('Agent’s', theirs)] }),
    };
  });
  return Promise.all(cards);
}

/** A fenced block that no line of `code` can close. */
export function fenced(code: string, language: string): string {
  const fence = '`'.repeat(Math.max(2, ...(code.match(/`+/g) ?? []).map(({ length }) => length)) + 1);
  return `${fence}${language}\n${code}\n${fence}`;
}
