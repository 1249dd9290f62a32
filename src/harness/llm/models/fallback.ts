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
 * Tries each model in order, with retries. A model that keeps failing is removed from `chain`, so that the rest of the
 * turn stays with the working model and its prompt cache. An error that only the user can fix, such as a wrong API key,
 * is thrown without trying the next model.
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

/**
 * A circuit breaker that counts one server's consecutive failures. Sessions share it, so that an outage is found only
 * once.
 */
export class Breaker {
  private failures = 0;
  private lastFailureAt = 0;

  constructor(private readonly now: () => number = Date.now) {}

  /**
   * Whether the server should be avoided. The breaker closes after the cool-down, and one more failure opens it again.
   */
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

/** Returns a function that finds a server's breaker, and creates it on first use. */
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
