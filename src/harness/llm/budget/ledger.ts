import { appendFileSync, closeSync, fstatSync, mkdirSync, openSync, readSync } from 'node:fs';
import { dirname } from 'node:path';
import * as z from 'zod';
import { errorCode } from '../../../base/problem';
import {
  addSpend,
  costFold,
  exactUsd,
  extensionSchema,
  MEASURES,
  spendSchema,
  type Amounts,
  type Cost,
  type Spend,
} from '../../protocol/cost';
import { INTERRUPTED } from '../../protocol/events';
import type { Fold } from '../../store/event-log';
import { storeFailure, storePaths } from '../../store/home';
import { lockHolder } from '../../store/lock';

const holdSchema = z.object({
  type: z.literal('hold'),
  id: z.string(),
  session: z.string(),
  pid: z.number(),
  worst: z.object({ steps: z.number(), tokens: z.number(), usd: z.number() }),
  /** The spend to charge if the process dies before it settles this hold. */
  estimate: spendSchema,
});

const entrySchema = z.discriminatedUnion('type', [
  holdSchema,
  /** Ends a hold. Without `spend`, nothing was billed. */
  z.object({ type: z.literal('settle'), id: z.string(), spend: spendSchema.optional() }),
  z.object({ type: z.literal('time'), seconds: z.number() }),
  extensionSchema.omit({ scope: true }).extend({ type: z.literal('extend') }),
]);

/** A reservation of steps, tokens and money for a request under way. */
export type Hold = z.infer<typeof holdSchema>;
type Entry = z.infer<typeof entrySchema>;

/**
 * One day's use by all sessions of a store. The file needs no lock, because each entry is a single append. A process
 * that adds a hold reads the file again before it sends the request. So if two processes add holds at the same time, at
 * least the later process sees both holds.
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

  /** Each entry starts with a line break, so that it is not joined to a line that a crash left half written. */
  append(entry: Entry): void {
    const file = storePaths.ledger(this.home, this.day);
    try {
      if (!this.hasFolder) mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
      this.hasFolder = true;
      appendFileSync(file, `\n${JSON.stringify(entry)}\n`, { mode: 0o600 });
    } catch (error) {
      throw storeFailure("write the record of today's spending", error);
    }
  }

  refresh(): this {
    const bytes = this.unread();
    const whole = bytes.lastIndexOf('\n') + 1;
    this.offset += whole;
    for (const line of bytes.toString('utf8', 0, whole).split('\n')) this.apply(entryOf(line.trim()));
    return this;
  }

  /** Whether the process that made this hold is still at work, which is so while it has its session's lock. */
  isUnderWay({ session, pid }: Hold): boolean {
    return lockHolder(storePaths.sessionLock(this.home, session))?.pid === pid;
  }

  private apply(entry: Entry | undefined): void {
    if (entry?.type === 'hold') this.holds.set(entry.id, entry);
    if (entry?.type === 'time') addAmounts(this.tally.used, { seconds: entry.seconds });
    if (entry?.type === 'extend') addAmounts(this.tally.extended, { [entry.measure]: entry.by });
    if (entry?.type !== 'settle') return;
    this.holds.delete(entry.id);
    if (!entry.spend) return;
    addAmounts(this.tally.used, amountsOf(entry.spend));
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
      throw storeFailure("read the record of today's spending", error);
    } finally {
      if (descriptor !== undefined) closeSync(descriptor);
    }
  }
}

/** What all sessions have spent since local midnight, deleted ones included. */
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
    // A half-written line is safe to skip. If it was a hold, its request was never sent. If it was a settlement, the
    // hold's estimate is counted in its place.
    return undefined;
  }
}

/** What a scope has used, and what the user has added to its limits. */
export interface Tally {
  used: Amounts;
  extended: Amounts;
}

interface Tallies {
  turn: Tally;
  session: Tally;
  /** When the running turn started. Its time is added to `session` only when it ends, and never to `turn`. */
  turnStartedAt: number;
  lastActiveAt: number;
}

/**
 * The use of the turn and the session. It counts every branch, since a rewind refunds nothing. A turn limit that is
 * extended between turns applies to the next turn.
 */
export const talliesFold: Fold<Tallies> = {
  initial: () => ({ turn: emptyTally(), session: emptyTally(), turnStartedAt: 0, lastActiveAt: 0 }),
  apply(tallies, event) {
    if (event.type === 'turn_started') tallies.turnStartedAt = event.at;
    if (['turn_started', 'request', 'reply', 'tool_started'].includes(event.type)) tallies.lastActiveAt = event.at;
    if (event.type === 'spend') {
      addAmounts(tallies.session.used, amountsOf(event));
      if (event.unfinished !== 'killed') addAmounts(tallies.turn.used, amountsOf(event));
    }
    if (event.type === 'limit_extended' && event.scope !== 'day')
      addAmounts(tallies[event.scope].extended, { [event.measure]: event.by });
    if (event.type === 'turn_ended') {
      // After a crash, `turn_ended` is logged by the next process, maybe days later. So count up to the last activity.
      const end = event.problem?.code === INTERRUPTED ? tallies.lastActiveAt : event.at;
      addAmounts(tallies.session.used, { seconds: Math.max(0, end - tallies.turnStartedAt) / 1000 });
      tallies.turn = emptyTally();
    }
    if (event.type === 'rewound' && event.forkOf) Object.assign(tallies, talliesFold.initial());
  },
};

export function amountsOf({ purpose, usage, usd = 0, unfinished }: Spend): Amounts {
  return {
    steps: !unfinished && isStep(purpose) ? 1 : 0,
    tokens: usage.inputTokens + usage.outputTokens,
    seconds: 0,
    usd,
  };
}

/** Whether a request counts toward a limit on steps. Belay's own requests, such as for a summary, do not. */
export function isStep(purpose: Spend['purpose']): boolean {
  return !['summary', 'judge', 'search', 'rule', 'speaker', 'tune'].includes(purpose);
}

export function addAmounts(sum: Amounts, more: Partial<Amounts>): Amounts {
  for (const measure of MEASURES) sum[measure] += more[measure] ?? 0;
  sum.usd = exactUsd(sum.usd);
  return sum;
}

export function zeroAmounts(): Amounts {
  return { steps: 0, tokens: 0, seconds: 0, usd: 0 };
}

function emptyTally(): Tally {
  return { used: zeroAmounts(), extended: zeroAmounts() };
}
