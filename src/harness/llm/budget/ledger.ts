import { appendFileSync, closeSync, fstatSync, mkdirSync, openSync, readSync } from 'node:fs';
import { dirname } from 'node:path';
import * as z from 'zod';
import { errorCode } from '../../../base/problem';
import { addSpend, costFold, extensionSchema, spendSchema, type Cost } from '../../protocol/cost';
import { storeFailure, storePaths } from '../../store/home';
import { leaseHolder } from '../../store/lease';
import { add, amountsOf, emptyTally } from './tally';

const holdSchema = z.object({
  type: z.literal('hold'),
  id: z.string(),
  session: z.string(),
  pid: z.number(),
  worst: z.object({ steps: z.number(), tokens: z.number(), usd: z.number() }),
  /** What it counts as if its process dies. */
  estimate: spendSchema,
});

const entrySchema = z.discriminatedUnion('type', [
  holdSchema,
  /** Ends a hold. Without `spend`, nothing was billed. */
  z.object({ type: z.literal('settle'), id: z.string(), spend: spendSchema.optional() }),
  z.object({ type: z.literal('time'), seconds: z.number() }),
  extensionSchema.omit({ scope: true }).extend({ type: z.literal('extend') }),
]);

/** Room that is set aside for a request under way. */
export type Hold = z.infer<typeof holdSchema>;
type Entry = z.infer<typeof entrySchema>;

/**
 * One day's use by all sessions of a store. It needs no lock: each entry is one append, and whoever adds a hold reads
 * the file again before relying on it, so of two that race at least the later sees both.
 */
export class Ledger {
  readonly tally = emptyTally();
  readonly cost = costFold.initial();
  readonly holds = new Map<string, Hold>();
  private offset = 0;
  private hasFolder = false;

  constructor(
    private readonly home: string,
    readonly day: string,
  ) {}

  /** The line break before an entry keeps it apart from one that a crash tore. */
  append(entry: Entry): void {
    const file = storePaths.ledger(this.home, this.day);
    try {
      if (!this.hasFolder) mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
      this.hasFolder = true;
      appendFileSync(file, `\n${JSON.stringify(entry)}\n`, { mode: 0o600 });
    } catch (error) {
      throw storeFailure("write the day's ledger", error);
    }
  }

  refresh(): this {
    const bytes = this.unread();
    const whole = bytes.lastIndexOf('\n') + 1;
    this.offset += whole;
    for (const line of bytes.toString('utf8', 0, whole).split('\n')) this.apply(entryOf(line.trim()));
    return this;
  }

  isUnderWay({ session, pid }: Hold): boolean {
    return leaseHolder(storePaths.lease(this.home, session))?.pid === pid;
  }

  private apply(entry: Entry | undefined): void {
    if (entry?.type === 'hold') this.holds.set(entry.id, entry);
    if (entry?.type === 'time') add(this.tally.used, { seconds: entry.seconds });
    if (entry?.type === 'extend') add(this.tally.extended, { [entry.measure]: entry.by });
    if (entry?.type !== 'settle') return;
    this.holds.delete(entry.id);
    if (!entry.spend) return;
    add(this.tally.used, amountsOf(entry.spend));
    addSpend(this.cost, entry.spend);
  }

  private unread(): Buffer {
    let descriptor: number | undefined;
    try {
      descriptor = openSync(storePaths.ledger(this.home, this.day), 'r');
      const bytes = Buffer.allocUnsafe(Math.max(0, fstatSync(descriptor).size - this.offset));
      return bytes.subarray(0, readSync(descriptor, bytes, 0, bytes.length, this.offset));
    } catch (error) {
      if (errorCode(error) === 'ENOENT') return Buffer.alloc(0);
      throw storeFailure("read the day's ledger", error);
    } finally {
      if (descriptor !== undefined) closeSync(descriptor);
    }
  }
}

/** Deleted sessions included. */
export function costToday(home: string): Cost {
  const ledger = new Ledger(home, dayOf(Date.now())).refresh();
  for (const hold of ledger.holds.values()) if (!ledger.isUnderWay(hold)) addSpend(ledger.cost, hold.estimate);
  return ledger.cost;
}

/** The local date, as `2026-01-31`. */
export function dayOf(unixMs: number): string {
  return new Date(unixMs - new Date(unixMs).getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}

function entryOf(line: string): Entry | undefined {
  try {
    return line === '' ? undefined : entrySchema.parse(JSON.parse(line));
  } catch {
    // A torn hold was never sent, and a torn settlement leaves its hold to be counted.
    return undefined;
  }
}
