import { Problem } from '../../../base/problem';
import type { BodyOf } from '../../protocol/events';
import { ContextOverflow } from '../providers/failures';
import type { Provider } from '../providers/provider';
import { TransientFailure, withRetries } from '../providers/retry';

export interface FallbackOptions {
  signal: AbortSignal;
  /** Called before each wait, and before each change of model. */
  onRetry(retry: Omit<BodyOf<'retry'>, 'type'>): void;
}

/**
 * Tries the first model, with retries, and then the next. A model that is given up leaves `chain`, so that the turn
 * stays with the one that works and keeps its cache. An error that only the user can fix, such as a key, is thrown.
 */
export async function withFallback<Result>(
  chain: Model[],
  attempt: (model: Model) => Promise<Result>,
  options: FallbackOptions,
): Promise<Result> {
  for (;;) {
    const [model, ...others] = chain as [Model, ...Model[]];
    const next = (): Model | undefined => others.find(({ breaker }) => !breaker.isOpen);
    const wasOpen = model.breaker.isOpen;
    try {
      if (wasOpen && next()) throw new Problem('provider_failed', `${model.name} has been failing.`, '');
      const giveUp = (): boolean => model.breaker.isOpen && (wasOpen || next() !== undefined);
      return await withRetries(() => withBreaker(model, attempt), { ...options, giveUp });
    } catch (error) {
      const successor = next();
      if (options.signal.aborted || !successor || !isProvidersFault(error)) throw error;
      // A parallel request may have shortened the chain already.
      if (chain[0] === model) chain.splice(0, chain.indexOf(successor));
      options.onRetry({ attempt: 1, delayMs: 0, reason: error.message, model: successor.name });
    }
  }
}

async function withBreaker<Result>(model: Model, attempt: (model: Model) => Promise<Result>): Promise<Result> {
  try {
    const result = await attempt(model);
    model.breaker.succeeded();
    return result;
  } catch (error) {
    if (error instanceof TransientFailure && !error.advice.requestChanged) model.breaker.failed();
    throw error;
  }
}

function isProvidersFault(error: unknown): error is Problem {
  return error instanceof Problem && error.code === 'provider_failed' && !(error instanceof ContextOverflow);
}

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

export interface Model {
  /** `provider/id` */
  name: string;
  provider: Provider;
  breaker: Breaker;
}
