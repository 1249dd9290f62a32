import { foldCase, isGitFolder } from '../../../base/files/host-paths';
import { parentFolder } from '../../../base/files/ignore-rules';
import type { Tree, TreeStore } from './trees';

const MAX_PATH_BYTES = 1024;
const MAX_NAME_BYTES = 255;
const MAX_DEPTH = 100;
/** A fast path: most paths match this, and a short path that matches has no fault. */
const PLAIN_PATH = /^\w[\w.-]*(?:\/\w[\w.-]*)*$/;

export const PATH_FAULTS = {
  notText: 'its name is not valid text',
  tooLong: `its path is longer than ${MAX_PATH_BYTES} bytes, or a name in it longer than ${MAX_NAME_BYTES}`,
  tooDeep: `its path is more than ${MAX_DEPTH} names deep`,
  outside: 'its path does not stay inside the project',
  inGit: 'it is inside .git',
};

/** Why a path that came out of the sandbox may never be written in the user's folder. */
export function pathFault(path: string): string | undefined {
  if (path.length < 2 * MAX_DEPTH && PLAIN_PATH.test(path)) return undefined;
  if (!path.isWellFormed() || path.includes('\0')) return PATH_FAULTS.notText;
  const names = path.split('/');
  if (Buffer.byteLength(path) > MAX_PATH_BYTES || names.some((name) => Buffer.byteLength(name) > MAX_NAME_BYTES)) {
    return PATH_FAULTS.tooLong;
  }
  if (names.length > MAX_DEPTH) return PATH_FAULTS.tooDeep;
  // Windows reads a backslash as a separator, so it counts as one on every system.
  const parts = path.split(/[/\\]/);
  if (names.includes('') || parts[0] === '' || parts.includes('.') || parts.includes('..')) {
    return PATH_FAULTS.outside;
  }
  return parts.some(isGitFolder) ? PATH_FAULTS.inGit : undefined;
}

/** Why Windows cannot hold a file at this path. */
export function windowsFault(path: string): string | undefined {
  for (const name of path.split('/')) {
    if (/[<>:"\\|?*]|[. ]$/.test(name) || [...name].some((character) => character < ' ')) {
      return `Windows does not allow the name "${name}"`;
    }
    if (/^(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[1-9¹²³]) *(\.|$)/i.test(name))
      return `Windows reserves the name "${name}"`;
  }
  return undefined;
}

/** Returns a function that says why a path of the tree would not work on Windows or macOS. */
export function clashFinder(trees: TreeStore, tree: Tree): (path: string) => string | undefined {
  const spellingsByFolder = new Map<string, Map<string, string[]>>();
  const spellingsIn = (folder: string): Map<string, string[]> => {
    let spellings = spellingsByFolder.get(folder);
    if (!spellings) {
      spellingsByFolder.set(folder, (spellings = new Map<string, string[]>()));
      for (const name of trees.names(tree, folder)) {
        // Two spellings are kept at most. For any name, one of the two is a different spelling to report.
        spellings.set(foldCase(name), [...(spellings.get(foldCase(name)) ?? []).slice(0, 1), name]);
      }
    }
    return spellings;
  };
  return (path) => {
    for (let at = path; at !== ''; at = parentFolder(at).slice(0, -1)) {
      const folder = parentFolder(at);
      const name = at.slice(folder.length);
      const twin = spellingsIn(folder)
        .get(foldCase(name))
        ?.find((other) => other !== name);
      if (twin !== undefined) return `"${at}" and "${folder}${twin}" are the same name on Windows and macOS`;
    }
    return windowsFault(path);
  };
}
