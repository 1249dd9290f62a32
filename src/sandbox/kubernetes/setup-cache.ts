import { randomUUID } from 'node:crypto';
import { createReadStream, createWriteStream, existsSync, mkdirSync, renameSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { Readable, Transform } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { hashBytes, MAX_TOTAL_BYTES } from '../../base/files/entry';
import { removeFolder } from '../../base/files/write-file';
import { SANDBOX_ROOT, type CacheName, type Pruned } from '../backend';
import { GUEST_FOLDER } from '../guest-files';
import { runScript } from './exec';
import { SANDBOX } from './names';
import { namesIn, type Records } from './records';
import type { PodGuest } from './start';

/*
 * Keeps what setup left as two archives in the user's store, so that it needs no storage of the cluster's. They come from a
 * sandbox, so the host never opens them.
 */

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
  const download = async (file: string, text: string, argument: string, input?: Readable): Promise<void> => {
    const output = limited();
    const written = pipeline(output, createWriteStream(join(draft, file)));
    const script = { container: SANDBOX, text, args: [argument], input, output };
    await Promise.all([
      runScript(guest.pod, script, signal).catch((error: Error) => Promise.reject((output.destroy(error), error))),
      written,
    ]);
  };
  try {
    await download('project', SAVE, String(list.length), Readable.from([list]));
    await download('home', 'tar -czf - -C "$1" .', guest.identity.home);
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
  const upload = (file: string, text: string): Promise<string> => {
    const args = [String(statSync(join(folder, file)).size), guest.identity.home];
    return runScript(
      guest.pod,
      { container: SANDBOX, text, args, input: createReadStream(join(folder, file)) },
      signal,
    );
  };
  await upload('home', 'head -c "$1" | tar -xzpf - -C "$2"');
  await upload('project', RESTORE);
  return true;
}

export function pruneCaches(records: Records, before: number, dryRun: boolean): Pruned[] {
  const old = cachesIn(records).filter(({ madeAt }) => madeAt < before);
  return old.map(({ name, folder }) => {
    const bytes = namesIn(folder).reduce((sum, file) => sum + statSync(join(folder, file)).size, 0);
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

function limited(): Transform {
  let bytes = 0;
  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      bytes += chunk.length;
      done(bytes > MAX_TOTAL_BYTES ? new Error('it is larger than 4 GiB when packed.') : null, chunk);
    },
  });
}
