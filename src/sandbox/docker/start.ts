import type Docker from 'dockerode';
import { unlessAborted } from '../../base/async';
import { hashBytes } from '../../base/files/entry';
import { Problem } from '../../base/problem';
import { SANDBOX_ROOT, type GuestLink, type SandboxSpec, type Seeding, type SeedOffer } from '../backend';
import { ensureContainer, removeContainer, runGuest } from './container';
import { engineMessage, type Engine } from './engine';
import { ensureGuestImage, guestArchive, type GuestImage } from './guest-image';
import type { ImageOptions } from './image';
import { plainMount } from './labels';
import { readMemo, writeMemo } from './memo';
import { fillSeed, findSeed, makeSeed, MIN_SEED_FILES, removeUnusedSeeds, seedUnderCopy, type Seed } from './seeds';
import {
  copyMounts,
  discardOverlay,
  findCopy,
  handOverCopy,
  hasItsLayers,
  homeMount,
  makeCopy,
  type CopyVolume,
} from './volumes';

/** Part of a seed's key. Raise it when what the guest leaves in a seed changes. */
const SEED_FORMAT = 2;

interface StartContext extends Pick<ImageOptions, 'home' | 'signal' | 'onProgress'> {
  engine: Engine;
  spec: SandboxSpec;
  image: GuestImage;
  archive: Buffer;
}

/** Starts the guest on the session's copy. A new copy lies over a seed where it can, and is empty elsewhere. */
export async function startGuest(
  engine: Engine,
  spec: SandboxSpec,
  assets: string,
  options: ImageOptions & { seeding?: Seeding },
): Promise<GuestLink> {
  const { docker } = engine;
  const { sessionId } = spec;
  const { signal, seeding } = options;
  signal.throwIfAborted();
  const [image, found] = await Promise.all([ensureGuestImage(docker, spec, options), findCopy(docker, sessionId)]);
  const start = { ...options, engine, spec, image, archive: await guestArchive(assets, image.identity) };
  options.onProgress({ label: 'Starting the sandbox' });
  signal.throwIfAborted();
  if (found) {
    // An overlay that was left half made may still show files of the seed that are not this session's.
    const isHalfMade = found.seed !== undefined && seeding !== undefined && seeding.filledCopyId !== found.id;
    if (!isHalfMade && (await hasItsLayers(docker, sessionId, found))) {
      await handOverCopy(docker, sessionId, image, signal);
      return startOnCopy(start, found);
    }
    await discardOverlay(docker, sessionId, found);
  }
  try {
    // Podman has not been seen to mount such a volume.
    const offer = engine.product === 'Docker' ? seeding?.offer : undefined;
    const link = offer?.mayHave(MIN_SEED_FILES) ? await startOnSeed(start, offer) : undefined;
    if (link) return link;
    signal.throwIfAborted();
    return await startOnCopy(start, await makeCopy(docker, sessionId));
  } finally {
    // The last of the seed's copies may have been this one. If the engine fails here, gc makes up for it.
    if (found?.seed) await removeUnusedSeeds(docker, sessionId, found.seed).catch(() => undefined);
  }
}

/** Undefined if no seed is wanted, or if anything fails: a plain copy will work, or will show the fault again. */
async function startOnSeed(start: StartContext, offer: SeedOffer): Promise<GuestLink | undefined> {
  const { engine, spec, image } = start;
  const { docker } = engine;
  let copy: CopyVolume | undefined;
  try {
    const key = hashBytes(JSON.stringify([SEED_FORMAT, spec.store, offer.project, image.id, image.user]));
    const seed = (await findSeed(docker, key)) ?? (await createSeed(start, offer, key));
    if (!seed) return undefined;
    copy = await makeCopy(docker, spec.sessionId, seed);
    return { ...(await startOnCopy(start, copy)), seed: seedUnderCopy(docker, seed, start.signal) };
  } catch (error) {
    const cause = engineMessage(error);
    if (cause.includes('failed to mount local volume')) writeMemo(start.home, noOverlayKey(engine), cause);
    await (copy ? discardOverlay(docker, spec.sessionId, copy) : removeContainer(docker, spec.sessionId));
    await removeUnusedSeeds(docker, spec.sessionId, copy?.seed);
    return undefined;
  }
}

/** Fills a new seed in the session's container, which runs no command and is then replaced, as its mounts differ. */
async function createSeed(start: StartContext, offer: SeedOffer, key: string): Promise<Seed | undefined> {
  const { engine, spec, signal } = start;
  const content = await unlessAborted(offer.content(), signal);
  if (content.files < MIN_SEED_FILES || readMemo(start.home, noOverlayKey(engine)) !== undefined) return undefined;
  return makeSeed(engine.docker, { key, tree: content.tree, sessionId: spec.sessionId }, async (volume) => {
    const { container } = await placeGuest(start, [plainMount(volume, SANDBOX_ROOT)]);
    const link = await runGuest(container, spec, { signal, ping: false });
    const stop = (): Promise<void> => Promise.resolve(void link.stream.destroy());
    const filling = fillSeed({ ...link, copyId: volume, stop }, content.write, start.onProgress);
    await unlessAborted(filling, signal).finally(stop);
  });
}

/** The key of the memo that an engine cannot mount an overlay. `gc` drops it in time, so the engine is tried again. */
function noOverlayKey({ description }: Engine): string {
  return `why no overlay can be mounted by ${description}`;
}

async function startOnCopy(start: StartContext, copy: CopyVolume, mayRetry = true): Promise<GuestLink> {
  const { engine, spec, image, signal } = start;
  const { sessionId } = spec;
  const { container, isNew } = await placeGuest(start, [...copyMounts(sessionId, copy), homeMount(spec, image)]);
  // Until a container held them, the volumes could be removed, and the engine would make empty ones in their place.
  // Under the old id, that would read as the deletion of every file.
  const [held, isWhole] = await Promise.all([
    findCopy(engine.docker, sessionId),
    hasItsLayers(engine.docker, sessionId, copy),
  ]);
  if (!held || !isWhole)
    throw new Problem('sandbox_failed', "The sandbox's files were removed as it started.", 'Try again.');
  try {
    return { ...(await runGuest(container, spec, { signal, ping: !isNew })), copyId: held.id };
  } catch (error) {
    // A process that died while it started the container leaves its input closed, which ends the next guest too.
    if (isNew || !mayRetry || signal.aborted) throw error;
    return startOnCopy(start, copy, false);
  }
}

async function placeGuest(
  { engine, spec, image, archive, signal }: StartContext,
  mounts: Docker.MountSettings[],
): ReturnType<typeof ensureContainer> {
  signal.throwIfAborted();
  const placed = await ensureContainer(engine, spec.sessionId, image, mounts);
  signal.throwIfAborted();
  await placed.container.putArchive(archive, { path: '/', copyUIDGID: false });
  signal.throwIfAborted();
  return placed;
}
