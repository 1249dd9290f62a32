import { open } from 'node:fs/promises';
import type { SessionEvent } from '../protocol/events';
import type { BlobStore } from './blobs';
import { decodeLine } from './log-format';

/** A shorter log is read whole too quickly for its end to be worth showing first. */
const LONG_BYTES = 4 * 1024 * 1024;
const TAIL_BYTES = 512 * 1024;

/** The last events of a long log's current branch, oldest first, read from the file's end alone. None for a short log. */
export async function logTail(file: string, blobs: BlobStore): Promise<SessionEvent[]> {
  const handle = await open(file);
  try {
    const { size } = await handle.stat();
    if (size < LONG_BYTES) return [];
    const { buffer, bytesRead } = await handle.read(Buffer.alloc(TAIL_BYTES), 0, TAIL_BYTES, size - TAIL_BYTES);
    const wholeLines = buffer.toString('utf8', 0, bytesRead).split('\n').slice(1, -1);
    const events: SessionEvent[] = [];
    let wanted: number | null | undefined;
    for (const line of wholeLines.reverse()) {
      const { envelope, event } = decodeLine(line, blobs);
      if (!envelope || (wanted !== undefined && envelope.id !== wanted)) continue;
      wanted = envelope.parent;
      if (event) events.push(event);
    }
    return events.reverse();
  } finally {
    await handle.close();
  }
}
