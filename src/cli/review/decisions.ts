import type { Session } from '../../harness/harness';
import type { CommandOf, Decision } from '../../harness/protocol/commands';
import type { SessionEvent } from '../../harness/protocol/events';
import { DECISION_NAMES } from '../../harness/protocol/review';
import type { Terminal } from '../output/terminal';
import { decideOrAsk } from './invalid-json';
import { idOf, type Stop } from './stops';

type Entry =
  | { kind: 'skip'; ids: string[] }
  | { kind: keyof typeof DECISION_NAMES; event: number; hunks: number; remember?: boolean };

const DECISION_EVENTS = new Set<SessionEvent['type']>(['accepted', 'rejected', 'conflict_resolved']);

/** What the user has decided at the prompt, so that it can be counted and undone step by step. */
export class Decisions {
  private readonly entries: Entry[] = [];

  constructor(
    private readonly session: Session,
    private readonly terminal: Terminal,
    private readonly leaving: AbortSignal,
  ) {}

  /** The events of the rejections that are to become rules. */
  get toRemember(): number[] {
    return this.entries.flatMap((entry) => (entry.kind === 'reject' && entry.remember ? [entry.event] : []));
  }

  count(kind: 'accept' | 'reject'): number {
    return this.entries.reduce((sum, entry) => sum + (entry.kind === kind ? entry.hunks : 0), 0);
  }

  /** A skipped hunk keeps its id, since only a decision on a hunk above it would change that. */
  unskipped(stops: Stop[]): Stop[] {
    const skipped = new Set(this.entries.flatMap((entry) => (entry.kind === 'skip' ? entry.ids : [])));
    return stops.filter((stop) => !skipped.has(idOf(stop)));
  }

  skip(stops: Stop[]): void {
    this.entries.push({ kind: 'skip', ids: stops.map(idOf) });
  }

  async decide(command: CommandOf<'accept' | 'reject'>, remember = false): Promise<Decision> {
    const decision = await decideOrAsk(this.session, command, this.terminal, this.leaving);
    if (decision.paths.length > 0) this.record(command.type, decision.hunks, remember);
    return decision;
  }

  async resolve(id: string, choice: CommandOf<'resolve_conflict'>['choice']): Promise<void> {
    await this.session.execute({ type: 'resolve_conflict', id, choice });
    this.record(choice, 1);
  }

  /** Takes back the newest decision, and says what it was. */
  async undo(): Promise<string | undefined> {
    const last = this.entries.at(-1);
    if (last && last.kind !== 'skip') await this.session.execute({ type: 'undo', decision: last.event });
    this.entries.pop();
    return last && { ...DECISION_NAMES, skip: 'skip' }[last.kind];
  }

  private record(kind: keyof typeof DECISION_NAMES, hunks: number, remember = false): void {
    const event = this.session.events.findLast(({ type }) => DECISION_EVENTS.has(type));
    if (event) this.entries.push({ kind, event: event.id, hunks, remember });
  }
}
