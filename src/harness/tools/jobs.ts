import * as z from 'zod';
import type { Job } from '../../sandbox/shell';
import { ToolRefusal, type Tool } from './tool';

/** Saves the model from asking again and again. */
const WAIT_MS = 10_000;

const schema = z.strictObject({ id: z.string().optional(), stop: z.boolean().optional() });

export const jobs: Tool<z.infer<typeof schema>> = {
  name: 'jobs',
  description: "List background jobs, or read one's new output, or stop it.",
  schema,
  // What a job has written meanwhile is due for a checkpoint.
  readOnly: false,
  async run({ id, stop = false }, { sandbox, signal }) {
    if (!id) {
      if (stop) throw new ToolRefusal('Give the id of the job to stop.');
      const all = await sandbox.listJobs();
      const text = all.map((job) => `${job.id} ${jobState(job)}: ${job.command}`).join('\n') || 'There are no jobs.';
      return { status: 'ok', text, ...endedAmong(all) };
    }
    const { job, text, omittedBytes } = await sandbox.readJob(id, { stop, waitMs: WAIT_MS, signal });
    const where = job.outputFile ? ` The output is saved in ${job.outputFile}.` : '';
    const cut = omittedBytes > 0 ? `[${omittedBytes} bytes cut here.${where}]\n` : '';
    const state = `Job ${job.id} ${jobState(job)}${text === '' ? ', no new output' : ''}`;
    return {
      status: 'ok',
      text: `${cut}${text}${text === '' || text.endsWith('\n') ? '' : '\n'}[${state}]`,
      ...(omittedBytes > 0 && { truncated: true }),
      ...endedAmong([job]),
    };
  },
};

export function jobState({ state, exitCode, outOfMemory }: Job): string {
  if (state !== 'exited') return state === 'running' ? 'is running' : 'was stopped';
  return `ended with status ${exitCode}${outOfMemory ? ' after the sandbox ran out of memory' : ''}`;
}

function endedAmong(told: Job[]): { endedJobs?: string[] } {
  const endedJobs = told.filter(({ state }) => state !== 'running').map(({ id }) => id);
  return endedJobs.length > 0 ? { endedJobs } : {};
}
