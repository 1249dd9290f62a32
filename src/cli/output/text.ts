import { shorten } from '../../base/text/cut';
import { escaped, spellOut } from '../../base/text/hidden';

/** Spells out each character that a terminal would obey or hide. In a stream, `before` is the end of the last piece. */
export function visible(text: string, before = ''): string {
  return spellOut(text, { before }).replace(/[\r\f]/g, escaped);
}

/** The same JSON with its hidden characters escaped as JSON does it, in UTF-16 units, so that it stays valid in print. */
export function visibleJson(json: string): string {
  return spellOut(json, {
    escape: (character) => character.split('').map(escaped).join(''),
  });
}

/** For a name or title inside a line of Belay's own, which it must not be able to end. */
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

/** Breaks a line of plain words at its spaces. A word that is too long keeps a line of its own. */
export function wrapped(text: string, width: number): string {
  return (text.match(new RegExp(`\\S.{0,${width - 1}}(?= |$)|\\S+`, 'g')) ?? []).join('\n');
}

export function columns(rows: string[][]): string {
  const widths = rows.reduce<number[]>((most, row) => row.map((cell, at) => Math.max(cell.length, most[at] ?? 0)), []);
  const padded = (row: string[]): string => row.map((cell, at) => cell.padEnd(widths[at] ?? 0)).join('  ');
  return rows.map((row) => padded(row).trimEnd()).join('\n');
}

export function localTime(unixMs: number): string {
  return new Date(unixMs - new Date(unixMs).getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace('T', ' ');
}
