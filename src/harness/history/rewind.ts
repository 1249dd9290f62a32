import type { EventLog } from '../log/event-log';
import { closeOpenCalls } from '../loop/run-calls';
import type { CommandResults } from '../protocol/commands';
import type { SessionEvent } from '../protocol/events';
import { listed } from '../protocol/wording';
import { stateOf } from '../review/workspace';
import type { Point } from './point';

/** Starts a new branch of the log at a point, with the files of that point. The steps after it stay in the file. */
export function branchAt(log: EventLog, { lastKept, rewound }: Point): CommandResults['rewind'] {
  const since = log.all.filter(({ id }) => id > lastKept.id);
  const accepted = [...stateOf({ log }).undoable].flatMap(([id, { paths }]) => (id > lastKept.id ? paths : []));
  const ranCommands = since.some((event) => event.type === 'tool_started' && !event.readOnly);
  const hosts = [...new Set(since.flatMap(hostReached))];
  const notRestored = [
    accepted.length > 0 &&
      `What you accepted stays in your files: ${listed([...new Set(accepted)])}. Undo takes it back.`,
    ranCommands &&
      'Ignored files and installed packages stay as they are. Background jobs have ended, and services start afresh.',
    hosts.length > 0 && `What was sent to ${listed(hosts)} cannot be taken back.`,
  ].filter((text) => text !== false);

  log.append(rewound, lastKept.id);
  closeOpenCalls(log, 'The session was taken back to this step.');
  if (!rewound.forkOf && notRestored.length > 0)
    log.append({ type: 'notice', level: 'info', text: notRestored.join(' ') });
  if (rewound.step > 0 && (ranCommands || rewound.forkOf)) {
    const text =
      'The sandbox was restarted with the project as it is at this point. Background jobs are gone, and ignored files may differ.';
    log.append({ type: 'note', source: 'sandbox', text });
  }
  return { step: rewound.step, notRestored };
}

function hostReached(event: SessionEvent): string[] {
  return event.type === 'connection' && ['allowed', 'forwarded'].includes(event.verdict) ? [event.host] : [];
}
