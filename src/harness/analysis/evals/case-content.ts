import { createReadStream, mkdirSync, readFileSync, readlinkSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, posix } from 'node:path';
import { pipeline } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { createGunzip } from 'node:zlib';
import { extract } from 'tar-stream';
import { hashBytes, MAX_FILE_BYTES, type FileEntry } from '../../../base/files/entry';
import { isGitFolder, looseName } from '../../../base/files/host-paths';
import { IgnoreRules } from '../../../base/files/ignore-rules';
import { kindOf, walkFolder } from '../../../base/files/walk';
import { messageOf, Problem } from '../../../base/problem';
import { formatBytes } from '../../protocol/wording';
import { TRACKS_ALL } from '../../workspace/live/git';
import { pathFault } from '../../workspace/trees/paths';
import type { EvalCase, Overlay } from './case';

const MAX_FILES = 50_000;
const MAX_BYTES = 512 * 1024 * 1024;

/** The bytes of a link are its target. */
export interface Content {
  kind: FileEntry['kind'];
  bytes: Buffer;
}

export type Files = Map<string, Content>;

/** Null deletes the path. */
export type Changes = Map<string, Content | null>;

/** All files under a folder, following no link; or one file, under its name. */
export function readFiles(source: string): Files {
  const files: Files = new Map();
  const stats = statSync(source, { throwIfNoEntry: false });
  if (!stats) throw unusable(source, 'it does not exist');
  if (!stats.isDirectory()) return files.set(basename(source), { kind: kindOf(stats), bytes: readFileSync(source) });
  const count = counter(source);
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
  return 'folder' in start ? readFiles(start.folder) : readArchive(start.archive);
}

export function fingerprintOf(source: string): string {
  const lines = [...readFiles(source)].map(([path, { kind, bytes }]) => `${path}\0${kind}\0${hashBytes(bytes)}`);
  return hashBytes(lines.sort().join('\n')).slice(0, 16);
}

/** Makes a project in a new folder. An empty repository keeps the ignore rules of any folder above it away. */
export function writeProject(root: string, files: Files): void {
  const links = new Set([...files].filter(([, { kind }]) => kind === 'link').map(([path]) => looseName(path)));
  for (const folder of ['objects', 'refs']) mkdirSync(join(root, '.git', folder), { recursive: true });
  writeFileSync(join(root, '.git', 'HEAD'), 'ref: refs/heads/main\n');
  writeFileSync(join(root, '.git', TRACKS_ALL), '');
  for (const [path, { kind, bytes }] of files) {
    if (parentsOf(path).some((parent) => links.has(looseName(parent)))) throw unusable(path, 'it lies behind a link');
    const file = join(root, path);
    mkdirSync(dirname(file), { recursive: true });
    if (kind === 'link') symlinkSync(bytes, file);
    else writeFileSync(file, bytes, { flag: 'wx', mode: kind === 'executable' ? 0o755 : 0o644 });
  }
}

/** `a`, then `a/b`, for `a/b/c`. */
export function parentsOf(path: string): string[] {
  const names = path.split('/');
  return names.slice(1).map((_, index) => names.slice(0, index + 1).join('/'));
}

async function readArchive(archive: string): Promise<Files> {
  const files: Files = new Map();
  const count = counter(archive);
  const entries = extract();
  // A failure of any of the three reaches the loop through the last.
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

function counter(source: string): (bytes: number) => void {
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
