import pLimit from 'p-limit';
import pMap from 'p-map';

/** Rejects with the signal's reason as soon as it aborts. The work itself goes on. */
export function unlessAborted<Value>(work: Promise<Value>, signal: AbortSignal): Promise<Value> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => reject(signal.reason as Error);
    if (signal.aborted) giveUp();
    signal.addEventListener('abort', giveUp);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', giveUp));
  });
}

/** Waits until all the work has settled, or `ms` have passed. It rejects only when the signal aborts. */
export async function waitUpTo(ms: number, work: Promise<unknown>[], signal: AbortSignal): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const timeUp = new Promise((resolve) => (timer = setTimeout(resolve, ms)));
  await unlessAborted(Promise.race([Promise.allSettled(work), timeUp]), signal).finally(() => clearTimeout(timer));
}

/** Runs tasks one at a time, in the order in which they were added. A failed task does not block the next. */
export class Queue {
  private readonly limit = pLimit(1);

  run<Result>(task: () => Promise<Result>): Promise<Result> {
    return this.limit(task);
  }
}

/**
 * Calls `work` for each item in order, `jobs` at a time. After a failure no new call starts, and the first error is
 * thrown once the running calls have finished.
 */
export async function inParallel<Item>(
  items: Item[],
  jobs: number,
  work: (item: Item) => Promise<void>,
): Promise<void> {
  // Left to itself, p-map rejects at the first failure, while the other jobs still run.
  const failures: unknown[] = [];
  const attempt = async (item: Item): Promise<void> => {
    if (failures.length === 0) await work(item).catch((error: unknown) => failures.push(error));
  };
  await pMap(items, attempt, { concurrency: jobs });
  if (failures.length > 0) throw failures[0];
}
