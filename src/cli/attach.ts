import { resolve } from 'node:path';
import { hashBytes } from '../base/files/entry';
import type { Session } from '../harness/harness';
import { allAttached, requireWithinLimits, type Attached } from '../harness/protocol/content';
import type { EventOf } from '../harness/protocol/events';
import { attachFile } from '../harness/session/attachments';
import type { Flags } from './command';

export const ATTACH_FLAG = {
  attach: { value: 'FILE', multiple: true, help: 'Send this text file or image with the message' },
} satisfies Flags;

export async function attachedFiles(files: string[] | undefined, cwd: string): Promise<Attached> {
  const attached = allAttached(await Promise.all((files ?? []).map((file) => attachFile(cwd, resolve(cwd, file)))));
  requireWithinLimits(attached);
  return attached;
}

/** What went with the message that a rewind took back, until another has taken its place. */
export function takenBack({ events }: Session): EventOf<'rewound'>['attached'] {
  const last = events.findLast(({ type }) => type === 'rewound' || type === 'user_message');
  return last?.type === 'rewound' ? last.attached : undefined;
}

/** Adds that to what is given. A file that is given again replaces its earlier copy. */
export async function withTakenBack(session: Session, given: Attached): Promise<Attached> {
  const { images = [], attachments = [] } = takenBack(session) ?? {};
  const labels = new Set(given.attachments?.flatMap(({ label }) => [label, `${label} (cut)`]));
  const hashes = new Set(given.images?.map(({ bytes }) => hashBytes(bytes)));
  const earlierImages = images
    .filter((hash) => !hashes.has(hash))
    .map(async (hash) => ({
      label: 'An earlier image',
      bytes: await session.content({ kind: 'file', hash, size: 0 }),
    }));
  const earlier = {
    images: await Promise.all(earlierImages),
    attachments: attachments.filter(({ label }) => !labels.has(label)),
  };
  return allAttached([earlier, given]);
}
