import { createWriteStream, existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { pack } from 'tar-stream';
import type { FileEntry } from '../../../base/files/entry';
import { errorCode, messageOf, Problem } from '../../../base/problem';
import type { BlobStore } from '../../store/blobs';
import { CASE_FILE } from './case-file';

export type StoredFiles = [path: string, entry: FileEntry][];

interface CaseParts {
  description: object;
  starting: StoredFiles;
  hidden: StoredFiles;
  solution: StoredFiles;
}

/** Writes all of a case into a new folder that only its owner can read, or nothing. */
export function writeCase(blobs: BlobStore, folder: string, parts: CaseParts): Promise<void> {
  return inNewFolder(folder, async () => {
    await writeArchive(blobs, parts.starting, join(folder, 'start.tar.gz'));
    await writeFiles(blobs, parts.hidden, join(folder, 'check'));
    await writeFiles(blobs, parts.solution, join(folder, 'solution'));
    // Last, so that a folder which was cut short is no case.
    await writeFile(join(folder, CASE_FILE), `${JSON.stringify(parts.description, null, 2)}\n`, { mode: 0o600 });
  });
}

async function inNewFolder(folder: string, fill: () => Promise<void>): Promise<void> {
  let isOurs = false;
  try {
    await mkdir(dirname(folder), { recursive: true });
    await mkdir(folder, { mode: 0o700 });
    isOurs = true;
    await fill();
  } catch (error) {
    if (isOurs) await rm(folder, { recursive: true, force: true });
    if (error instanceof Problem) throw error;
    if (errorCode(error) === 'EEXIST' && existsSync(folder))
      throw new Problem('usage', `${folder} exists, and was left as it is.`, 'Name a new folder for the case.');
    throw new Problem('write_failed', `Could not write ${folder}: ${messageOf(error)}`, 'Name another folder.');
  }
}

async function writeFiles(blobs: BlobStore, files: StoredFiles, folder: string): Promise<void> {
  for (const [path, entry] of files) {
    await mkdir(dirname(join(folder, path)), { recursive: true, mode: 0o700 });
    await writeFile(join(folder, path), await blobs.load(entry.hash), { flag: 'wx', mode: modeOf(entry) & 0o700 });
  }
}

/** As an archive, the project's second copy is not searched, linted or tested along with the first. */
async function writeArchive(blobs: BlobStore, files: StoredFiles, file: string): Promise<void> {
  const archive = pack();
  async function fill(): Promise<void> {
    for (const [name, entry] of files) {
      const bytes = await blobs.load(entry.hash);
      const header = { name, mode: modeOf(entry), mtime: new Date(0) };
      await new Promise<void>((resolve, reject) => {
        const done = (error?: Error | null): void => (error ? reject(error) : resolve());
        const added =
          entry.kind === 'link'
            ? archive.entry({ ...header, type: 'symlink', linkname: bytes.toString() }, '', done)
            : archive.entry(header, bytes, done);
        added.on('error', reject);
      });
    }
    archive.finalize();
  }
  const written = pipeline(
    Readable.from(archive, { objectMode: false }),
    createGzip(),
    createWriteStream(file, { mode: 0o600 }),
  );
  await Promise.all([fill(), written]).finally(() => archive.destroy());
}

function modeOf({ kind }: FileEntry): number {
  return kind === 'executable' ? 0o755 : 0o644;
}
