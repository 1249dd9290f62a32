import { createWriteStream, existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname, join, posix } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { pack } from 'tar-stream';
import type { FileEntry } from '../../../../base/files/entry';
import { errorCode, messageOf, Problem } from '../../../../base/problem';
import { isTestPath } from '../../../features/checks/touched';
import { formatList } from '../../../protocol/wording';
import type { BlobStore } from '../../../store/blobs';
import { redactCredentials } from '../../../workspace/secrets/detector';
import { secretsInMessage } from '../../../workspace/secrets/find-secrets';
import { Redactor } from '../../../workspace/secrets/redactor';
import { evidenceIn, isFixture, withholdReason } from '../../../workspace/secrets/secret-files';
import { bytesOf, openStores, storeVersion, type Stores, type Tree } from '../../../workspace/trees/trees';
import { CASE_FILE } from './case';
import { chosenCheck, draftCase, SAVED_CASES, type SavedSession } from './draft-case';

export interface SaveRequest {
  /** The case's own folder, which must not exist. The user has named or confirmed it. */
  folder: string;
  /** The check's command. By default, the session's own checks. */
  check?: string;
  /** Files or folders of the session that belong to the check, besides its tests. They start in its folder. */
  checkFiles?: string[];
  heldOut?: boolean;
}

export interface SavedCase {
  folder: string;
  check: string;
  checkFiles: string[];
  warnings: string[];
}

type StoredFiles = [path: string, entry: FileEntry][];

/** Saves a session as a case. Files are read from the store, so a file that never entered the sandbox is left out. */
export async function saveCase(home: string, session: SavedSession, request: SaveRequest): Promise<SavedCase> {
  const draft = draftCase(session);
  const { task, start, end, warnings } = draft;
  const check = chosenCheck(draft, request.check);
  const stores = openStores(home);
  const { trees } = stores;
  const redacted = new Set<string>();
  const final = filesOf(stores, end, redacted);
  const named = new Set((request.checkFiles ?? []).flatMap((path) => pathsAt(final, posix.join(session.folder, path))));
  // Unchanged tests belong to the check too, or an agent could pass by weakening them.
  const belongsToCheck = (path: string): boolean => named.has(path) || isTestPath(path);
  const isChanged = new Set(trees.diff(start, end).map(({ path }) => path));
  const overlays = final.filter(([path]) => belongsToCheck(path) || isChanged.has(path));
  const links = overlays.filter(([path, { kind }]) => kind === 'link' && isChanged.has(path)).map(([path]) => path);
  const plain = overlays.filter(([, { kind }]) => kind !== 'link');
  const hidden = plain.filter(([path]) => belongsToCheck(path));
  const solution = plain.filter(([path]) => !belongsToCheck(path));
  const starting = filesOf(stores, start, redacted);
  const deleted = starting.map(([path]) => path).filter((path) => !trees.get(end, path));
  if (links.length > 0) warnings.push(`Links that the session made or changed were left out: ${formatList(links)}.`);
  if (redacted.size > 0) warnings.push(`A marker stands for each credential in: ${formatList([...redacted])}.`);
  if (solution.length + deleted.length === 0)
    warnings.push('The session changed no file outside the check, so the case has no solution.');

  const description = {
    version: 1,
    task: new Redactor(secretsInMessage(task)).redact(task),
    check: redactCredentials(check),
    folder: session.folder || undefined,
    image: session.settings.image,
    heldOut: request.heldOut || undefined,
    solutionDeletes: deleted.length > 0 ? deleted : undefined,
  };
  const { folder } = request;
  await writeCase(stores.blobs, folder, { description, starting, hidden, solution });
  return { folder, check, checkFiles: hidden.map(([path]) => path), warnings };
}

/**
 * A tree's files, without secrets. The paths of files that had to be redacted are added to `redacted`. Earlier saved
 * cases are left out, or cases would nest and show their checks to the agent.
 */
function filesOf(stores: Stores, tree: Tree, redacted: Set<string>): StoredFiles {
  return stores.trees.filesAt(tree, '').flatMap(([path, entry]): StoredFiles => {
    if (!entry || `/${path}`.includes(`/${SAVED_CASES}`)) return [];
    const bytes = bytesOf(stores, entry);
    if (withholdReason({ path, bytes, isTracked: true })) return [];
    if (isFixture(path) || !evidenceIn({ path, bytes, isTracked: false })) return [[path, entry]];
    // A tracked file enters the sandbox even if it holds credentials. A case is meant to be shared, so redact them.
    const clean = Buffer.from(redactCredentials(bytes.toString('latin1')), 'latin1');
    if (!clean.equals(bytes)) redacted.add(path);
    return [[path, storeVersion(stores, entry.kind, clean)]];
  });
}

function pathsAt(files: StoredFiles, given: string): string[] {
  const wanted = posix.normalize(given).replace(/\/$/, '');
  const paths = files.map(([path]) => path).filter((path) => path === wanted || path.startsWith(`${wanted}/`));
  if (paths.length > 0) return paths;
  throw new Problem(
    'usage',
    `The session has no file ${given}.`,
    "Give a path from the session's folder. A file that you wrote since must reach the session first (in a terminal: belay sync).",
  );
}

interface CaseParts {
  description: object;
  starting: StoredFiles;
  hidden: StoredFiles;
  solution: StoredFiles;
}

/** Writes a case into a new folder that only its owner can read. On failure, nothing is left behind. */
function writeCase(blobs: BlobStore, folder: string, parts: CaseParts): Promise<void> {
  return inNewFolder(folder, async () => {
    await writeArchive(blobs, parts.starting, join(folder, 'start.tar.gz'));
    await writeFiles(blobs, parts.hidden, join(folder, 'check'));
    await writeFiles(blobs, parts.solution, join(folder, 'solution'));
    // case.json is written last, so that a half-written folder is not read as a case.
    await writeFile(join(folder, CASE_FILE), `${JSON.stringify(parts.description, null, 2)}\n`, { mode: 0o600 });
  });
}

/** Creates `folder` and calls `fill`. On failure it deletes the folder, but never one that existed before. */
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

/** The starting files are archived, so that the project's own search, linter and tests do not find a second copy. */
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
