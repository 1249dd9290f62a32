import { statSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, resolve, sep } from 'node:path';
import { contains, isGitFolder, realPath } from '../../../base/files/host-paths';
import { registerProjectFolder } from '../../../base/files/host-programs';
import { workingFolder, type Project } from '../../../base/files/project';
import { errorCode, messageOf, Problem } from '../../../base/problem';

export interface NamedFolder {
  /** Its name in `/extra`. */
  name: string;
  /** Its real path on the host. */
  path: string;
}

/** Checks the folders that the user added, and names each. Throws a Problem for one that must not or cannot be copied. */
export function chooseFolders(
  given: string[],
  project: Project,
  storeHome: string,
): { folders: NamedFolder[]; warnings: string[] } {
  const folders: NamedFolder[] = [];
  const warnings: string[] = [];
  for (const path of new Set(given.map((each) => realPath(resolve(workingFolder(project), each))))) {
    const fault = faultOf(path, storeHome);
    if (fault)
      throw new Problem(
        'no_folder',
        `${path} cannot be added: ${fault}.`,
        'Add another folder instead (in a terminal: --add-dir), or turn off belay.addWorkspaceFolders (in a terminal: --no-add-dir).',
      );
    if (contains(project.root, path)) {
      warnings.push(
        `${path} is not added, since it is part of the project. List ignored files under "include" in .belay/config.json (in a terminal: belay include PATH).`,
      );
      continue;
    }
    registerProjectFolder(path);
    folders.push({ name: freeName(path, folders), path });
  }
  return { folders, warnings };
}

function faultOf(path: string, storeHome: string): string | undefined {
  try {
    if (!statSync(path).isDirectory()) return 'it is not a folder';
  } catch (error) {
    return errorCode(error) === 'ENOENT' ? 'there is no such folder' : messageOf(error);
  }
  if (dirname(path) === path || contains(path, realPath(homedir())))
    return 'it is your home folder or holds it, so the agent would get private files';
  if (contains(realPath(storeHome), path)) return "it belongs to Belay's store, which holds other sessions";
  return path.split(sep).some(isGitFolder) ? 'it is inside .git, which may hold credentials' : undefined;
}

/** The folder's own name, in a form that needs no quotes in a shell. A second `lib` is `lib-2`. */
function freeName(path: string, taken: NamedFolder[]): string {
  const plain = [...basename(path).replace(/[^\p{L}\p{M}\p{N}._@+-]+/gu, '-')].slice(0, 60).join('');
  let name = plain;
  for (let number = 2; taken.some((other) => other.name === name); number++) name = `${plain}-${number}`;
  return name;
}
