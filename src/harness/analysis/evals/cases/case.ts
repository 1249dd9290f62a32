import { createReadStream, mkdirSync, readFileSync, readlinkSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, posix } from 'node:path';
import { pipeline } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { createGunzip } from 'node:zlib';
import { extract } from 'tar-stream';
import { hashBytes, MAX_FILE_BYTES, type FileEntry } from '../../../../base/files/entry';
import { isGitFolder, looseName } from '../../../../base/files/host-paths';
import { IgnoreRules } from '../../../../base/files/ignore-rules';
import { kindOf, walkFolder } from '../../../../base/files/walk';
import { orElse } from '../../../../base/git/run';
import { messageOf, Problem } from '../../../../base/problem';
import { formatBytes } from '../../../protocol/wording';
import { TRACKS_ALL, usersGit } from '../../../workspace/live/git';
import { pathFault } from '../../../workspace/trees/paths';
import { entriesAt, readEntries, writeHistory, type CommitStart } from './commit-start';
import { SAVED_CASES } from './draft-case';

/** One task with its hidden check, whatever format it was read from. Paths on the host are absolute. */
export interface EvalCase {
  name: string;
  /** The folder with all of the case's files. Once any of them changes, earlier results are not resumed or compared. */
  folder: string;
  task: string;
  tags: string[];
  heldOut: boolean;
  /** The project that the agent gets. Without it, the project is empty. */
  start?: { folder: string } | { archive: string } | CommitStart;
  /** The subfolder of the project, such as `packages/api/`, in which the agent starts and the check runs. */
  startFolder?: string;
  /** The container image. Without `image` or `build`, the run's setting decides, or else the starting files do. */
  image?: string;
  build?: { dockerfile: string; context: string };
  /**
   * The folder in the image that holds the starting files. The sandbox's user is made its owner, the agent is told to
   * work there, and the check and the solution run there. It needs `image` or `build`, and `check.container` must be
   * `own`.
   */
  workdir?: string;
  /** The agent's time limit, unless the configuration sets one. */
  agentSeconds?: number;
  check: Check;
  /**
   * Globs of protected files: the check ignores the agent's changes to them. By default, the tests and the files that
   * run them.
   */
  protect?: string[];
  /** The reference fix. `deletes` are applied first, then `files` are copied, and then `command` runs. */
  solution?: { files: Overlay[]; deletes?: string[]; command?: string };
}

interface Check {
  command: string;
  seconds: number;
  /** The check's own files, which enter a sandbox only after the agent has ended. */
  files: Overlay[];
  /**
   * `fresh`: a new sandbox that gets only the agent's changes to the project.
   * `own`: the agent's container, restarted so that none of its processes is left.
   */
  container: 'fresh' | 'own';
  /**
   * An absolute path in the sandbox. If given, the check passes when this file holds a number of at least 1, whatever
   * the exit status.
   */
  rewardFile?: string;
}

export interface Overlay {
  /** A folder, whose content is copied, or one file, which keeps its name. */
  source: string;
  /** An absolute folder of the sandbox, which is made writable in the image. By default, the project's root. */
  to?: string;
}

const MAX_FILES = 50_000;
const MAX_BYTES = 512 * 1024 * 1024;

export const CASE_FILE = 'case.json';

/** A file in memory. For a link, `bytes` is its target. */
export interface Content {
  kind: FileEntry['kind'];
  bytes: Buffer;
}

export type Files = Map<string, Content>;

/** New content by path. Null deletes the path. */
export type Changes = Map<string, Content | null>;

/** Reads all files under a folder, without following links. If `source` is a file, it is keyed by its base name. */
export function readFiles(source: string): Files {
  const files: Files = new Map();
  const stats = statSync(source, { throwIfNoEntry: false });
  if (!stats) throw unusable(source, 'it does not exist');
  if (!stats.isDirectory()) return files.set(basename(source), { kind: kindOf(stats), bytes: readFileSync(source) });
  const count = sizeLimiter(source);
  walkFolder(source, '', new IgnoreRules(), {
    file(path, found) {
      count(found.size);
      const [kind, file] = [kindOf(found), join(source, path)];
      files.set(path, { kind, bytes: kind === 'link' ? readlinkSync(file, 'buffer') : readFileSync(file) });
    },
    skip({ path, reason }) {
      throw unusable(source, `${path}: ${reason}`);
    },
  });
  return files;
}

export function readOverlays(overlays: Overlay[]): Files {
  return new Map(
    overlays.flatMap(({ source, to = '' }) =>
      [...readFiles(source)].map(([path, content]) => [posix.join(to, path), content] as const),
    ),
  );
}

export async function startingFiles({ start }: EvalCase): Promise<Files> {
  if (!start) return new Map();
  if ('folder' in start) return readFiles(start.folder);
  if ('archive' in start) return readArchive(start.archive);
  const count = sizeLimiter(start.repository);
  // Cases that were committed would show their checks to the agent.
  const entries = (await entriesAt(start)).filter(({ path }) => !`/${path}`.includes(`/${SAVED_CASES}`));
  for (const { path, size } of entries) {
    const fault = pathFault(path);
    if (fault) throw unusable(start.repository, `${path}: ${fault}`);
    count(size);
  }
  return readEntries(start, entries);
}

export function fingerprintOf(source: string): string {
  const lines = [...readFiles(source)].map(([path, { kind, bytes }]) => `${path}\0${kind}\0${hashBytes(bytes)}`);
  return hashBytes(lines.sort().join('\n')).slice(0, 16);
}

/**
 * Writes a project to a new folder. It gets a git repository, so that the ignore rules of the folders above it do not
 * apply. Where git is installed, that has one commit of the files, so that the agent can see its own changes, or else the
 * history of a `start` that is a commit.
 */
export async function writeProject(root: string, files: Files, start?: EvalCase['start']): Promise<void> {
  const links = new Set([...files].filter(([, { kind }]) => kind === 'link').map(([path]) => looseName(path)));
  for (const folder of ['objects', 'refs']) mkdirSync(join(root, '.git', folder), { recursive: true });
  writeFileSync(join(root, '.git', 'HEAD'), 'ref: refs/heads/main\n');
  writeFileSync(join(root, '.git', TRACKS_ALL), '');
  for (const [path, { kind, bytes }] of files) {
    // Writing through a link could put the file outside `root`.
    if (parentsOf(path).some((parent) => links.has(looseName(parent)))) throw unusable(path, 'it lies behind a link');
    const file = join(root, path);
    mkdirSync(dirname(file), { recursive: true });
    if (kind === 'link') symlinkSync(bytes, file);
    else writeFileSync(file, bytes, { flag: 'wx', mode: kind === 'executable' ? 0o755 : 0o644 });
  }
  if (files.size === 0) return;
  // A fixed author and date give every attempt the same commit, and none of the user's settings or hooks apply.
  const identity = ['AUTHOR', 'COMMITTER'].flatMap((role) =>
    Object.entries({ NAME: 'Belay', EMAIL: 'eval@sandbox.invalid', DATE: '@946684800 +0000' }).map(
      ([field, value]) => [`GIT_${role}_${field}`, value] as const,
    ),
  );
  const env = {
    PATH: process.env['PATH'],
    SYSTEMROOT: process.env['SYSTEMROOT'],
    GIT_CONFIG_NOSYSTEM: '1',
    ...Object.fromEntries(identity),
  };
  const git = usersGit(root, env, undefined, ['core.looseCompression=0', 'gc.auto=0', 'maintenance.auto=false']);
  if (start && 'commit' in start) return writeHistory(root, git, start);
  await git
    .text(['add', '--all'])
    .then(() => git.text(['commit', '--quiet', '--message=Start']))
    .catch(orElse(''));
}

/** The parent folders of a path: `a` and `a/b` for `a/b/c`. */
export function parentsOf(path: string): string[] {
  const names = path.split('/');
  return names.slice(1).map((_, index) => names.slice(0, index + 1).join('/'));
}

async function readArchive(archive: string): Promise<Files> {
  const files: Files = new Map();
  const count = sizeLimiter(archive);
  const entries = extract();
  // `pipeline` destroys `entries` when any stream fails, so the loop below gets the error.
  pipeline(createReadStream(archive), createGunzip(), entries as unknown as NodeJS.WritableStream, () => undefined);
  try {
    for await (const entry of entries) {
      const { name, type, size = 0, mode = 0, linkname } = entry.header;
      const path = name.replace(/^(\.\/)+/, '');
      count(size);
      const bytes = await buffer(entry as AsyncIterable<Buffer>);
      if (type === 'directory' || path.split('/').some(isGitFolder)) continue;
      const fault = pathFault(path) ?? (type === 'file' || type === 'symlink' ? undefined : `it is a ${type}`);
      if (fault) throw unusable(archive, `${name}: ${fault}`);
      if (type === 'symlink') files.set(path, { kind: 'link', bytes: Buffer.from(linkname ?? '') });
      else files.set(path, { kind: mode & 0o100 ? 'executable' : 'file', bytes });
    }
  } catch (error) {
    throw error instanceof Problem ? error : unusable(archive, messageOf(error));
  }
  return files;
}

/** Returns a function to call with each file's size. It throws once the case is too large. */
function sizeLimiter(source: string): (bytes: number) => void {
  const total = { files: 0, bytes: 0 };
  return (bytes) => {
    if (bytes > MAX_FILE_BYTES) throw unusable(source, `a file in it is larger than ${formatBytes(MAX_FILE_BYTES)}`);
    if (++total.files > MAX_FILES || (total.bytes += bytes) > MAX_BYTES)
      throw unusable(source, `it holds more than ${MAX_FILES.toLocaleString('en')} files or ${formatBytes(MAX_BYTES)}`);
  };
}

function unusable(source: string, cause: string): Problem {
  return new Problem('config', `An eval cannot use ${source}: ${cause}.`, 'Correct that, then run it again.');
}

/** The files that the case's reference fix writes and deletes. */
export function solutionChanges({ solution }: EvalCase): Changes {
  const deletions = (solution?.deletes ?? []).map((path) => [path, null] as const);
  return new Map([...deletions, ...(readOverlays(solution?.files ?? []) as Changes)]);
}
