import type stringWidth from 'string-width';
import { shorten } from '../../base/text/cut';
import { escaped, spellOut } from '../../base/text/hidden';

/** Escapes each character that a terminal would act on or hide. For a stream, `before` is the end of the last chunk. */
export function visible(text: string, before = ''): string {
  return spellOut(text, { before }).replace(/[\r\f]/g, escaped);
}

/** Replaces the hidden characters in JSON text with `\uXXXX` escapes, so that it is safe to print and still valid. */
export function visibleJson(json: string): string {
  return spellOut(json, {
    escape: (character) => character.split('').map(escaped).join(''),
  });
}

/** Makes text safe to print within one line. Line breaks are escaped, so the text cannot fake a line of Belay's. */
export function oneLine(text: string, maxBytes = Infinity): string {
  return visible(shorten(text, maxBytes)).replaceAll('\n', '\\n').replaceAll('\t', '\\t');
}

export function indented(text: string): string {
  return text
    .trimEnd()
    .split(/\r?\n/)
    .map((line) => `    ${line}`)
    .join('\n');
}

/** A text's width on screen, where a CJK character or an emoji takes two. */
export function widthOf(text: string): number {
  if (/^[ -~]*$/.test(text)) return text.length;
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- Loading it compiles patterns, which would slow every start.
  return (require('string-width') as { default: typeof stringWidth }).default(text);
}

/** Lays rows out as a table. */
export function columns(rows: string[][]): string {
  const widths: number[] = [];
  for (const row of rows) for (const [at, cell] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, widthOf(cell));
  const padded = (cell: string, at: number): string => cell + ' '.repeat((widths[at] ?? 0) - widthOf(cell));
  return rows.map((row) => row.map(padded).join('  ').trimEnd()).join('\n');
}

export function localTime(unixMs: number): string {
  return new Date(unixMs - new Date(unixMs).getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace('T', ' ');
}
