import { hashBytes } from '../../../base/files/entry';

/** `source` is `user`, or `session` and its id. `date` is local, as `2026-01-31`. */
export interface Stamped {
  text: string;
  source: string;
  date: string;
}

export interface Entry extends Stamped {
  /** Made from the topic and the text, so an id that is out of date finds nothing. */
  id: string;
  topic: string;
  /** The heading that a person put above it. */
  heading?: string;
}

/** A piece of a file as it was written: an entry, or else a heading, a comment or a blank line. */
export interface Block {
  raw: string;
  entry?: Entry;
}

const MARKER = /^ ?(?:[-*+•]|\d{1,9}[.)])(?:[ \t\u00a0]+|$)/;
const HEADING = /^#{1,6}[ \t]/;
const FENCE = /^\s*(`{3,}(?!.*`)|~{3,})/;
const STAMP = /<!--\s*(user|session\s\w{1,40}),\s*(\d{4}-\d\d-\d\d)\s*-->/g;
const NO_CONTENT = /^(<!--(?:(?!-->)[^])*-->|[-*_=]{3,}|)$/;

/** Each list item or paragraph is an entry. One without a stamp is the user's, of `fileDate`. */
export function parseBlocks(markdown: string, topic: string, fileDate: string): Block[] {
  let heading: string | undefined;
  return pieces(markdown).map((raw) => {
    if (HEADING.test(raw)) {
      heading = raw.trim();
      return { raw };
    }
    const [, author = 'user', date = fileDate] = [...raw.matchAll(STAMP)].at(-1) ?? [];
    const source = author.replace(/\s/, ' ');
    const text = entryText(MARKER.test(raw) ? raw.replace(MARKER, '').replace(/\n( {1,2}|\t)/g, '\n') : raw);
    if (NO_CONTENT.test(text)) return { raw };
    return { raw, entry: { id: idOf(topic, text), topic, text, source, date, ...(heading && { heading }) } };
  });
}

/** A text as it will be read back. It cannot bring a stamp of its own. */
export function entryText(given: string): string {
  let text = given.toWellFormed().replaceAll('\0', '');
  while (text.search(STAMP) !== -1) text = text.replace(STAMP, '');
  return text
    .split(/\r\n?|\n/)
    .map((line) => line.trimEnd())
    .join('\n')
    .trim();
}

export function saysSomething(text: string): boolean {
  return !NO_CONTENT.test(text);
}

export function entryBlock(topic: string, { text, source, date }: Stamped): Block {
  const stamp = `<!-- ${source}, ${date} -->`;
  const raw = `- ${text}${text.includes('\n') ? '\n' : ' '}${stamp}`.replace(/\n(?=[^\n])/g, '\n  ');
  return { raw, entry: { id: idOf(topic, text), topic, text, source, date } };
}

/** Keeps what a person wrote. An entry without a stamp gets one, since the file's date is about to change. */
export function formatBlocks(blocks: Block[]): string {
  const stamped = ({ raw, entry }: Block): string =>
    !entry || raw.search(STAMP) !== -1
      ? raw
      : `${raw.trimEnd()}${raw.includes('\n') ? '\n  ' : ' '}<!-- ${entry.source}, ${entry.date} -->`;
  return blocks.map((block) => `${stamped(block)}\n`).join('');
}

export function idOf(topic: string, text: string): string {
  return hashBytes(`${topic}\n${text}`).slice(0, 8);
}

export function localDate(unixMs: number): string {
  return new Date(unixMs - new Date(unixMs).getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}

/** Indented lines and fenced code stay with the entry above them. */
function pieces(markdown: string): string[] {
  const lines = markdown.split(/\r\n?|\n/);
  if (lines.at(-1) === '') lines.pop();
  const found: string[][] = [];
  let open: string[] | undefined;
  let blanks: string[] = [];
  let fenceEnd = -1;
  for (const [index, line] of lines.entries()) {
    if (index > fenceEnd && line.trim() === '') {
      blanks.push(line);
      continue;
    }
    const fence = index > fenceEnd && /^\S/.test(line) ? FENCE.exec(line)?.[1] : undefined;
    const startsOwn = MARKER.test(line) || HEADING.test(line) || (blanks.length > 0 && /^\S/.test(line) && !fence);
    if (open && (index <= fenceEnd || !startsOwn)) open.push(...blanks, line);
    else {
      found.push(...blanks.map((blank) => [blank]), (open = [line]));
      if (HEADING.test(line)) open = undefined;
    }
    blanks = [];
    // A fence that is never closed must not swallow the entries below it.
    if (fence) fenceEnd = lines.findIndex((other, at) => at > index && other.trimEnd() === fence);
  }
  return [...found.map((piece) => piece.join('\n')), ...blanks];
}
