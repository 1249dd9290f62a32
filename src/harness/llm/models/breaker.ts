const FAILURES_TO_OPEN = 3;
const COOL_DOWN_MS = 60_000;

/** Counts one server's failures in a row, across sessions, so that each of them need not find an outage by itself. */
export class Breaker {
  private failures = 0;
  private lastFailureAt = 0;

  constructor(private readonly now: () => number = Date.now) {}

  /** After the cool-down it lets requests through again, and a single failure opens it anew. */
  get isOpen(): boolean {
    return this.failures >= FAILURES_TO_OPEN && this.now() - this.lastFailureAt < COOL_DOWN_MS;
  }

  failed(): void {
    this.failures += 1;
    this.lastFailureAt = this.now();
  }

  succeeded(): void {
    this.failures = 0;
  }
}

/** Gives each server its one breaker. */
export function breakers(): (server: string) => Breaker {
  const known = new Map<string, Breaker>();
  return (server) => {
    const breaker = known.get(server) ?? new Breaker();
    known.set(server, breaker);
    return breaker;
  };
}

export type Breakers = ReturnType<typeof breakers>;
