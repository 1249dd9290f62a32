import { parentPort, workerData } from 'node:worker_threads';
import { registerProjectFolder } from '../../../base/files/host-programs';
import { toProblem } from '../../../base/problem';
import { addProviderKey } from '../secrets/provider-keys';
import { openStores } from '../stores';
import { jobs, type JobContext, type Jobs } from './jobs';
import type { JobReply, JobRequest } from './messages';

const PROGRESS_INTERVAL_MS = 100;
const stores = openStores(workerData as string);

parentPort?.on('message', (request: JobRequest) => void serve(request));

async function serve({ id, name, args, cancelled, providerKeys, projectFolders }: JobRequest): Promise<void> {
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
    const job = jobs[name as keyof Jobs] as (context: JobContext, ...args: unknown[]) => unknown;
    const result = await Promise.resolve()
      .then(() => job(context, ...args))
      .finally(() => stores.blobs.reportGrowth());
    reply({ id, result });
  } catch (error) {
    const { code, message, nextStep } = toProblem(error);
    reply({ id, problem: { code, message, nextStep } });
  }
}
