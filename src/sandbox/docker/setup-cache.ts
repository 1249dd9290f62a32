import { randomUUID } from 'node:crypto';
import type Docker from 'dockerode';
import { hashBytes } from '../../base/files/entry';
import { SANDBOX_ROOT, type CacheName, type SandboxSpec } from '../backend';
import { resourceName } from './container';
import { unlessMissingOrUsed } from './engine';
import { LAYERS_FOLDER } from './guest-image';
import { CACHE_LABEL, plainMount, volumeMount, volumesWith } from './labels';
import { runScript } from './run-script';

/*
 * Saves what setup left in a session's volumes to a cache volume that no sandbox mounts. The files never leave the
 * engine.
 */

const KEY_LABEL = 'belay.cache.key';
const MADE_LABEL = 'belay.cache.made';
const KEPT_PER_PROJECT = 3;

interface StoredCache extends CacheName {
  volume: string;
  madeAt: number;
}

interface SessionVolumes {
  imageId: string;
  user: string;
  home: string;
  mounts: Docker.MountSettings[];
}

export async function restoreCache(
  docker: Docker,
  spec: SandboxSpec,
  name: CacheName,
  signal: AbortSignal,
): Promise<boolean> {
  const [session, caches] = await Promise.all([volumesOf(docker, spec), cachesOf(docker, name.project)]);
  for (const cache of caches.filter(({ key }) => key === fullKey(name, session))) {
    const mounts = [...session.mounts, { ...mountOf(cache, spec), ReadOnly: true }];
    if (await runScript(docker, { ...session, mounts, text: RESTORE, args: [session.home] }, signal)) return true;
  }
  return false;
}

export async function saveCache(
  docker: Docker,
  spec: SandboxSpec,
  name: CacheName,
  paths: string[],
  signal: AbortSignal,
): Promise<void> {
  const strange = paths.find((path) => /[\n\0]|(^|\/)\.{0,2}(\/|$)/.test(path));
  if (strange !== undefined) throw new Error(`a cache cannot hold a file named ${JSON.stringify(strange)}.`);
  const session = await volumesOf(docker, spec);
  // Each attempt has its own volume, so sessions that set up at the same time never write to the same one.
  const cache = { ...name, key: fullKey(name, session), volume: `belay-cache-${randomUUID()}`, madeAt: Date.now() };
  const mounts = [...session.mounts.map((mount) => ({ ...mount, ReadOnly: true })), mountOf(cache, spec)];
  // A new volume belongs to root.
  const asRoot = { user: '0:0', capabilities: ['CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID'] };
  try {
    await runScript(docker, { ...session, ...asRoot, mounts, text: SAVE, args: [session.home, ...paths] }, signal);
  } catch (error) {
    await dropCache(docker, cache);
    throw error;
  }
  for (const old of (await cachesOf(docker, name.project)).slice(KEPT_PER_PROJECT)) await dropCache(docker, old);
}

/** A project's setup caches, newest first. */
async function cachesOf(docker: Docker, project: string): Promise<StoredCache[]> {
  return (await volumesWith(docker, `${CACHE_LABEL}=${project}`))
    .map(({ Name, Labels }) => ({
      volume: Name,
      project,
      key: Labels[KEY_LABEL] ?? '',
      madeAt: Number(Labels[MADE_LABEL] ?? 0),
    }))
    .sort((a, b) => b.madeAt - a.madeAt);
}

/** Removes a cache, unless another session is restoring from it. */
function dropCache(docker: Docker, { volume }: StoredCache): Promise<void> {
  return unlessMissingOrUsed(docker.getVolume(volume).remove());
}

async function volumesOf(docker: Docker, { sessionId }: SandboxSpec): Promise<SessionVolumes> {
  const { Image, Config, Mounts } = await docker.getContainer(resourceName(sessionId)).inspect();
  const home = Config.Env.find((variable) => variable.startsWith('HOME='))?.slice('HOME='.length);
  if (!home) throw new Error("the sandbox's container has no HOME.");
  const mounts = Mounts.flatMap(({ Name, Destination }): Docker.MountSettings[] =>
    Name?.startsWith(resourceName(sessionId)) && !Destination.startsWith(LAYERS_FOLDER)
      ? [plainMount(Name, Destination)]
      : [],
  );
  return { imageId: Image, user: Config.User, home, mounts };
}

/** Adds the image's id and the user to the cache key, because an image's name can later point to another image. */
function fullKey({ key }: CacheName, { imageId, user }: SessionVolumes): string {
  return hashBytes(JSON.stringify([key, imageId, user]));
}

function mountOf({ volume, project, key, madeAt }: StoredCache, { store }: SandboxSpec): Docker.MountSettings {
  const labels = { [CACHE_LABEL]: project, [KEY_LABEL]: key, [MADE_LABEL]: String(madeAt) };
  return volumeMount(volume, CACHE_FOLDER, labels, store);
}

/* These scripts run with a session's volumes and a cache's mounted, get HOME as $1, and use only basic tools. */

const CACHE_FOLDER = '/belay-cache';

/** The other arguments are the project's paths. The file `complete` is written last, and RESTORE requires it. */
const SAVE = `cd ${CACHE_FOLDER} || exit
cp -a "$1/." home &
shift
: >paths
number=0
for path; do
  number=$((number + 1))
  cp -a "${SANDBOX_ROOT}/$path" $number && printf '%s\\n' "$path" >>paths || exit
done
wait $! && : >complete`;

/** Copies the cache into a staging folder that review ignores, and then renames each entry into place. */
const RESTORE = `[ -e ${CACHE_FOLDER}/complete ] || exit 0
home=$1
stage=.belay-cache.tmp
discard() { for old; do [ ! -d "$old" ] || [ -L "$old" ] || chmod -R u+w "$old"; rm -rf "$old" || return; done; }
cd ${SANDBOX_ROOT} && discard $stage "$home/$stage" && mkdir $stage || exit
trap 'wait; discard $stage "$home/$stage"' EXIT
cp -a ${CACHE_FOLDER}/home "$home/$stage" &
[ ! -s ${CACHE_FOLDER}/paths ] || cp -a ${CACHE_FOLDER}/[0-9]* $stage || exit
wait $! || exit
for entry in "$home/$stage"/* "$home/$stage"/.[!.]*; do
  [ -e "$entry" ] || [ -L "$entry" ] || continue
  discard "$home/\${entry##*/}" && mv "$entry" "$home/" || exit
done
number=0
while IFS= read -r path; do
  number=$((number + 1))
  target=${SANDBOX_ROOT}/$path
  parent=\${target%/*}
  if [ -e "$target" ] || [ -L "$target" ] || ! mkdir -p "$parent"; then continue; fi
  [ "$(cd -P "$parent" && pwd)" != "$parent" ] || mv $stage/$number "$target" || exit
done <${CACHE_FOLDER}/paths
printf restored`;
