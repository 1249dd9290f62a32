import { lstatSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { IgnoreRules, type IgnoreSource } from '../../../base/files/ignore-rules';
import { Problem } from '../../../base/problem';
import { decodeUnicode } from '../text/lines';
import type { Repository } from './git';

export const MAX_IGNORE_FILE_BYTES = 1024 * 1024;

/**
 * The patterns of a folder's `.gitignore`. Like git, it follows no link, which could send any file's text to the
 * sandbox.
 */
export function patternsIn(folder: string): string {
  return readIgnoreFile(join(folder, '.gitignore'), lstatSync);
}

/**
 * Returns the ignore files that apply to a folder from outside it, lowest priority first: git's exclude files, then the
 * `.gitignore` of each parent. `ignoresWholeFolder` says whether they ignore the folder itself.
 */
export function outerSources(
  folder: string,
  { prefix, excludeFiles, ignoreCase }: Repository,
): { sources: Omit<IgnoreSource, 'folder'>[]; ignoresWholeFolder: boolean } {
  const names = prefix.split('/').slice(0, -1);
  const excludes = excludeFiles.map((file) => readIgnoreFile(file, statSync));
  const parents = names.map((_, depth) => patternsIn(join(folder, '../'.repeat(names.length - depth))));
  const fromTop = new IgnoreRules();
  const add = (at: string, patterns: string): void =>
    fromTop.addSource({ folder: at, patterns, ...(ignoreCase && { ignoreCase }) });
  excludes.forEach((patterns) => add('', patterns));
  parents.forEach((patterns, depth) => add(folderOf(names.slice(0, depth)), patterns));
  const sources = [
    ...excludes.map((patterns) => ({ patterns, above: prefix })),
    ...parents.map((patterns, depth) => ({ patterns, above: folderOf(names.slice(depth)) })),
  ];
  // An outer repository may ignore the whole folder, as a dotfiles repository does with `*`. Its catch-all patterns are
  // then dropped, or the copy would be empty.
  const ignoresWholeFolder = fromTop.ignores(prefix);
  const kept = sources
    .map((source) => (ignoresWholeFolder ? { ...source, patterns: withoutCatchAlls(source.patterns) } : source))
    .filter(({ patterns }) => patterns !== '');
  return { sources: kept, ignoresWholeFolder };
}

/**
 * Decodes an ignore file. Unlike git, it also takes UTF-16 and CR line ends. In a file that has LF, a lone CR is part
 * of a pattern, as in macOS's `Icon\r`.
 */
export function decodeIgnoreFile(bytes: Buffer): string {
  const text = decodeUnicode(bytes);
  return text.includes('\n')
    ? text.replace(/\r(\n|$)/g, '\n').replaceAll('\r\n', '[\r]\n')
    : text.replaceAll('\r', '\n');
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
