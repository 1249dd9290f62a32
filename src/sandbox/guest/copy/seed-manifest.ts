import { execFile } from 'node:child_process';
import { lstatSync, mkdirSync, readdirSync, readFileSync, rmdirSync, unlinkSync, writeFileSync } from 'node:fs';
import type { FileEntry } from '../../../base/files/entry';
import { parentFolder } from '../../../base/files/ignore-rules';
import { settledStamp, type Stamp } from '../../../base/files/stamp';

/** What a seed holds, so that a guest which starts on it need read none of it. */
export interface SeedManifest {
  files: [path: string, entry: FileEntry][];
  folders: [folder: string, stamp: Stamp][];
}

/** No scan enters `.git`. */
const MANIFEST = '.git/belay-seed.json';

export async function writeManifest(root: string, files: SeedManifest['files']): Promise<void> {
  const now = Date.now();
  const names = new Set(files.map(([path]) => parentFolder(path)));
  // The root of an overlay is never the seed's.
  names.delete('');
  const folders = [...names].flatMap((folder): SeedManifest['folders'] => {
    const stamp = settledStamp(lstatSync(`${root}/${folder}`), now);
    return stamp ? [[folder, stamp]] : [];
  });
  mkdirSync(`${root}/.git`, { recursive: true });
  writeFileSync(`${root}/${MANIFEST}`, JSON.stringify({ files, folders } satisfies SeedManifest));
  // Later sessions take the seed's files on trust, so a power cut must not leave them empty.
  await new Promise((resolve) => execFile('sync', ['-f', root], resolve));
}

/** Deletes it too, since it names files that this session may not be meant to see. */
export function takeManifest(root: string): SeedManifest {
  const manifest = JSON.parse(readFileSync(`${root}/${MANIFEST}`, 'utf8')) as SeedManifest;
  unlinkSync(`${root}/${MANIFEST}`);
  if (readdirSync(`${root}/.git`).length === 0) rmdirSync(`${root}/.git`);
  return manifest;
}
