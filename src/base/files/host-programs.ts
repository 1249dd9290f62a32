import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, isAbsolute, join, resolve } from 'node:path';
import which from 'which';
import { contains, realPath } from './host-paths';

/** A program's absolute path, and the environment to run it in. That PATH has no project folders. */
export interface HostProgram {
  file: string;
  env: NodeJS.ProcessEnv;
}

const isWindows = process.platform === 'win32';

/** The folders of every project that this thread knows. Global, because projects share the engine's connection. */
export const projectFolders = new Set<string>();

/**
 * Stops `findHostProgram` from taking programs from this folder, or from any repository that contains it. The home
 * folder and the folders above it are never registered.
 */
export function registerProjectFolder(folder: string): void {
  if (projectFolders.has(folder)) return;
  const home = realPath(homedir());
  const root = realPath(folder);
  for (let at = root; !contains(at, home) && at !== dirname(at); at = dirname(at))
    if (at === root || existsSync(join(at, '.git'))) projectFolders.add(at);
}

/**
 * Looks a program up on the PATH. It skips the current folder, relative entries and projects, because a repository or
 * the agent could have put a program there. Windows scripts such as `npx.cmd` need a shell, so they are found only if
 * `scripts` is set.
 */
export function findHostProgram(
  name: string,
  env: NodeJS.ProcessEnv,
  { scripts = false } = {},
): HostProgram | undefined {
  const isPath = (key: string): boolean => (isWindows ? key.toUpperCase() : key) === 'PATH';
  const variables = Object.entries(env);
  const folders = (variables.findLast(([key]) => isPath(key))?.[1] ?? (isWindows ? '' : '/usr/bin:/bin'))
    .split(delimiter)
    .map((entry) => (isWindows ? entry.replaceAll('"', '') : entry))
    .filter((entry) => isAbsolute(entry) && !isInProject(entry));
  for (const folder of folders) {
    // Given a bare name, `which` tries the current folder first on Windows.
    const file = which.sync(join(folder, name), { nothrow: true, pathExt: scripts ? undefined : '.EXE;.COM' });
    if (!file || isInProject(file)) continue;
    const others = Object.fromEntries(variables.filter(([key]) => !isPath(key)));
    const windows = isWindows && { NoDefaultCurrentDirectoryInExePath: '1' };
    return { file, env: { ...others, ...windows, PATH: folders.join(delimiter) } };
  }
  return undefined;
}

/** Whether a path lies in a project, as it is spelled or once its links are resolved. */
function isInProject(path: string): boolean {
  const spellings = [resolve(path), realPath(path)];
  return [...projectFolders].some((project) => spellings.some((spelling) => contains(project, spelling)));
}
