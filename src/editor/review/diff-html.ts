import { spellOut } from '../../base/text/hidden';
import { pluralize } from '../../harness/protocol/wording';

export const MAX_LINES_PER_SIDE = 100;
const MAX_COLUMNS = 2000;
const MAX_WORD_EDITS = 200;
/** VS Code cuts a comment at 100,000 characters, markup included. */
const MAX_HTML_PER_SIDE = 45_000;
const SIGNS = { removed: '-', inserted: '+' };

/**
 * A hunk's two sides as HTML for a comment, in the colours of the diff editor, with the changed words marked. It keeps to what
 * VS Code lets through: `div`, `code`, and a `span` with a theme's colour. Unlike a `pre`, that wraps long lines.
 */
export async function diffHtml(removed: string[], added: string[]): Promise<[removed: string, added: string]> {
  const { diffWordsWithSpace } = await import('diff');
  const [old = [], fresh = []] = [removed, added].map((lines) => lines.slice(0, MAX_LINES_PER_SIDE).map(shownLine));
  const words = diffWordsWithSpace(old.join('\n'), fresh.join('\n'), { maxEditLength: MAX_WORD_EDITS }) ?? [];
  const sameLength = words.reduce((sum, word) => sum + (word.added || word.removed ? 0 : word.value.trim().length), 0);
  // Where little is the same, marked words are only noise.
  const isAlike = sameLength * 3 > Math.min(old.join('').length, fresh.join('').length);

  function side(kind: keyof typeof SIGNS, lines: string[], count: number): string[] {
    const marked = words
      .filter((word) => !(kind === 'removed' ? word.added : word.removed))
      .map(({ value, added, removed }) =>
        escapeHtml(value).replace(/.+/g, (text) => (added || removed ? coloured(`${kind}TextBackground`, text) : text)),
      );
    const texts = isAlike ? marked.join('').split('\n') : lines.map(escapeHtml);
    const all = texts
      .slice(0, lines.length)
      .map((text) => coloured(`${kind}LineBackground`, `${SIGNS[kind]}&nbsp;${text}`));
    let length = 0;
    const rows = all.filter((row) => (length += row.length) <= MAX_HTML_PER_SIDE);
    return count > rows.length ? [...rows, `… and ${pluralize(count - rows.length, 'more line')}: see the diff`] : rows;
  }
  const html = (rows: string[]): string => rows.map((row) => `<div><code>${row}</code></div>`).join('');
  return [html(side('removed', old, removed.length)), html(side('inserted', fresh, added.length))];
}

function shownLine(line: string): string {
  const cut = line.length > MAX_COLUMNS ? `${line.slice(0, MAX_COLUMNS).toWellFormed()} … (cut: see the diff)` : line;
  // HTML would make one space of several.
  return spellOut(cut)
    .replaceAll('\t', '    ')
    .replace(/^ | (?= )/g, '\u00a0');
}

function coloured(colour: string, html: string): string {
  return `<span style="background-color:var(--vscode-diffEditor-${colour});">${html}</span>`;
}

/** Escapes what HTML, Markdown or VS Code's icons would act on. */
function escapeHtml(text: string): string {
  return text.replace(/[&<>\\`$[\]]/g, (character) => `&#${character.charCodeAt(0)};`);
}
