import * as z from 'zod';
import { pluralize } from './wording';

export const todoItemSchema = z.object({ text: z.string(), status: z.enum(['pending', 'active', 'done', 'dropped']) });

export type TodoItem = z.infer<typeof todoItemSchema>;

const MARKS: Record<TodoItem['status'], string> = { pending: '[ ]', active: '[>]', done: '[x]', dropped: '[-]' };

/** The task list of a branch. Each `tasks` event holds the whole list, so the last one counts. */
export function todoListOf(branch: readonly { type: string; items?: unknown }[]): TodoItem[] {
  return (branch.findLast(({ type }) => type === 'tasks')?.items as TodoItem[] | undefined) ?? [];
}

export function isOpen({ status }: TodoItem): boolean {
  return status === 'pending' || status === 'active';
}

export function todoLine({ text, status }: TodoItem): string {
  return `${MARKS[status]} ${text}`;
}

/** `2 of 5 done, 1 dropped`. */
export function todoProgress(tasks: readonly TodoItem[]): string {
  const count = (wanted: TodoItem['status']): number => tasks.filter(({ status }) => status === wanted).length;
  return `${count('done')} of ${tasks.length} done${count('dropped') > 0 ? `, ${count('dropped')} dropped` : ''}`;
}

export function leftOpenText(open: readonly string[]): string {
  return `The agent left ${pluralize(open.length, 'task')} open:`;
}
