import { statSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, sep } from 'node:path';
import { contains, isGitFolder, realPath } from '../../base/files/host-paths';
import { registerProjectFolder } from '../../base/files/host-programs';
import { Problem } from '../../base/problem';

/** The real path of a folder that a session may work on. */
export function projectRoot(folder: string, storeHome: string): string {
  const root = realPath(folder);
  if (!statSync(root, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Problem('no_folder', `${folder} is not a folder.`, "Open or name your project's folder.");
  }
  if (dirname(root) === root || contains(root, realPath(homedir())) || contains(realPath(storeHome), root)) {
    throw new Problem(
      'no_folder',
      `${root} is not a project: it is your home folder, holds it, or belongs to Belay. Copying it would hand private files to the agent.`,
      "Open or name your project's own folder.",
    );
  }
  if (root.split(sep).some(isGitFolder)) {
    throw new Problem(
      'no_folder',
      `${root} is inside .git, where Belay never writes.`,
      "Open the repository's folder.",
    );
  }
  registerProjectFolder(root);
  return root;
}
