import { existsSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { decodeText, UNKNOWN_ENCODING } from '../../../base/files/encoding';
import { replaceFile } from '../../../base/files/write-file';
import { messageOf, Problem } from '../../../base/problem';
import { INDEX } from '../../protocol/memory';
import { formatBlocks, localDate, parseBlocks, type Block, type Entry } from './markdown';

export const MAX_TOPICS = 30;
const MAX_FILE_BYTES = 64 * 1024;
const TOPIC = /^[\p{L}\p{N}][\p{L}\p{M}\p{N} ._-]{0,39}$/u;
const DEVICE = /^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i;

export interface MemoryFile {
  topic: string;
  path: string;
  blocks: Block[];
  /** As found, so that a write can tell whether a person saved the file meanwhile. */
  bytes: Buffer;
}

export interface Contents {
  /** Those of the index first. */
  entries: Entry[];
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

/** A topic that has no file yet is empty. Case does not tell topics apart, as on most users' disks. */
export async function readMemoryFile(folder: string, wanted: string): Promise<MemoryFile> {
  if (!TOPIC.test(wanted) || DEVICE.test(wanted)) {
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
    // The next write would make the damage permanent.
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

export function entriesOf(blocks: Block[]): Entry[] {
  return blocks.flatMap(({ entry }) => entry ?? []);
}

function markdownFiles(folder: string): string[] {
  return (existsSync(folder) ? readdirSync(folder) : []).filter((name) => /^[^.].*\.md$/i.test(name)).sort();
}
