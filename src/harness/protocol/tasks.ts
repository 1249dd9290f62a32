import * as z from 'zod';
import { pluralize } from './wording';

export const taskSchema = z.object({ text: z.string(), status: z.enum(['pending', 'active', 'done', 'dropped']) });

export type Task = z.infer<typeof taskSchema>;

const MARKS: Record<Task['status'], string> = { pending: '[ ]', active: '[>]', done: '[x]', dropped: '[-]' };

/** The task list of a branch. Each `tasks` event holds the whole list, so the last one counts. */
export function tasksOf(branch: readonly { type: string; items?: unknown }[]): Task[] {
  return (branch.findLast(({ type }) => type === 'tasks')?.items as Task[] | undefined) ?? [];
}

export function isOpen({ status }: Task): boolean {
  return status === 'pending' || status === 'active';
}

export function taskLine({ text, status }: Task): string {
  return `${MARKS[status]} ${text}`;
}

/** `2 of 5 done, 1 dropped`. */
export function taskProgress(tasks: readonly Task[]): string {
  const count = (wanted: Task['status']): number => tasks.filter(({ status }) => status === wanted).length;
  return `${count('done')} of ${tasks.length} done${count('dropped') > 0 ? `, ${count('dropped')} dropped` : ''}`;
}

export function leftOpenText(open: readonly string[]): string {
  return `The agent left ${pluralize(open.length, 'task')} open:`;
}
