import type { EventLog } from '../log/event-log';
import { textOf } from '../protocol/content';

/** The words of the model's newest reply. */
export function lastReplyText(log: EventLog): string {
  return textOf(log.branch.findLast((event) => event.type === 'reply')?.content ?? []).trim();
}
