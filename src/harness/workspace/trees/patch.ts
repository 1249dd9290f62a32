import { createHash } from 'node:crypto';
import { deflateSync } from 'node:zlib';
import type { FileEntry } from '../../../base/files/entry';
import { diffLines, type Edit } from '../../../base/text/line-diff';
import { splitLines } from '../text/lines';
import type { FilePair } from './file-diff';
import { bytesOf, type Stores } from './trees';

const CONTEXT_LINES = 3;
const MODES: Record<FileEntry['kind'], string> = { file: '100644', executable: '100755', link: '120000' };
const BASE85 = '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~';

/**
 * Builds a patch in git's format. Git's paths start at the repository's root, so a project in a subfolder passes that
 * subfolder as `prefix`.
 */
export function gitPatch(stores: Stores, pairs: FilePair[], prefix: string): Buffer {
  const parts = pairs
    .flatMap((pair) => {
      const changesType = pair.before && pair.after && (pair.before.kind === 'link') !== (pair.after.kind === 'link');
      return changesType
        ? [
            { ...pair, after: null },
            { ...pair, before: null },
          ]
        : [pair];
    })
    .map((pair) => Buffer.from(filePatch(stores, pair, prefix), 'latin1'));
  return Buffer.concat(parts);
}

function filePatch(stores: Stores, { path, oldPath, before, after }: FilePair, prefix: string): string {
  const [from, to] = [prefix + (oldPath ?? path), prefix + path];
  const header = [`diff --git ${quote(`a/${from}`)} ${quote(`b/${to}`)}`];
  if (after && !before) header.push(`new file mode ${MODES[after.kind]}`);
  if (before && !after) header.push(`deleted file mode ${MODES[before.kind]}`);
  if (before && after && before.kind !== after.kind)
    header.push(`old mode ${MODES[before.kind]}`, `new mode ${MODES[after.kind]}`);
  if (oldPath !== undefined) header.push(`rename from ${quote(from)}`, `rename to ${quote(to)}`);
  if (before?.hash === after?.hash) return `${header.join('\n')}\n`;

  const [old, current] = [bytesOf(stores, before), bytesOf(stores, after)];
  const mode = before && before.kind === after?.kind ? ` ${MODES[before.kind]}` : '';
  header.push(`index ${objectId(before && old)}..${objectId(after && current)}${mode}`);
  if (old.includes(0) || current.includes(0)) {
    return `${header.join('\n')}\nGIT binary patch\n${binaryLiteral(current)}\n${binaryLiteral(old)}\n`;
  }
  if (old.length + current.length > 0) {
    const label = (name: string): string => quote(name) + (name.includes(' ') ? '\t' : '');
    header.push(`--- ${before ? label(`a/${from}`) : '/dev/null'}`, `+++ ${after ? label(`b/${to}`) : '/dev/null'}`);
  }
  const [oldLines, newLines] = [splitLines(old.toString('latin1'), '\n'), splitLines(current.toString('latin1'), '\n')];
  const sections = groupNearby(diffLines(oldLines, newLines)).map((group) => section(group, oldLines, newLines));
  return `${header.join('\n')}\n${sections.join('')}`;
}

function groupNearby(edits: Edit[]): Edit[][] {
  const groups: Edit[][] = [];
  let end = -Infinity;
  for (const edit of edits) {
    if (edit.oldAt - end > 2 * CONTEXT_LINES) groups.push([]);
    groups.at(-1)?.push(edit);
    end = edit.oldAt + edit.oldCount;
  }
  return groups;
}

function section(edits: Edit[], before: string[], after: string[]): string {
  const mark = (sign: string, lines: string[]): string =>
    lines.map((line) => sign + line + (line.endsWith('\n') ? '' : '\n\\ No newline at end of file\n')).join('');
  const lead = Math.min(CONTEXT_LINES, edits[0]?.oldAt ?? 0);
  const [oldStart, newStart] = [(edits[0]?.oldAt ?? 0) - lead, (edits[0]?.newAt ?? 0) - lead];
  let [body, oldEnd, newEnd] = ['', oldStart, newStart];
  for (const { oldAt, oldCount, newAt, newCount } of edits) {
    body += mark(' ', before.slice(oldEnd, oldAt));
    [oldEnd, newEnd] = [oldAt + oldCount, newAt + newCount];
    body += mark('-', before.slice(oldAt, oldEnd)) + mark('+', after.slice(newAt, newEnd));
  }
  const trail = before.slice(oldEnd, oldEnd + CONTEXT_LINES);
  const range = (start: number, end: number): string => `${end === start ? start : start + 1},${end - start}`;
  return `@@ -${range(oldStart, oldEnd + trail.length)} +${range(newStart, newEnd + trail.length)} @@\n${body}${mark(' ', trail)}`;
}

/** Returns the name's UTF-8 bytes as Latin-1, like the rest of the patch. */
function quote(name: string): string {
  const bytes = Buffer.from(name).toString('latin1');
  const escaped = bytes.replace(
    /[^ -~\x80-\xFF]|["\\]/g,
    (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, '0')}`,
  );
  return escaped === bytes ? bytes : `"${escaped}"`;
}

function objectId(bytes: Buffer | null): string {
  return bytes ? createHash('sha1').update(`blob ${bytes.length}\0`).update(bytes).digest('hex') : '0'.repeat(40);
}

/** Git's binary format: deflated, then base 85. Each line starts with a letter for its byte count, from 1 to 52. */
function binaryLiteral(bytes: Buffer): string {
  const packed = deflateSync(bytes);
  const lines = [`literal ${bytes.length}`];
  for (let start = 0; start < packed.length; start += 52) {
    const length = Math.min(52, packed.length - start);
    const padded = Buffer.concat([packed.subarray(start, start + length)], Math.ceil(length / 4) * 4);
    let line = BASE85.charAt(9 + length);
    for (let offset = 0; offset < padded.length; offset += 4) {
      const word = padded.readUInt32BE(offset);
      for (let power = 4; power >= 0; power--) line += BASE85.charAt(Math.floor(word / 85 ** power) % 85);
    }
    lines.push(line);
  }
  return `${lines.join('\n')}\n`;
}
