import { Problem } from '../../problem';
import type { Sandbox } from '../../sandbox/sandbox';
import type { EventLog, Fold } from '../log/event-log';
import { jobState } from '../tools/jobs';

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
