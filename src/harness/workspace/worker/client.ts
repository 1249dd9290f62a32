import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { createBirpc, type BirpcReturn } from 'birpc';
import { projectFolders } from '../../../base/files/host-programs';
import { Problem, toProblem } from '../../../base/problem';
import type { Progress } from '../../protocol/events';
import { isLostBlob } from '../../store/blobs';
import { providerKeys } from '../secrets/secret-files';
import type { Jobs, WorkspaceJobs } from './jobs';
import type { ClientFunctions, WorkerFunctions } from './serve';

type JobArgs<Job> = Job extends (context: never, ...args: infer Rest) => unknown ? Rest : never;
type JobResult<Job> = Job extends (...args: never[]) => infer Result ? Awaited<Result> : never;

export interface JobOptions {
  signal?: AbortSignal;
  onProgress?(progress: Progress): void;
  /** Set to false for a job that a healer runs, so that a lost blob does not start the healers again. */
  heals?: false;
}

interface Connection {
  thread: Worker;
  rpc: BirpcReturn<WorkerFunctions, ClientFunctions>;
}

/** Runs a session's jobs off the main thread. The thread starts on first use, and never keeps an idle process alive. */
export class WorkerClient<Own extends Jobs = WorkspaceJobs> {
  /**
   * Functions that restore lost blobs. A job that fails on a lost blob is retried after each one, until it succeeds.
   */
  healers: (() => Promise<void>)[] = [];
  private connection: Connection | undefined;
  private readonly running = new Map<number, JobOptions>();
  private nextId = 1;

  constructor(
    private readonly assets: string,
    private readonly home: string,
  ) {}

  /** Returns this client, typed for the jobs of a higher layer. `harness/worker.ts` must list those jobs. */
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
    const { thread, rpc } = (this.connection ??= this.start());
    const id = this.nextId++;
    const cancelled = options.signal && new Int32Array(new SharedArrayBuffer(4));
    const cancel = (): void => void (cancelled && Atomics.store(cancelled, 0, 1));
    options.signal?.addEventListener('abort', cancel);
    try {
      thread.ref();
      this.running.set(id, options);
      const reply = await rpc.runJob({
        id,
        name,
        args,
        cancelled,
        providerKeys: providerKeys(),
        projectFolders: [...projectFolders],
      });
      if ('problem' in reply) throw new Problem(reply.problem.code, reply.problem.message, reply.problem.nextStep);
      return reply.result as JobResult<Own[Name]>;
    } catch (error) {
      options.signal?.throwIfAborted();
      throw error;
    } finally {
      options.signal?.removeEventListener('abort', cancel);
      this.running.delete(id);
      if (this.running.size === 0) thread.unref();
    }
  }

  async close(): Promise<void> {
    await this.connection?.thread.terminate();
  }

  private start(): Connection {
    const thread = new Worker(join(this.assets, 'worker.js'), { workerData: this.home });
    const rpc = createBirpc<WorkerFunctions, ClientFunctions>(
      { progress: (id, progress) => this.running.get(id)?.onProgress?.(progress) },
      {
        post: (data) => thread.postMessage(data),
        on: (listener) => void thread.on('message', listener),
        // birpc gives up on a call after a minute by default, and the first snapshot of a project can take longer.
        timeout: -1,
      },
    );
    let crash: unknown = new Problem('no_session', 'This session has been closed.', 'Open it again.');
    thread.on('error', (error) => (crash = error));
    thread.on('exit', () => {
      this.connection = undefined;
      rpc.$close(toProblem(crash));
    });
    return { thread, rpc };
  }
}
