import { readFile } from 'node:fs/promises';
import type { Header, Pack } from 'tar-stream';
import { EXTRA_ROOT, type ExtraChanges } from './backend';

/** A shell script that empties `EXTRA_ROOT`. */
export const REMOVE_ALL = `rm -rf ${EXTRA_ROOT}/* ${EXTRA_ROOT}/.[!.]* ${EXTRA_ROOT}/..?*`;

/** Adds the changes' files, for unpacking at `/`. They belong to the sandbox's user, so that a write fails as "Read-only file system", not "Permission denied". */
export async function fillArchive(
  archive: Pack,
  { folders, files }: ExtraChanges,
  owner: Partial<Header>,
): Promise<void> {
  const add = (path: string, header: Partial<Header>, bytes: Buffer = Buffer.alloc(0)): Promise<void> =>
    new Promise((resolve, reject) => {
      const entry = { ...owner, ...header, name: `${EXTRA_ROOT.slice(1)}/${path}` };
      archive.entry(entry, bytes, (error) => (error ? reject(error) : resolve())).on('error', reject);
    });
  for (const folder of folders) await add(folder, { type: 'directory', mode: 0o755 });
  for (const { path, kind, source } of files) {
    const bytes = await readFile(source);
    if (kind === 'link') await add(path, { type: 'symlink', linkname: bytes.toString() });
    else await add(path, { mode: kind === 'file' ? 0o644 : 0o755 }, bytes);
  }
  archive.finalize();
}
