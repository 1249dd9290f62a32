import type { FileChange, Hunk } from '../../harness/protocol/review';

/** A hunk in one line: its first changed line that says something. */
export function headline({ kind, text }: Hunk, { status }: FileChange): string {
  if (kind === 'file') return { added: 'New file', deleted: 'Deleted file' }[status as string] ?? 'New content';
  if (kind !== 'lines') return text.charAt(0).toUpperCase() + text.slice(1);
  const lines = [...linesWith('+', text), ...linesWith('-', text)];
  return (lines.find((line) => /[\p{L}\d]/u.test(line)) ?? lines.find(Boolean) ?? 'Blank lines').slice(0, 120);
}

/** What follows "Accept" or "Reject" on a button, where the diff alone would not make it plain. */
export function subjectOf({ kind, text }: Hunk, { status }: FileChange): string {
  // By default the diff editor does not mark such a change, so the buttons would seem to stand above nothing.
  if (kind === 'lines' && JSON.stringify(linesWith('-', text)) === JSON.stringify(linesWith('+', text))) {
    return ' whitespace change';
  }
  return { lines: '', file: status === 'deleted' ? ' deletion' : ' file', mode: ' mode change', rename: ' rename' }[
    kind
  ];
}

/** `+3 −1`, without a count that is zero. */
export function lineCounts(added: number, removed: number): string {
  return [added > 0 && `+${added}`, removed > 0 && `−${removed}`].filter(Boolean).join(' ');
}

function linesWith(sign: string, text: string): string[] {
  return text.split('\n').flatMap((line) => (line.startsWith(sign) ? [line.slice(1).trim()] : []));
}
