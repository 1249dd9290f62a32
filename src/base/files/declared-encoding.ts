import { readFile, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { PicomatchOptions } from 'picomatch';
import { decodeText } from './encoding';
import { pathWithin } from './host-paths';

/** Gives the bytes at an absolute path, or nothing if no small file is there. */
export type ReadDeclaration = (file: string) => Promise<Uint8Array | undefined>;

/** A pattern, and the encoding that it sets. An empty one takes back what an earlier rule set. */
type Rule = [pattern: string, encoding: string];

interface Folder {
  /** From this folder down to the file in question. */
  way: string;
  editorConfig: string;
  attributes: string;
  editorSettings: string;
}

const MAX_DECLARATION_BYTES = 1024 * 1024;

/**
 * The encodings that are declared for a file, the most specific source first. `editorSetting` is the editor's
 * `files.encoding`, where one is running.
 */
export async function declaredEncodings(
  file: string,
  editorSetting?: string,
  read: ReadDeclaration = readFromDisk,
): Promise<string[]> {
  const [{ default: picomatch }, { parse }, folders] = await Promise.all([
    import('picomatch'),
    import('jsonc-parser'),
    foldersAbove(file, read),
  ]);
  const lastMatch = (rules: Rule[], way: string, options: PicomatchOptions): string | undefined =>
    rules.findLast(([pattern]) => {
      const glob = pattern.replace(/^\//, '');
      const subject = pattern.includes('/') ? way : basename(way);
      return (
        glob !== '' && picomatch(glob, { dot: true, noextglob: true, nonegate: true, posix: true, ...options })(subject)
      );
    })?.[1];
  const nearest = (found: (string | undefined)[]): string | undefined => found.find((name) => name !== undefined);
  const attribute = (name: string): string | undefined =>
    nearest(folders.map(({ attributes, way }) => lastMatch(attributeRules(attributes, name), way, { nobrace: true })));
  const top = folders.findIndex(({ editorConfig }) => /^\s*root\s*=\s*true\s*$/im.test(editorConfig));
  const charsets = folders
    .slice(0, top === -1 ? undefined : top + 1)
    .map(({ editorConfig, way }) => lastMatch(charsetRules(editorConfig), way, {}));
  const settings = folders.map(({ editorSettings }) => {
    const name = (parse(editorSettings) as Record<string, unknown> | null | undefined)?.['files.encoding'];
    return typeof name === 'string' ? name : undefined;
  });
  return [
    attribute('working-tree-encoding'),
    nearest(charsets),
    attribute('encoding'),
    nearest(settings) ?? editorSetting,
  ].filter((name): name is string => !!name);
}

export async function readFromDisk(file: string): Promise<Uint8Array | undefined> {
  const stats = await stat(file).catch(() => undefined);
  return stats?.isFile() && stats.size <= MAX_DECLARATION_BYTES ? readFile(file).catch(() => undefined) : undefined;
}

/** Nearest first. */
function foldersAbove(file: string, read: ReadDeclaration): Promise<Folder[]> {
  const paths: string[] = [];
  for (let at = file; at !== dirname(at); at = dirname(at)) paths.push(dirname(at));
  return Promise.all(
    paths.map(async (folder) => {
      const [editorConfig = '', attributes = '', editorSettings = ''] = await Promise.all(
        ['.editorconfig', '.gitattributes', '.vscode/settings.json'].map(async (name) => {
          const bytes = await read(join(folder, name));
          return bytes && bytes.length <= MAX_DECLARATION_BYTES ? (await decodeText(bytes))?.text : undefined;
        }),
      );
      return { way: pathWithin(folder, file) ?? '', editorConfig, attributes, editorSettings };
    }),
  );
}

function charsetRules(editorConfig: string): Rule[] {
  let section = '';
  return editorConfig.split('\n').flatMap((line): Rule[] => {
    section = /^\s*\[(.*)\]/.exec(line)?.[1] ?? section;
    const charset = /^\s*charset\s*=\s*([\w.:-]+)/i.exec(line)?.[1]?.toLowerCase();
    // Here `**` also matches the start of a name, as in `src/**.c`.
    return charset ? [[section.replace(/\/\*\*(?=[^/])/g, '/**/*'), charset === 'unset' ? '' : charset]] : [];
  });
}

function attributeRules(attributes: string, name: string): Rule[] {
  return attributes.split('\n').flatMap((line): Rule[] => {
    const [pattern = '#', ...settings] = line.match(/"[^"]*"|\S+/g) ?? [];
    const setting = settings.findLast((each) => each.replace(/^[-!]|=.*/g, '') === name);
    if (pattern.startsWith('#') || setting === undefined) return [];
    return [[pattern.replace(/^"(.*)"$/, '$1'), setting.split('=')[1] ?? '']];
  });
}
