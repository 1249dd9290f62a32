import { parentPort, workerData } from 'node:worker_threads';
import { registerProjectFolder } from '../../../base/files/host-programs';
import { toProblem } from '../../../base/problem';
import { addProviderKey } from '../secrets/provider-keys';
import { openStores, type Stores } from '../stores';
import { type JobContext, type Jobs } from './jobs';
import type { JobReply, JobRequest } from './messages';

const PROGRESS_INTERVAL_MS = 100;

/** The worker thread's side of `WorkerClient`. Outside a worker thread it does nothing. */
export function serveJobs(jobs: Jobs): void {
  if (!parentPort) return;
  const stores = openStores(workerData as string);
  parentPort.on('message', (request: JobRequest) => void serve(jobs, stores, request));
}

async function serve(jobs: Jobs, stores: Stores, request: JobRequest): Promise<void> {
  const { id, name, args, cancelled, providerKeys, projectFolders } = request;
  projectFolders?.forEach(registerProjectFolder);
  providerKeys?.forEach(addProviderKey);
  const reply = (message: JobReply): void => parentPort?.postMessage(message);
  let reportedAt = Date.now();
  const context: JobContext = {
    ...stores,
    checkCancelled() {
      if (cancelled && Atomics.load(cancelled, 0) === 1) throw new Error('cancelled');
    },
    progress(progress) {
      if (Date.now() - reportedAt < PROGRESS_INTERVAL_MS) return;
      reportedAt = Date.now();
      reply({ id, progress });
    },
  };
  try {
    const job = jobs[name] as (context: JobContext, ...args: unknown[]) => unknown;
    const result = await Promise.resolve()
      .then(() => job(context, ...args))
      .finally(() => stores.blobs.reportGrowth());
    reply({ id, result });
  } catch (error) {
    const { code, message, nextStep } = toProblem(error);
    reply({ id, problem: { code, message, nextStep } });
  }
}
