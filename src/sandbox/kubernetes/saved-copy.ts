import { existsSync, mkdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { removeFolder } from '../../base/files/write-file';
import { messageOf, Problem } from '../../base/problem';
import { SANDBOX_ROOT, type GuestLink, type SandboxBackend } from '../backend';
import { packFolder, unpackFolder } from './archive';
import { PodLost } from './pod';
import type { PodGuest } from './start';

/** The saves under way, by their folder. */
const saving = new Map<string, Promise<unknown>>();

/** Call it before ending a session's last pod, since a session can be opened again while it is closing. */
export async function whenSaved(folder: string): Promise<void> {
  await saving.get(folder);
}

/**
 * Gives a new pod the copy and HOME that the session's last one saved in `folder`, if it did, and lets it save its own. A save
 * serves one start only, since the files move on from there.
 */
export async function withSavedCopy(
  { pod, identity, link }: PodGuest,
  folder: string,
  { signal, seeding }: Parameters<SandboxBackend['start']>[1],
): Promise<GuestLink> {
  const parts = Object.entries({ project: SANDBOX_ROOT, home: identity.home });
  const savedId = seeding?.filledCopyId;
  const isSaved = savedId !== undefined && existsSync(join(folder, savedId));
  try {
    if (isSaved) for (const [name, path] of parts) await unpackFolder(pod, path, join(folder, savedId, name), signal);
  } catch (error) {
    if (signal.aborted || error instanceof PodLost || !/\b(tar|gzip): /.test(messageOf(error))) throw error;
    // A damaged archive would fail every later start too.
    removeFolder(folder);
    throw new Problem(
      'sandbox_failed',
      `The files that the last pod saved cannot be unpacked. ${messageOf(error)}`,
      'Continue the session, which goes on with its changes and commits.',
    );
  }
  removeFolder(folder);
  const copyId = isSaved ? savedId : link.copyId;

  async function save(leftOut: string[], stop: AbortSignal): Promise<void> {
    const draft = join(folder, 'draft');
    mkdirSync(draft, { recursive: true, mode: 0o700 });
    try {
      for (const [name, path] of parts)
        await packFolder(pod, path, join(draft, name), stop, path === SANDBOX_ROOT ? leftOut : []);
      renameSync(draft, join(folder, copyId));
    } finally {
      removeFolder(draft);
    }
  }
  function saveFiles(leftOut: string[], stop: AbortSignal): Promise<void> {
    const saved = save(leftOut, stop);
    saving.set(
      folder,
      Promise.allSettled([saved]).then(() => saving.delete(folder)),
    );
    return saved;
  }
  return { ...link, copyId, newContainer: isSaved, saveFiles };
}
