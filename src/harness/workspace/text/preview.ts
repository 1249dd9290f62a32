import { readableLine, type SplitVersions } from './lines';

const MAX_LINES_PER_SIDE = 40;
const MAX_LINE_BYTES = 400;

/** The `-` and `+` lines of a change, for people and for the model, cut to a bounded size. */
export function previewOf(split: SplitVersions, removed: string[], added: string[]): string {
  const side = (sign: string, lines: string[]): string[] => {
    const shown = lines.slice(0, MAX_LINES_PER_SIDE).map((line) => {
      const cut = line.length > MAX_LINE_BYTES;
      return sign + readableLine(split, line.slice(0, MAX_LINE_BYTES)) + (cut ? ' …' : '');
    });
    const more = lines.length - shown.length;
    return more > 0 ? [...shown, `… and ${more} more ${sign === '+' ? 'added' : 'removed'} lines`] : shown;
  };
  return [...side('-', removed), ...side('+', added)].join('\n');
}

/** The texts of a change's first hunks, as one. */
export function firstFew(texts: string[]): string {
  return texts.slice(0, 3).join('\n…\n') + (texts.length > 3 ? '\n…' : '');
}
