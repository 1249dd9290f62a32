import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, renameSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { hashBytes } from '../../base/files/entry';
import { removeFolder } from '../../base/files/write-file';
import { SANDBOX_ROOT, type CacheName, type Pruned } from '../backend';
import { GUEST_FOLDER } from '../guest-files';
import { download, packFolder, unpackFolder, upload } from './archive';
import { SANDBOX } from './names';
import { bytesIn, namesIn, type Records } from './records';
import type { PodGuest } from './start';

/* Keeps what setup left as two archives in the user's store, so that it needs no storage of the cluster's. */

const KEPT_PER_PROJECT = 3;
const LIST = `${GUEST_FOLDER}/cached`.slice(1);
const PROJECT = SANDBOX_ROOT.slice(1);

/** Its input lists what to pack, the list included. */
const SAVE = `cd / && head -c "$1" >${LIST} && tar -czf - -T ${LIST}`;

/** Unpacks into a staging folder that review ignores, and then renames each entry into place. */
const RESTORE = `stage=${SANDBOX_ROOT}/.belay-cache.tmp
trap 'chmod -R u+w $stage; rm -rf $stage' EXIT
mkdir -p $stage && head -c "$1" | tar -xzpf - -C $stage || exit
while IFS= read -r path; do
  target=/$path
  parent=\${target%/*}
  if [ "$path" = ${LIST} ] || [ -e "$target" ] || [ -L "$target" ] || ! mkdir -p "$parent"; then continue; fi
  [ "$(cd -P "$parent" && pwd)" != "$parent" ] || mv "$stage/$path" "$target" || exit
done <$stage/${LIST}`;

export async function saveCache(
  records: Records,
  guest: PodGuest,
  name: CacheName,
  paths: string[],
  signal: AbortSignal,
): Promise<void> {
  const strange = paths.find((path) => /[\n\0\\]|(^|\/)\.{0,2}(\/|$)/.test(path));
  if (strange !== undefined) throw new Error(`a cache cannot hold a file named ${JSON.stringify(strange)}.`);
  const folder = folderOf(records, guest, name);
  const draft = `${folder}-${randomUUID()}`;
  mkdirSync(draft, { recursive: true, mode: 0o700 });
  const list = Buffer.from([LIST, ...paths.map((path) => `${PROJECT}/${path}`), ''].join('\n'));
  try {
    const script = { text: SAVE, args: [String(list.length)], input: Readable.from([list]) };
    await download(guest.pod, script, join(draft, 'project'), signal);
    await packFolder(guest.pod, guest.identity.home, join(draft, 'home'), signal);
    if (!existsSync(folder)) renameSync(draft, folder);
  } finally {
    removeFolder(draft);
  }
  const own = cachesIn(records).filter(
    (cache) => cache.name.startsWith(projectPart(name)) && !cache.name.includes('-'),
  );
  for (const old of own.slice(KEPT_PER_PROJECT)) removeFolder(old.folder);
}

export async function restoreCache(
  records: Records,
  guest: PodGuest,
  name: CacheName,
  signal: AbortSignal,
): Promise<boolean> {
  const folder = folderOf(records, guest, name);
  if (!existsSync(folder)) return false;
  await unpackFolder(guest.pod, guest.identity.home, join(folder, 'home'), signal);
  await upload(guest.pod, { text: RESTORE }, join(folder, 'project'), signal);
  return true;
}

export function pruneCaches(records: Records, before: number, dryRun: boolean): Pruned[] {
  const old = cachesIn(records).filter(({ madeAt }) => madeAt < before);
  return old.map(({ name, folder }) => {
    const bytes = bytesIn(folder);
    if (!dryRun) removeFolder(folder);
    return { name: `the setup cache ${name.slice(0, 12)}`, bytes };
  });
}

/** Newest first. */
function cachesIn(records: Records): { name: string; folder: string; madeAt: number }[] {
  const all = join(records.folder, 'caches');
  return namesIn(all)
    .map((name) => ({
      name,
      folder: join(all, name),
      madeAt: statSync(join(all, name), { throwIfNoEntry: false })?.mtimeMs ?? 0,
    }))
    .sort((one, other) => other.madeAt - one.madeAt);
}

/** The image's id and the user are in the key, because an image's name can later point to another image. */
function folderOf(records: Records, { pod, identity }: PodGuest, name: CacheName): string {
  const key = hashBytes(JSON.stringify([name.key, pod.status(SANDBOX)?.imageID, identity.uid, identity.home]));
  return join(records.folder, 'caches', projectPart(name) + key.slice(0, 32));
}

function projectPart({ project }: CacheName): string {
  return hashBytes(project).slice(0, 16);
}
