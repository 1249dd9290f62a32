import * as z from 'zod';
import { messageOf, Problem } from '../../base/problem';
import { hashSchema } from '../protocol/content';
import { envelopeSchema, eventBodySchema, type SessionEvent } from '../protocol/events';
import type { BlobStore } from './blobs';

export const LOG_VERSION = 1;

/** A longer event goes to the blob store, and its line keeps the envelope, the type and the blob's hash. */
const MAX_LINE_CHARACTERS = 64 * 1024;

const recordSchema = z.looseObject({ ...envelopeSchema.shape, type: z.string(), spilled: hashSchema.optional() });
const knownTypes = new Set<string>(eventBodySchema.options.map((option) => option.shape.type.value));

/** A line without an `event` still links its branch when it has an `envelope`. */
export interface DecodedLine {
  envelope?: z.infer<typeof envelopeSchema>;
  event?: SessionEvent;
  /** What is wrong with the line, as the end of a sentence. */
  damage?: string;
}

export function encodeLine(event: SessionEvent, blobs: BlobStore): string {
  const text = JSON.stringify(event);
  if (text.length <= MAX_LINE_CHARACTERS) return `${text}\n`;
  const { id, parent, at, type } = event;
  return `${JSON.stringify({ id, parent, at, type, spilled: blobs.put(text) })}\n`;
}

export function decodeLine(line: string, blobs: BlobStore): DecodedLine {
  // A crash can leave a run of NUL bytes in front of a good record.
  const text = line.slice(line.lastIndexOf('\0') + 1).trim();
  const padding = line.includes('\0') ? { damage: 'has NUL bytes, which may have replaced events' } : {};
  if (text === '') return padding;

  const record = recordSchema.safeParse(parseJson(text));
  if (!record.success) return { damage: 'is not an event, and was left out' };
  const { id, parent, at, type, spilled, version } = record.data;
  const envelope = { id, parent, at };
  if (type === 'session' && typeof version === 'number' && version > LOG_VERSION) {
    throw new Problem(
      'store_failed',
      `This session's log has format ${version}, and this Belay reads format ${LOG_VERSION}.`,
      'Update Belay to open it.',
    );
  }
  if (!knownTypes.has(type)) return { envelope, damage: 'is an event that this Belay does not know; it is kept' };
  try {
    const body = eventBodySchema.safeParse(spilled ? parseJson(blobs.get(spilled).toString()) : record.data);
    if (body.success) return { envelope, event: { ...envelope, ...body.data }, ...padding };
    return { envelope, damage: `is a malformed ${type} event, and was left out` };
  } catch (error) {
    return { envelope, damage: `was left out. ${messageOf(error)}` };
  }
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
