import { Problem } from '../../base/problem';
import { closeOpenCalls } from '../agent/loop/run-calls';
import type { CommandResults, HistoryTarget } from '../protocol/commands';
import { isMainRequest, type BodyOf, type SessionEvent } from '../protocol/events';
import { modeAt } from '../protocol/modes';
import type { Mode } from '../protocol/settings';
import { formatList } from '../protocol/wording';
import type { EventLog } from '../store/event-log';
import { workspaceFold } from '../workspace/state/folds';
import { stateOf } from '../workspace/state/workspace';

/**
 * Starts a new branch of the log at a point, and restores the files of that point. The later steps stay in the log
 * file, on the old branch.
 */
export function branchAt(log: EventLog, { lastKept, rewound }: Point): CommandResults['rewind'] {
  const since = log.all.filter(({ id }) => id > lastKept.id);
  const accepted = [...stateOf({ log }).undoable].flatMap(([id, { paths }]) => (id > lastKept.id ? paths : []));
  const ranCommands = since.some((event) => event.type === 'tool_started' && !event.readOnly);
  const hosts = [...new Set(since.flatMap(hostReached))];
  const notRestored = [
    accepted.length > 0 &&
      `What you accepted stays in your files: ${formatList([...new Set(accepted)])}. To take it back too, run "Belay: Undo Accept or Rejection" (in a terminal: belay undo SESSION).`,
    [...stateOf({ log }).deliveries.keys()].some((id) => id > lastKept.id) &&
      'The commits that you accepted stay in your repository.',
    ranCommands &&
      'Ignored files and installed packages stay as they are. Background jobs have ended, and services start afresh.',
    hosts.length > 0 && `What was sent to ${formatList(hosts)} cannot be taken back.`,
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

/** A point in a session's history, to rewind to or to fork from. */
interface Point {
  /** The last event of the conversation that is kept. */
  lastKept: SessionEvent;
  /**
   * The id of the event at which the files match this point. It can be later than `lastKept`, because a call's
   * checkpoint is logged after its result.
   */
  filesAt: number;
  rewound: BodyOf<'rewound'>;
  /**
   * Set for a point just before a message: the mode of that message. The message that replaces it gets the same mode.
   */
  mode?: Mode;
}

export function findPoint(log: EventLog, target: HistoryTarget): Point {
  const lastKept =
    'step' in target ? endOfStep(log.branch, target.step) : beforeMessage(log.branch, target.beforeMessage);
  const state = workspaceFold.initial();
  let filesAt = 0;
  for (const event of log.all) {
    if (event.id > lastKept.id && (!state.unscannedCall || event.type === 'rewound')) break;
    workspaceFold.apply(state, event);
    filesAt = event.id;
  }
  const step = log.branch.filter(({ id }) => id <= lastKept.id).findLast((event) => event.type === 'reply')?.step ?? 0;
  const { base, proposed, conflicts, gitWork = null } = state;
  const rewound: BodyOf<'rewound'> = {
    type: 'rewound',
    step,
    base,
    proposed,
    conflicts: [...conflicts.values()],
    gitWork,
  };
  const message = 'beforeMessage' in target && log.branch.find(({ id }) => id === target.beforeMessage);
  if (!message || message.type !== 'user_message') return { lastKept, filesAt, rewound };
  const { content, attachments = [] } = message;
  const images = content.flatMap((block) => (block.type === 'image' ? [block.blob] : []));
  if (images.length + attachments.length > 0) rewound.attached = { images, attachments };
  return { lastKept, filesAt, rewound, mode: modeAt(log.all, message.id) };
}

/** The last event of a step: its last tool result, or else its reply. For step 0, it is the user's first message. */
function endOfStep(branch: SessionEvent[], step: number): SessionEvent {
  const start = branch.findIndex((event) =>
    step === 0 ? event.type === 'user_message' : event.type === 'reply' && event.step === step,
  );
  const next = branch.findIndex((event, index) => index > start && isMainRequest(event));
  const own = start === -1 ? [] : branch.slice(start, next === -1 ? undefined : next);
  const end = own.findLast(({ type }) => type === 'tool_result') ?? own[0];
  if (end) return end;
  const last = branch.findLast((event) => event.type === 'reply')?.step ?? 0;
  throw new Problem('usage', `This session has no step ${step}.`, `Choose a step from 0 to ${last}.`);
}

/**
 * The last event before the turn that this message started. Throws for a message that joined a running turn, since that
 * arrived in the middle of a step.
 */
function beforeMessage(branch: SessionEvent[], id: number): SessionEvent {
  const index = branch.findIndex((event) => event.id === id && event.type === 'user_message');
  const before = branch[index - 2];
  if (before && branch[index - 1]?.type === 'turn_started') return before;
  throw new Problem(
    'usage',
    `Event ${id} is not a message that started a turn.`,
    'Choose such a message, or go back to a step.',
  );
}
