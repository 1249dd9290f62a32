import { execFile, spawnSync, type ExecFileOptions } from 'node:child_process';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join, relative, resolve, sep } from 'node:path';
import { findHostProgram, registerProjectFolder } from '../../../base/files/host-programs';
import { messageOf, Problem } from '../../../base/problem';

export interface Repository {
  /** The folder's path relative to the repository's root: `''`, or a path that ends in `/`. */
  prefix: string;
  /** The branch's name, or the commit when none is checked out. `null` when git cannot tell. */
  branch: string | null;
  /** The user's global ignore file, then the repository's `info/exclude`, which outranks it. */
  excludeFiles: string[];
  /** Git's `core.ignoreCase`. */
  ignoreCase: boolean;
  /** Every file counts as tracked, since the folder was unpacked from an eval case. */
  tracksAll: boolean;
  trackedFiles(): Promise<string[]>;
  /** The untracked files, and folders with a closing `/`, that git ignores. */
  ignoredPaths(): Promise<string[]>;
}

export type Git = (...args: string[]) => Promise<string>;

interface GitCommand {
  file: string;
  args: string[];
  options: Omit<ExecFileOptions, 'encoding'>;
}

/** A marker file in `.git` that sets `tracksAll`. */
export const TRACKS_ALL = 'belay-tracks-all';

const GIT_TIMEOUT_MS = 30_000;
/**
 * The environment variables that git gets: those that locate its settings. Other `GIT_` variables could point it at
 * another repository.
 */
const INHERITED =
  /^(PATH|HOME(DRIVE|PATH)?|XDG_CONFIG_HOME|USERPROFILE|SYSTEMROOT|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|COUNT|(KEY|VALUE)_\d+))$/i;

/**
 * What git knows of a folder; `undefined` outside a repository. `listsFiles` starts listing the tracked files at once.
 * If git is missing or refuses the repository, its default settings are used, so that ignored files still stay out.
 */
export async function findRepository(folder: string, { listsFiles = false } = {}): Promise<Repository | undefined> {
  const top = topAbove(folder);
  if (top === undefined) return undefined;
  const git = readOnlyGit(folder);
  const line = async (...args: string[]): Promise<string> => (await git(...args)).replace(/\n$/, '');
  const list = async (...args: string[]): Promise<string[]> =>
    (await git(...args).catch(() => '')).split('\0').slice(0, -1);
  const setting = (name: string, type: string, fallback: string): Promise<string> =>
    line('config', `--type=${type}`, '--get', name).catch(() => fallback);
  const listFiles = (): Promise<string[]> => list('ls-files', '-z', '--cached');
  const files = listsFiles ? listFiles() : undefined;
  const userExcludes = join(process.env['XDG_CONFIG_HOME'] || join(homedir(), '.config'), 'git', 'ignore');
  const plainExcludes = join(top, '.git', 'info', 'exclude');
  const isPlain = existsSync(join(top, '.git', 'HEAD')) && !existsSync(join(top, '.git', 'commondir'));
  const [ownExcludes, configuredExcludes, ignoreCase, branch] = await Promise.all([
    isPlain ? plainExcludes : line('rev-parse', '--git-path', 'info/exclude').catch(() => plainExcludes),
    setting('core.excludesFile', 'path', userExcludes),
    setting('core.ignoreCase', 'bool', 'false'),
    line('symbolic-ref', '--short', 'HEAD')
      .catch(async () => (await line('rev-parse', 'HEAD')).slice(0, 12))
      .catch(() => null),
  ]);
  return {
    prefix: top === folder ? '' : `${relative(top, folder).split(sep).join('/')}/`,
    branch,
    excludeFiles: [resolve(top, configuredExcludes), resolve(folder, ownExcludes)],
    ignoreCase: ignoreCase === 'true',
    tracksAll: existsSync(join(top, '.git', TRACKS_ALL)),
    trackedFiles: () => files ?? listFiles(),
    ignoredPaths: () => list('ls-files', '-z', '--others', '--ignored', '--exclude-standard', '--directory'),
  };
}

/** Whether git tracks a file. It blocks, so use it only for the few files whose secrecy depends on the answer. */
export function gitTracks(file: string): boolean {
  const git = gitCommand(dirname(file), []);
  const args = ['ls-files', '--error-unmatch', '--', `:(literal)${basename(file)}`];
  return git !== undefined && spawnSync(git.file, [...git.args, ...args], git.options).status === 0;
}

/** Whether a folder's `.git` is a repository, or a file that points to one. Git disregards any other `.git`. */
export function isRepositoryTop(folder: string): boolean {
  const marker = join(folder, '.git');
  try {
    const named = statSync(marker).isFile() && /^gitdir: (.+)/.exec(readFileSync(marker, 'utf8'))?.[1];
    return existsSync(join(named ? resolve(folder, named) : marker, 'HEAD'));
  } catch {
    return false;
  }
}

/**
 * A read-only git with the repository's filters turned off, since comparing files would otherwise run those programs. A
 * file over 1 MiB counts as binary. `undefined` outside a repository.
 */
export async function unfilteredGit(folder: string): Promise<Git | undefined> {
  if (topAbove(folder) === undefined) return undefined;
  const reported =
    (git: Git): Git =>
    async (...args) =>
      git(...args).catch((error: unknown) => {
        throw new Problem(
          'usage',
          `Git failed in ${folder}: ${messageOf(error).trim()}`,
          'See what "git status" says.',
        );
      });
  const keys = await reported(readOnlyGit(folder))('config', '-z', '--name-only', '--list');
  const filters = new Set(keys.split('\0').flatMap((key) => /^filter\..*(?=\.\w+$)/s.exec(key) ?? []));
  const odd = [...filters].find((filter) => filter.includes('='));
  if (odd) throw new Problem('config', `Belay cannot turn off git's ${odd}.`, 'Give it a name without "=".');
  const off = [...filters].flatMap((filter) => [`${filter}.clean=`, `${filter}.process=`, `${filter}.required=false`]);
  return reported(readOnlyGit(folder, [...off, 'core.bigFileThreshold=1m', 'core.quotePath=false']));
}

function readOnlyGit(folder: string, settings: string[] = []): Git {
  const git = gitCommand(folder, settings);
  return (...args) =>
    new Promise((resolve, reject) => {
      if (!git) return reject(new Error('there is no git on the PATH, outside the project'));
      execFile(git.file, [...git.args, ...args], git.options, (error, output, stderr) =>
        error ? reject(new Error(stderr || error.message)) : resolve(output),
      );
    });
}

/**
 * The only way in which Belay runs git in a project. Callers use only commands that read. The environment and the
 * options also stop git from refreshing the index, running a file monitor or a hook, or using another repository.
 */
function gitCommand(folder: string, settings: string[]): GitCommand | undefined {
  registerProjectFolder(folder);
  const git = findHostProgram('git', {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => INHERITED.test(name))),
    GIT_OPTIONAL_LOCKS: '0',
    GIT_TERMINAL_PROMPT: '0',
  });
  const args = ['core.fsmonitor=false', 'core.hooksPath=/dev/null', ...settings].flatMap((each) => ['-c', each]);
  const options = { cwd: folder, env: git?.env, timeout: GIT_TIMEOUT_MS, maxBuffer: Infinity, windowsHide: true };
  return git && { file: git.file, args, options };
}

function topAbove(folder: string): string | undefined {
  if (isRepositoryTop(folder)) return folder;
  return dirname(folder) === folder ? undefined : topAbove(dirname(folder));
}
