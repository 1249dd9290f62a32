import { parentPort, workerData } from 'node:worker_threads';
import { createBirpc, type BirpcReturn } from 'birpc';
import { registerProjectFolder } from '../../../base/files/host-programs';
import { toProblem, type ProblemCode } from '../../../base/problem';
import type { Progress } from '../../protocol/events';
import { addProviderKey } from '../secrets/secret-files';
import { openStores, type Stores } from '../trees/trees';
import type { JobContext, Jobs } from './jobs';

const PROGRESS_INTERVAL_MS = 100;

interface JobRequest {
  /** Names the job in its progress reports. */
  id: number;
  name: string;
  args: unknown[];
  /** The providers' API keys. No job may store or copy a file that holds one. */
  providerKeys: string[];
  /** No job may run a program from one of these folders. */
  projectFolders: string[];
  /** Element 0 becomes 1 when the job is cancelled. It is shared memory, because a busy worker reads no messages. */
  cancelled?: Int32Array;
}

/** A failure is returned as data, since an error loses its class and its fields between threads. */
type JobReply = { result: unknown } | { problem: { code: ProblemCode; message: string; nextStep: string } };

/** What the main thread can call in the worker. */
export interface WorkerFunctions {
  runJob(request: JobRequest): Promise<JobReply>;
}

/** What the worker can call in the main thread. */
export interface ClientFunctions {
  progress(id: number, progress: Progress): void;
}

/** The worker thread's side of `WorkerClient`. Outside a worker thread it does nothing. */
export function serveJobs(jobs: Jobs): void {
  const port = parentPort;
  if (!port) return;
  const stores = openStores(workerData as string);
  const client: BirpcReturn<ClientFunctions, WorkerFunctions> = createBirpc<ClientFunctions, WorkerFunctions>(
    { runJob: (request) => runJob(jobs, stores, request, (progress) => void client.progress(request.id, progress)) },
    {
      post: (data) => port.postMessage(data),
      on: (listener) => void port.on('message', listener),
      eventNames: ['progress'],
    },
  );
}

async function runJob(
  jobs: Jobs,
  stores: Stores,
  { name, args, cancelled, providerKeys, projectFolders }: JobRequest,
  report: (progress: Progress) => void,
): Promise<JobReply> {
  projectFolders.forEach(registerProjectFolder);
  providerKeys.forEach(addProviderKey);
  let reportedAt = Date.now();
  const context: JobContext = {
    ...stores,
    checkCancelled() {
      if (cancelled && Atomics.load(cancelled, 0) === 1) throw new Error('cancelled');
    },
    progress(progress) {
      if (Date.now() - reportedAt < PROGRESS_INTERVAL_MS) return;
      reportedAt = Date.now();
      report(progress);
    },
  };
  try {
    const job = jobs[name] as (context: JobContext, ...args: unknown[]) => unknown;
    return { result: await job(context, ...args) };
  } catch (error) {
    const { code, message, nextStep } = toProblem(error);
    return { problem: { code, message, nextStep } };
  } finally {
    stores.blobs.reportGrowth();
  }
}
