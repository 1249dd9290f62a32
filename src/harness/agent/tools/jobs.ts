import * as z from 'zod';
import { Problem } from '../../../base/problem';
import type { Job, Sandbox } from '../../../sandbox/sandbox';
import type { EventLog, Fold } from '../../store/event-log';
import { ToolRefusal, type Tool } from '../turn';

/** The jobs that are running, for all that the model knows. */
export const runningJobsFold: Fold<Set<string>> = {
  initial: () => new Set(),
  apply(running, event) {
    if (event.type === 'tool_result' && event.startedJob) running.add(event.startedJob);
    if (event.type === 'tool_result' || event.type === 'note') event.endedJobs?.forEach((id) => running.delete(id));
  },
};

/** Tells the model, once each, of the jobs that have ended. With no sandbox, they have all gone with the last one. */
export async function noteEndedJobs(log: EventLog, sandbox: Sandbox | undefined): Promise<void> {
  const believed = [...log.fold(runningJobsFold)];
  if (believed.length === 0) return;
  const jobs = (await sandbox?.listJobs().catch(unlessGone)) ?? [];
  const ended = jobs.filter(({ id, state }) => believed.includes(id) && state !== 'running');
  const lost = believed.filter((id) => !jobs.some((job) => job.id === id));
  const lines = ended.map((job) => `Background job ${job.id} ${jobState(job)}. Call jobs with its id for its output.`);
  if (lost.length > 0) {
    lines.push(`The sandbox was restarted, which ended every process, and so these jobs: ${lost.join(', ')}.`);
  }
  const endedJobs = [...ended.map(({ id }) => id), ...lost];
  if (lines.length > 0) log.append({ type: 'note', source: 'jobs', text: lines.join('\n'), endedJobs });
}

function unlessGone(error: unknown): undefined {
  if (!(error instanceof Problem) || error.code !== 'sandbox_failed') throw error;
}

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
