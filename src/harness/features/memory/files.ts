import { existsSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { decodeText, UNKNOWN_ENCODING } from '../../../base/files/encoding';
import { hashBytes } from '../../../base/files/entry';
import { replaceFile } from '../../../base/files/write-file';
import { messageOf, Problem } from '../../../base/problem';
import { INDEX } from '../../protocol/memory';

const MAX_FILE_BYTES = 64 * 1024;
const TOPIC_NAME = /^[\p{L}\p{N}][\p{L}\p{M}\p{N} ._-]{0,39}$/u;
const WINDOWS_DEVICE = /^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i;
const LIST_MARKER = /^ ?(?:[-*+•]|\d{1,9}[.)])(?:[ \t\u00a0]+|$)/;
const HEADING = /^#{1,6}[ \t]/;
const FENCE = /^\s*(`{3,}(?!.*`)|~{3,})/;
const STAMP = /<!--\s*(user|session\s\w{1,40}),\s*(\d{4}-\d\d-\d\d)\s*-->/g;
const NO_CONTENT = /^(<!--(?:(?!-->)[^])*-->|[-*_=]{3,}|)$/;

export const MAX_TOPICS = 30;

export interface MemoryFile {
  topic: string;
  path: string;
  blocks: Block[];
  /** The file's bytes when it was read, so that a write can tell whether a person has saved it since. */
  bytes: Buffer;
}

export interface Contents {
  /** The entries of the index, then those of the topics. */
  entries: MemoryEntry[];
  /** What could not be read, in words for the user. */
  warnings: string[];
}

export async function readContents(folder: string): Promise<Contents> {
  const topics = topicsIn(folder);
  const contents: Contents = { entries: [], warnings: [] };
  if (topics.length > MAX_TOPICS)
    contents.warnings.push(
      `${folder} has over ${MAX_TOPICS} topics. Left out: ${topics.slice(MAX_TOPICS).join(', ')}.`,
    );
  for (const topic of [INDEX, ...topics.slice(0, MAX_TOPICS)]) {
    try {
      contents.entries.push(...entriesOf((await readMemoryFile(folder, topic)).blocks));
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      contents.warnings.push(`${error.message} ${error.nextStep}`);
    }
  }
  return contents;
}

export function topicsIn(folder: string): string[] {
  return markdownFiles(folder)
    .map((name) => name.slice(0, -3))
    .filter((topic) => topic.toLowerCase() !== INDEX);
}

/** Reads a topic, which is empty if it has no file yet. Topic names ignore case, as most users' disks do. */
export async function readMemoryFile(folder: string, wanted: string): Promise<MemoryFile> {
  if (!TOPIC_NAME.test(wanted) || WINDOWS_DEVICE.test(wanted)) {
    const nextStep = 'Use up to 40 letters, digits, spaces, dots and dashes, such as "testing".';
    throw new Problem('usage', `${JSON.stringify(wanted.slice(0, 80))} cannot name a topic of memory.`, nextStep);
  }
  const names = markdownFiles(folder).filter((name) => name.toLowerCase() === `${wanted.toLowerCase()}.md`);
  const name = names.find((each) => each === `${wanted}.md`) ?? names[0] ?? `${wanted.toLowerCase()}.md`;
  const topic = wanted.toLowerCase() === INDEX ? INDEX : name.slice(0, -3);
  const path = join(folder, name);
  if (!existsSync(path)) return { topic, path, blocks: [], bytes: Buffer.alloc(0) };
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error('it is not a file');
    if (stats.size > MAX_FILE_BYTES) throw new Error(`it is over ${MAX_FILE_BYTES / 1024} KiB`);
    const bytes = readFileSync(path);
    const decoded = await decodeText(bytes);
    if (!decoded) throw new Error('it is not text');
    // The next write would store the misread text for good.
    if (decoded.encoding === UNKNOWN_ENCODING) throw new Error('it is not in UTF-8');
    return { topic, path, bytes, blocks: parseBlocks(decoded.text, topic, localDate(stats.mtimeMs)) };
  } catch (error) {
    const nextStep = 'Save it as a short Markdown file in UTF-8, or delete it.';
    throw new Problem('config', `The memory file ${path} cannot be read: ${messageOf(error)}.`, nextStep);
  }
}

/** Writes UTF-8, with the line ends that the file had. */
export function writeMemoryFile({ path, bytes }: MemoryFile, blocks: Block[]): void {
  if (!(existsSync(path) ? readFileSync(path) : Buffer.alloc(0)).equals(bytes))
    throw new Problem('conflict', `${path} was saved just now, so nothing was written.`, 'Try again.');
  const text = formatBlocks(blocks);
  if (text.trim() === '') rmSync(path, { force: true });
  else replaceFile(path, bytes.includes('\r\n') ? text.replaceAll('\n', '\r\n') : text);
}

export function entriesOf(blocks: Block[]): MemoryEntry[] {
  return blocks.flatMap(({ entry }) => entry ?? []);
}

function markdownFiles(folder: string): string[] {
  return (existsSync(folder) ? readdirSync(folder) : []).filter((name) => /^[^.].*\.md$/i.test(name)).sort();
}

/** A text with its author and date. `source` is `user`, or `session` and its id. `date` is local, as `2026-01-31`. */
export interface Stamped {
  text: string;
  source: string;
  date: string;
}

export interface MemoryEntry extends Stamped {
  /**
   * A hash of the topic and the text. Editing an entry changes its id, so an old id cannot overwrite the newer text.
   */
  id: string;
  topic: string;
  /** The heading that a person put above it. */
  heading?: string;
}

/** A piece of a file as it was written: an entry, or else a heading, a comment or a blank line. */
export interface Block {
  raw: string;
  entry?: MemoryEntry;
}

/** Each list item or paragraph is an entry. One without a stamp counts as written by the user on `fileDate`. */
export function parseBlocks(markdown: string, topic: string, fileDate: string): Block[] {
  let heading: string | undefined;
  return splitBlocks(markdown).map((raw) => {
    if (HEADING.test(raw)) {
      heading = raw.trim();
      return { raw };
    }
    const [, author = 'user', date = fileDate] = [...raw.matchAll(STAMP)].at(-1) ?? [];
    const source = author.replace(/\s/, ' ');
    const text = entryText(LIST_MARKER.test(raw) ? raw.replace(LIST_MARKER, '').replace(/\n( {1,2}|\t)/g, '\n') : raw);
    if (NO_CONTENT.test(text)) return { raw };
    return { raw, entry: { id: idOf(topic, text), topic, text, source, date, ...(heading && { heading }) } };
  });
}

/**
 * Normalises a text to what will be read back from the file. Stamps in it are removed, so that it cannot forge its
 * author.
 */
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

/** Splits a file into blocks. Indented lines and fenced code stay with the entry above them. */
function splitBlocks(markdown: string): string[] {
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
    const startsOwn = LIST_MARKER.test(line) || HEADING.test(line) || (blanks.length > 0 && /^\S/.test(line) && !fence);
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
