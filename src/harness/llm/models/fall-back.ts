import { Problem } from '../../../base/problem';
import type { BodyOf } from '../../protocol/events';
import { ContextOverflow } from '../providers/failures';
import { TransientFailure, withRetries } from '../providers/retry';
import type { Model } from './models';

export interface FallbackOptions {
  signal: AbortSignal;
  /** Called before each wait, and before each change of model. */
  onRetry(retry: Omit<BodyOf<'retry'>, 'type'>): void;
}

/**
 * Tries the first model, with retries, and then the next. A model that is given up leaves `line`, so that the turn
 * stays with the one that works and keeps its cache. What only the user can mend, such as a key, is not worked around.
 */
export async function withFallback<Result>(
  line: Model[],
  attempt: (model: Model) => Promise<Result>,
  options: FallbackOptions,
): Promise<Result> {
  for (;;) {
    const [model, ...others] = line as [Model, ...Model[]];
    const next = (): Model | undefined => others.find(({ breaker }) => !breaker.isOpen);
    const wasOpen = model.breaker.isOpen;
    try {
      if (wasOpen && next()) throw new Problem('provider_failed', `${model.name} has been failing.`, '');
      const giveUp = (): boolean => model.breaker.isOpen && (wasOpen || next() !== undefined);
      return await withRetries(() => counted(model, attempt), { ...options, giveUp });
    } catch (error) {
      const successor = next();
      if (options.signal.aborted || !successor || !isProvidersFault(error)) throw error;
      // A request that runs beside this one may have moved on already.
      if (line[0] === model) line.splice(0, line.indexOf(successor));
      options.onRetry({ attempt: 1, delayMs: 0, reason: error.message, model: successor.name });
    }
  }
}

async function counted<Result>(model: Model, attempt: (model: Model) => Promise<Result>): Promise<Result> {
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
