import { lstatSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { sniffEncoding } from '../../../files/encoding';
import { IgnoreRules, type IgnoreSource } from '../../../files/ignore-rules';
import { Problem } from '../../../problem';
import type { Repository } from './git';

export const MAX_IGNORE_FILE_BYTES = 1024 * 1024;

/** The patterns of a folder's `.gitignore`. Like git, it follows no link: the patterns are sent to the sandbox. */
export function patternsIn(folder: string): string {
  return readIgnoreFile(join(folder, '.gitignore'), lstatSync);
}

/** The ignore files that govern a folder from outside it, the weakest first. */
export function outerSources(folder: string, { prefix, excludeFiles }: Repository): Omit<IgnoreSource, 'folder'>[] {
  const names = prefix.split('/').slice(0, -1);
  const excludes = excludeFiles.map((file) => readIgnoreFile(file, statSync));
  const parents = names.map((_, depth) => patternsIn(join(folder, '../'.repeat(names.length - depth))));
  const fromTop = new IgnoreRules();
  excludes.forEach((patterns) => fromTop.addSource({ folder: '', patterns }));
  parents.forEach((patterns, depth) => fromTop.addSource({ folder: folderOf(names.slice(0, depth)), patterns }));
  const sources = [
    ...excludes.map((patterns) => ({ patterns, above: prefix })),
    ...parents.map((patterns, depth) => ({ patterns, above: folderOf(names.slice(depth)) })),
  ];
  // A repository that ignores the whole folder, as one of dotfiles does with `*`, must not leave the copy empty.
  const disowned = fromTop.ignores(prefix);
  return sources
    .map((source) => (disowned ? { ...source, patterns: withoutCatchAlls(source.patterns) } : source))
    .filter(({ patterns }) => patterns !== '');
}

/** Git reads only UTF-8 here, but whoever saved the file as UTF-16 meant its patterns all the same. */
export function decodeIgnoreFile(bytes: Buffer): string {
  const encoding = sniffEncoding(bytes);
  return new TextDecoder(encoding.startsWith('utf-16') ? encoding : 'utf-8').decode(bytes).replace(/\r\n?/g, '\n');
}

function withoutCatchAlls(patterns: string): string {
  return patterns.replace(/^(.*\/)?\*+\/? *$/gm, '');
}

function folderOf(names: string[]): string {
  return names.map((name) => `${name}/`).join('');
}

function readIgnoreFile(file: string, stat: typeof statSync): string {
  try {
    const stats = stat(file);
    if (!stats.isFile()) return '';
    if (stats.size <= MAX_IGNORE_FILE_BYTES) return decodeIgnoreFile(readFileSync(file));
  } catch {
    // Git, too, does without a file that it cannot read.
    return '';
  }
  throw new Problem(
    'folder_too_large',
    `${file} is larger than ${MAX_IGNORE_FILE_BYTES / 1024 ** 2} MiB, which is Belay's limit for an ignore file.`,
    'Shorten it: one pattern can cover a whole folder.',
  );
}
