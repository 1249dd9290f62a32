import { lstatSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { join, relative, sep } from 'node:path';
import { declaredEncodings, decodeText } from '../../../base/files/encoding';
import { contains, isGitFolder } from '../../../base/files/host-paths';
import { errorCode, messageOf, Problem } from '../../../base/problem';
import { projectConfigApplies } from './config-files';

const MAX_MARKDOWN_BYTES = 128 * 1024;
const MAX_FOLDER_ENTRIES = 500;
/** What a link in a project may lead to: Markdown, or another agent's file such as `.cursorrules`. */
const INSTRUCTION_NAME = /(\.(mdc?|markdown)|[\\/]\.\w*rules)$/i;

/** A folder on the host. A project's links must stay inside it; the user's own may lead anywhere. */
export interface MarkdownRoot {
  root: string;
  owner: 'project' | 'user';
}

export function shownPath({ root, owner }: MarkdownRoot, path: string): string {
  return owner === 'project' ? path : join(root, path);
}

/** The text of a file, with LF for line ends, or undefined if there is none. `path` has `/` between its parts. */
export function readMarkdown(place: MarkdownRoot, path: string): Promise<string | undefined> {
  return reaching(place, path, async (file) => {
    if (place.owner === 'project' && !INSTRUCTION_NAME.test(file))
      throw unusable(place, path, 'is a link to a file that is not Markdown');
    const stats = statSync(file);
    if (!stats.isFile()) throw unusable(place, path, 'is not a regular file');
    if (stats.size > MAX_MARKDOWN_BYTES) throw unusable(place, path, `is larger than ${MAX_MARKDOWN_BYTES / 1024} KiB`);
    const decoded = await decodeText(readFileSync(file), () => declaredEncodings(file));
    if (!decoded) throw unusable(place, path, 'is not text in UTF-8, or in UTF-16 with a BOM');
    return decoded.text.replace(/^\uFEFF+/, '').replace(/\r\n?/g, '\n');
  });
}

/** The sorted names in a folder, less hidden ones; none if it is missing. `deep` gives the paths of all files below. */
export async function listFolder(place: MarkdownRoot, folder: string, { deep = false } = {}): Promise<string[]> {
  const found: string[] = [];
  let count = 0;
  const visit = async (prefix: string): Promise<void> => {
    const entries = await reaching(place, folder + prefix, (real) => readdirSync(real, { withFileTypes: true }));
    for (const entry of entries?.filter(({ name }) => !name.startsWith('.')) ?? []) {
      if (++count > MAX_FOLDER_ENTRIES) throw unusable(place, folder, `has more than ${MAX_FOLDER_ENTRIES} entries`);
      const path = `${prefix}/${entry.name}`;
      const target = entry.isSymbolicLink() ? await stat(join(place.root, folder, path)).catch(() => entry) : entry;
      if (deep && target.isDirectory()) await visit(path);
      else found.push(path.slice(1));
    }
  };
  await visit('');
  return found.sort();
}

/** These files are small, mostly missing, and looked at before every step, where the thread pool's round trips add up. */
async function reaching<Value>(
  place: MarkdownRoot,
  path: string,
  use: (real: string) => Value | Promise<Value>,
): Promise<Value | undefined> {
  if (place.owner === 'project' && !projectConfigApplies(place.root)) return undefined;
  try {
    if (!lstatSync(join(place.root, path), { throwIfNoEntry: false })) return undefined;
    const real = realpathSync.native(join(place.root, path));
    if (place.owner === 'project') {
      const root = realpathSync.native(place.root);
      if (!contains(root, real) || relative(root, real).split(sep).some(isGitFolder))
        throw unusable(place, path, 'is behind a link that leaves the project');
    }
    return await use(real);
  } catch (error) {
    if (error instanceof Problem) throw error;
    if (['ENOENT', 'ENOTDIR', 'ENAMETOOLONG'].includes(errorCode(error) ?? '')) return undefined;
    throw unusable(place, path, `cannot be read: ${messageOf(error)}`);
  }
}

function unusable(place: MarkdownRoot, path: string, cause: string): Problem {
  return new Problem('config', `${shownPath(place, path)} ${cause}.`, 'Correct or remove it.');
}
