import type { EventLog } from '../log/event-log';
import type { Ability } from '../loop/ability';
import { listed } from '../protocol/wording';

const MAX_FILES = 30;

/** What follows a summary, copied from the log so that no model can reword it. */
export function keptText(log: EventLog, abilities: Ability[]): string {
  const reasons = log.branch.flatMap((event) =>
    event.type === 'rejected' && event.reason
      ? [
          `The user rejected a change to ${listed(event.changed.paths, event.changed.count)}. Their reason: ${event.reason}`,
        ]
      : [],
  );
  const touched = log.branch.flatMap((event) => (event.type === 'checkpoint' ? event.changed.paths : []));
  const files = [...new Set(touched.reverse())];
  return [
    files.length > 0 && `Files that you changed, newest first: ${listed(files, files.length, MAX_FILES)}`,
    [...new Set(reasons)].join('\n'),
    ...abilities.map((ability) => ability.kept?.(log)),
  ]
    .filter(Boolean)
    .join('\n\n');
}
