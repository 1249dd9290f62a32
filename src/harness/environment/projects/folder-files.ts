import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { decodeText } from '../../../base/files/encoding';
import { MAX_YAML_DEPTH, nestsTooDeep } from '../../store/config/front-matter';

const MAX_BYTES = 16 * 1024 * 1024;

/** One folder of the user's, read for hints. A file that cannot be read or parsed counts as empty. */
export interface FolderFiles {
  /** Of the files, sorted. */
  names: string[];
  /** Of the subfolders, sorted. */
  folders: string[];
  has(name: string): boolean;
  subfolder(name: string): Promise<FolderFiles>;
  /** `path` may lead into a subfolder. */
  text(path: string): Promise<string>;
  /** A JSON, TOML or YAML file, by its name's ending. */
  data(path: string): Promise<unknown>;
  /** The paths for which `data` has failed so far. */
  malformed: Set<string>;
}

export async function folderFiles(folder: string): Promise<FolderFiles> {
  const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
  const namesOf = (isFolder: boolean): string[] =>
    entries.flatMap((entry) => (entry.isDirectory() === isFolder ? entry.name : [])).sort();
  const names = namesOf(false);
  const texts = new Map<string, Promise<string>>();
  const text = (path: string): Promise<string> => {
    const found = texts.get(path) ?? hintText(join(folder, path));
    texts.set(path, found);
    return found;
  };
  const malformed = new Set<string>();
  return {
    names,
    malformed,
    folders: namesOf(true),
    has: (name) => names.includes(name),
    subfolder: (name) => folderFiles(join(folder, name)),
    text,
    data: (path) =>
      text(path)
        .then((content) => content && parse(path, content))
        .catch(() => void malformed.add(path)),
  };
}

/** A warning for each file of these folders that was read for the plan and could not be parsed. */
export function malformedWarnings(folders: { folder: string; files: FolderFiles }[]): string[] {
  return folders.flatMap(({ folder, files }) =>
    [...files.malformed].map(
      (path) =>
        `${folder}${path} has a syntax error, so the sandbox's image, setup and checks do not follow it. Correct it.`,
    ),
  );
}

async function parse(path: string, text: string): Promise<unknown> {
  if (/(\.json|composer\.lock)$/.test(path)) return JSON.parse(text);
  if (!/\.ya?ml$/.test(path)) return (await import('smol-toml')).parse(text);
  if (await nestsTooDeep(text)) throw new Error(`it is nested more than ${MAX_YAML_DEPTH} deep`);
  return (await import('yaml')).parse(text, { logLevel: 'error' });
}

/** The text of a file that only gives a hint, such as a version. Empty if it cannot be read. */
async function hintText(file: string): Promise<string> {
  const stats = await stat(file).catch(() => undefined);
  if (!stats?.isFile() || stats.size > MAX_BYTES) return '';
  return (await decodeText(await readFile(file).catch(() => Buffer.alloc(0))))?.text ?? '';
}
