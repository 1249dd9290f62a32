import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { projectFolders } from '../../../base/files/host-programs';
import { Problem, toProblem } from '../../../base/problem';
import type { Progress } from '../../protocol/events';
import { isLostBlob } from '../../store/blobs';
import { providerKeys } from '../secrets/provider-keys';
import type { Jobs, WorkspaceJobs } from './jobs';
import type { JobReply, JobRequest } from './messages';

type JobArgs<Job> = Job extends (context: never, ...args: infer Rest) => unknown ? Rest : never;
type JobResult<Job> = Job extends (...args: never[]) => infer Result ? Awaited<Result> : never;

export interface JobOptions {
  signal?: AbortSignal;
  onProgress?(progress: Progress): void;
  /** False for a job that is itself part of healing. */
  heals?: false;
}

interface Waiting {
  options: JobOptions;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** By the store that each works on. */
const spareThreads = new Map<string, Worker>();

/** Starts the thread that the next worker on this store will use. */
export function startSpareThread(assets: string, home: string): void {
  const thread = newThread(assets, home);
  // The worker starts another, and has someone to tell if that fails too.
  thread.on('error', () => spareThreads.delete(home)).unref();
  spareThreads.set(home, thread);
}

function newThread(assets: string, home: string): Worker {
  return new Worker(join(assets, 'worker.js'), { workerData: home });
}

/** Runs a session's jobs off the main thread. The thread starts on first use, and never keeps an idle process alive. */
export class WorkerClient<Own extends Jobs = WorkspaceJobs> {
  /** Ways to get lost blobs back. A job that meets one runs again after each, until it succeeds. */
  healers: (() => Promise<void>)[] = [];
  private thread: Worker | undefined;
  private readonly waiting = new Map<number, Waiting>();
  private nextId = 1;

  constructor(
    private readonly assets: string,
    private readonly home: string,
  ) {}

  /** The same thread, typed for the jobs of a higher layer. `harness/worker.ts` must list them. */
  of<Other extends Jobs>(): WorkerClient<Other> {
    return this as unknown as WorkerClient<Other>;
  }

  run<Name extends keyof Own & string>(name: Name, ...args: JobArgs<Own[Name]>): Promise<JobResult<Own[Name]>> {
    return this.runWith({}, name, ...args);
  }

  async runWith<Name extends keyof Own & string>(
    options: JobOptions,
    name: Name,
    ...args: JobArgs<Own[Name]>
  ): Promise<JobResult<Own[Name]>> {
    for (const heal of options.heals === false ? [] : this.healers) {
      try {
        return await this.runOnce(options, name, ...args);
      } catch (error) {
        if (!isLostBlob(error)) throw error;
      }
      await heal();
    }
    return this.runOnce(options, name, ...args);
  }

  private async runOnce<Name extends keyof Own & string>(
    options: JobOptions,
    name: Name,
    ...args: JobArgs<Own[Name]>
  ): Promise<JobResult<Own[Name]>> {
    options.signal?.throwIfAborted();
    const thread = (this.thread ??= this.start());
    const id = this.nextId++;
    const cancelled = options.signal && new Int32Array(new SharedArrayBuffer(4));
    const cancel = (): void => void (cancelled && Atomics.store(cancelled, 0, 1));
    options.signal?.addEventListener('abort', cancel);
    try {
      thread.ref();
      return (await new Promise((resolve, reject) => {
        this.waiting.set(id, { options, resolve, reject });
        thread.postMessage({
          id,
          name,
          args,
          cancelled,
          providerKeys: providerKeys(),
          projectFolders: [...projectFolders],
        } satisfies JobRequest);
      })) as JobResult<Own[Name]>;
    } catch (error) {
      options.signal?.throwIfAborted();
      throw error;
    } finally {
      options.signal?.removeEventListener('abort', cancel);
      this.waiting.delete(id);
      if (this.waiting.size === 0) thread.unref();
    }
  }

  async close(): Promise<void> {
    await this.thread?.terminate();
  }

  private start(): Worker {
    const thread = spareThreads.get(this.home) ?? newThread(this.assets, this.home);
    spareThreads.delete(this.home);
    let crash: unknown = new Problem('no_session', 'This session has been closed.', 'Open it again.');
    thread.on('message', (reply: JobReply) => {
      const waiting = this.waiting.get(reply.id);
      if ('progress' in reply) waiting?.options.onProgress?.(reply.progress);
      else if ('result' in reply) waiting?.resolve(reply.result);
      else waiting?.reject(new Problem(reply.problem.code, reply.problem.message, reply.problem.nextStep));
    });
    thread.on('error', (error) => (crash = error));
    thread.on('exit', () => {
      this.thread = undefined;
      for (const waiting of this.waiting.values()) waiting.reject(toProblem(crash));
    });
    return thread;
  }
}
