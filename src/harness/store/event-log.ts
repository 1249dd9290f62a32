import {
  appendFileSync,
  closeSync,
  fstatSync,
  fsyncSync,
  openSync,
  readSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { open } from 'node:fs/promises';
import { setImmediate } from 'node:timers/promises';
import * as z from 'zod';
import { errorCode, messageOf, Problem } from '../../base/problem';
import { hashSchema } from '../protocol/content';
import { envelopeSchema, eventBodySchema, type Envelope, type EventBody, type SessionEvent } from '../protocol/events';
import type { BlobStore } from './blobs';
import { storeFailure } from './home';

/** State derived from events. `apply` may change the state in place. */
export interface Fold<State> {
  /**
   * Set to fold only the current branch, so that a rewind takes the state back too. By default a fold sees every event,
   * oldest first.
   */
  followsBranch?: true;
  initial(): State;
  apply(state: State, event: SessionEvent): void;
}

const NEWLINE = 0x0a;
const SLICE_BYTES = 256 * 1024;

/** A session's append-only file, and its events in memory. Only the holder of the session's lock may write. */
export class EventLog {
  /** Every event, on whatever branch. */
  readonly all: SessionEvent[] = [];
  /** The newest event and its ancestors, oldest first. */
  branch: SessionEvent[] = [];
  readonly damage: string[] = [];
  /** The bytes read or written so far, up to the end of the last complete line. */
  size = 0;
  /** Every event passes through this before it is written or seen. */
  redact = <Body extends EventBody>(body: Body): Body => body;

  private readonly records = new Map<number, { parent: number | null; event?: SessionEvent }>();
  private readonly listeners = new Set<(event: SessionEvent) => void>();
  /** The calls of listeners that are still to be made, oldest event first. */
  private readonly deliveries: (() => void)[] = [];
  private isDelivering = false;
  private readonly folds = new Map<Fold<unknown>, { state: unknown; applied: number }>();
  private head: number | null = null;
  private highestId = 0;
  private lines = 0;
  private descriptor: number | undefined;

  constructor(
    readonly file: string,
    private readonly blobs: BlobStore,
  ) {}

  /** Reads what other processes have appended, and returns the bytes after the last complete line. */
  refresh(maxBytes = Infinity): Buffer {
    const bytes = this.readFrom(this.size, maxBytes);
    let start = 0;
    try {
      for (let end = bytes.indexOf(NEWLINE); end !== -1; end = bytes.indexOf(NEWLINE, start)) {
        const { envelope, event, damage } = decodeLine(bytes.toString('utf8', start, end), this.blobs);
        this.lines += 1;
        this.size += end + 1 - start;
        start = end + 1;
        if (damage) this.damage.push(`Line ${this.lines} of ${this.file} ${damage}.`);
        if (envelope) this.link(envelope.id, envelope.parent, event);
      }
    } finally {
      this.deliver();
    }
    return bytes.subarray(start);
  }

  /** Like `refresh`, but lets other work run in between, so that a long log does not freeze an editor. */
  async refreshInSlices(): Promise<void> {
    for (let before = -1; this.size > before;) {
      before = this.size;
      const rest = this.refresh(SLICE_BYTES);
      if (this.size - before + rest.length === SLICE_BYTES) await setImmediate();
    }
    // A damaged line may be longer than a slice.
    this.refresh();
  }

  /** Call after taking the session's lock. If a crash cut the last line short, it is moved to a file beside the log. */
  beginWriting(): void {
    const tail = this.refresh();
    const whole = tail.length > 0 && decodeLine(tail.toString(), this.blobs).envelope !== undefined;
    const aside = tail.length > 0 && !whole ? `${this.file}.torn-${Date.now()}` : undefined;
    try {
      if (whole) appendFileSync(this.file, '\n');
      if (aside) {
        writeFileSync(aside, tail);
        truncateSync(this.file, this.size);
      }
      this.descriptor = openSync(this.file, 'a', 0o600);
    } catch (error) {
      throw storeFailure("open the session's log", error);
    }
    if (whole) this.refresh();
    if (aside)
      this.append({
        type: 'notice',
        level: 'warning',
        text: `The log's last line was cut short. It is kept in ${aside}.`,
      });
  }

  endWriting(): void {
    if (this.descriptor !== undefined) closeSync(this.descriptor);
    this.descriptor = undefined;
  }

  append<Body extends EventBody>(body: Body, parent = this.head): Envelope & Body {
    if (this.descriptor === undefined) throw new Error(`a ${body.type} event was appended without the lock`);
    const event = { id: this.highestId + 1, parent, at: Date.now(), ...this.redact(body) };
    const line = Buffer.from(encodeLine(event, this.blobs));
    try {
      appendFileSync(this.descriptor, line);
    } catch (error) {
      truncateSync(this.file, this.size);
      throw storeFailure("write the session's log", error);
    }
    this.size += line.length;
    this.lines += 1;
    this.link(event.id, event.parent, event);
    this.deliver();
    return event;
  }

  /** Makes what has been appended survive a power cut. */
  flush(): void {
    if (this.descriptor !== undefined) fsyncSync(this.descriptor);
  }

  /** Returns a fold's current state. The state is cached, so each call applies only the new events. */
  fold<State>(fold: Fold<State>): Readonly<State> {
    const cached = this.folds.get(fold) ?? { state: fold.initial(), applied: 0 };
    this.folds.set(fold, cached);
    const state = cached.state as State;
    const events = fold.followsBranch ? this.branch : this.all;
    for (const event of events.slice(cached.applied)) fold.apply(state, event);
    cached.applied = events.length;
    return state;
  }

  /**
   * The listener gets each later event once, in order, and may refresh or append. The log may by then hold newer events.
   * The newest listener is called first. Returns the function that removes it.
   */
  onEvent(listener: (event: SessionEvent) => void): () => void {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }

  private link(id: number, namedParent: number | null, event: SessionEvent | undefined): void {
    if (this.records.has(id)) {
      this.damage.push(`Line ${this.lines} of ${this.file} repeats event ${id}, and was left out.`);
      return;
    }
    // If the parent's line was damaged, the branch continues from the last event that was read.
    const parent = namedParent !== null && this.records.has(namedParent) ? namedParent : this.head;
    if (parent !== this.head) {
      this.branch = this.ancestry(parent);
      this.folds.clear();
    }
    this.records.set(id, { parent, event });
    this.head = id;
    this.highestId = Math.max(this.highestId, id);
    if (!event) return;
    this.all.push(event);
    this.branch.push(event);
    for (const listener of [...this.listeners].reverse())
      this.deliveries.push(() => this.listeners.has(listener) && listener(event));
  }

  /**
   * Calls the listeners, once the log is up to date with the file. Events that a listener adds wait their turn. If
   * listeners throw, the others are still called, and the first error is thrown at the end.
   */
  private deliver(): void {
    if (this.isDelivering) return;
    this.isDelivering = true;
    const errors: unknown[] = [];
    for (const delivery of this.deliveries) {
      try {
        delivery();
      } catch (error) {
        errors.push(error);
      }
    }
    this.deliveries.length = 0;
    this.isDelivering = false;
    if (errors.length > 0) throw errors[0];
  }

  private ancestry(id: number | null): SessionEvent[] {
    const events: SessionEvent[] = [];
    for (let record = this.records.get(id ?? -1); record; record = this.records.get(record.parent ?? -1)) {
      if (record.event) events.push(record.event);
    }
    return events.reverse();
  }

  private readFrom(offset: number, maxBytes: number): Buffer {
    let descriptor: number | undefined;
    try {
      descriptor = openSync(this.file, 'r');
      const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(maxBytes, fstatSync(descriptor).size - offset)));
      return bytes.subarray(0, readSync(descriptor, bytes, 0, bytes.length, offset));
    } catch (error) {
      if (errorCode(error) !== 'ENOENT') throw storeFailure("read the session's log", error);
      if (offset === 0) return Buffer.alloc(0);
      throw new Problem('no_session', 'This session has been deleted.', 'Start a new session.');
    } finally {
      if (descriptor !== undefined) closeSync(descriptor);
    }
  }
}

export const LOG_VERSION = 1;

/** A longer event goes to the blob store, and its line keeps the envelope, the type and the blob's hash. */
const MAX_LINE_CHARACTERS = 64 * 1024;

const recordSchema = z.looseObject({ ...envelopeSchema.shape, type: z.string(), spilled: hashSchema.optional() });
const knownTypes = new Set<string>(eventBodySchema.options.map((option) => option.shape.type.value));

/** A line that has an `envelope` but no readable `event` still connects its parent and its children in the branch. */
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

/** A log below this size opens quickly enough without a preview of its end. */
const LONG_BYTES = 4 * 1024 * 1024;
const TAIL_BYTES = 512 * 1024;

/**
 * Returns the last events of a long log's current branch, oldest first, reading only the end of the file. Returns `[]`
 * for a short log.
 */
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

const noticesFold: Fold<Set<string>> = {
  followsBranch: true,
  initial: () => new Set(),
  apply(texts, event) {
    if (event.type === 'notice') texts.add(event.text);
  },
};

/** Logs each warning unless the current branch already has it. The log holds redacted texts, so those are compared. */
export function warnOnce(log: EventLog, warnings: string[]): void {
  for (const text of warnings) {
    const notice = log.redact({ type: 'notice', level: 'warning', text });
    if (!log.fold(noticesFold).has(notice.text)) log.append(notice);
  }
}
