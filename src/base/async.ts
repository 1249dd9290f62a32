/** Stops waiting, with the signal's reason, and leaves the work to go on. */
export function unlessAborted<Value>(work: Promise<Value>, signal: AbortSignal): Promise<Value> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => reject(signal.reason as Error);
    if (signal.aborted) giveUp();
    signal.addEventListener('abort', giveUp);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', giveUp));
  });
}

/** Waits until all have settled, or the time is up. Only the signal makes it throw. */
export async function waitUpTo(ms: number, work: Promise<unknown>[], signal: AbortSignal): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const timeUp = new Promise((resolve) => (timer = setTimeout(resolve, ms)));
  await unlessAborted(Promise.race([Promise.allSettled(work), timeUp]), signal).finally(() => clearTimeout(timer));
}

/** Runs tasks one at a time, in the order in which they were given. One that fails does not hold up the next. */
export class Queue {
  private last: Promise<unknown> = Promise.resolve();

  run<Result>(task: () => Promise<Result>): Promise<Result> {
    const result = this.last.then(task);
    this.last = result.catch(() => undefined);
    return result;
  }
}

/** Works through the items in order, `jobs` at a time. After a failure none is begun, and those under way end first. */
export async function inParallel<Item>(
  items: Item[],
  jobs: number,
  work: (item: Item) => Promise<void>,
): Promise<void> {
  const waiting = [...items];
  const worker = async (): Promise<void> => {
    try {
      for (let item = waiting.shift(); item !== undefined; item = waiting.shift()) await work(item);
    } finally {
      waiting.length = 0;
    }
  };
  const endings = await Promise.allSettled(Array.from({ length: Math.min(jobs, items.length) }, worker));
  for (const ending of endings) if (ending.status === 'rejected') throw ending.reason;
}
