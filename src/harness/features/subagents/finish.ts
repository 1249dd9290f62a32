import { messageOf } from '../../../base/problem';
import { cutMiddle } from '../../../base/text/cut';
import type { SessionServices, TurnHooks } from '../../agent/feature';
import { replyText } from '../../protocol/content';
import type { EventOf } from '../../protocol/events';
import { agentLabel, type AgentOutcome } from '../../protocol/sessions';
import { formatList, pluralize } from '../../protocol/wording';
import type { EventLog } from '../../store/event-log';
import { summarizePaths } from '../../workspace/state/folds';
import { stateOf } from '../../workspace/state/workspace';
import { ownEvents, readChildLog } from './child-log';

const MAX_SUMMARY_BYTES = 8000;
const MAX_CONFLICT_BYTES = 8000;

export const NOTE_SOURCE = 'agents';

type Parent = Pick<SessionServices, 'workspace' | 'environment'>;

type Started = EventOf<'agent_started'>;

interface FinalReport {
  outcome: AgentOutcome;
  /** The report for the parent's model. */
  text: string;
  /** What a feature's `beforeReport` threw. It must end the parent's turn. */
  failure?: { error: unknown };
}

/** Merges a subagent's changes, however it ended, and logs its end with the report. */
export async function finishSubagent(
  parent: Parent,
  features: TurnHooks[],
  started: Started,
  child: EventLog | undefined,
  ending: { outcome: AgentOutcome; cause?: string },
): Promise<FinalReport> {
  let failure: FinalReport['failure'];
  const checked = (text: string, part: 'message' | 'merge'): string => {
    try {
      return text && features.reduce((soFar, feature) => feature.beforeReport?.(soFar, part) ?? soFar, text);
    } catch (error) {
      failure ??= { error };
      return messageOf(error);
    }
  };
  const last = child && ownEvents(child).findLast((event) => event.type === 'reply');
  const message = cutMiddle(checked(replyText(last).trim(), 'message'), MAX_SUMMARY_BYTES);
  const merged = child && started.kind === 'writer' ? await mergeWriter(parent, started, child) : [];
  const pieces = new Set([ending.cause, message, ...merged.map((line) => checked(line, 'merge'))]);
  const summary = [...pieces].filter(Boolean).join('\n\n');
  const outcome = failure && ending.outcome === 'done' ? 'failed' : ending.outcome;
  parent.workspace.log.append({ type: 'agent_ended', agentId: started.agentId, outcome, summary });
  return { outcome, text: `${agentLabel(started)}: ${outcome}.\n${summary}`.trim(), failure };
}

/** Logs an end for each subagent that a dead process or a rewind left without one. None of them runs again. */
export async function finishAbandoned(parent: Parent, features: TurnHooks[]): Promise<void> {
  const { log } = parent.workspace;
  for (const started of log.branch.filter((event) => event.type === 'agent_started')) {
    const { agentId } = started;
    const isEnd = (event: (typeof log.all)[number]): boolean =>
      event.type === 'agent_ended' && event.agentId === agentId;
    if (log.branch.some(isEnd)) continue;
    const wasRewound = log.all.some((event) => event.type === 'rewound' && event.id > started.id);
    const child = wasRewound ? undefined : readChildLog(log, parent.workspace.blobs, agentId);
    const cause = wasRewound
      ? 'The session was rewound to before its end.'
      : 'Belay was shut down while it ran. It may have done part of its work, and is not run again.';
    const { text, failure } = await finishSubagent(parent, features, started, child, { outcome: 'interrupted', cause });
    log.append({ type: 'note', source: NOTE_SOURCE, text });
    if (failure) throw failure.error;
  }
}

/**
 * Merges a writer subagent's changes into the proposal, and returns lines for its report. Where both changed the same
 * lines, the parent's version stays and the writer's is kept as a conflict.
 */
async function mergeWriter(parent: Parent, started: Started, child: EventLog): Promise<string[]> {
  const { workspace } = parent;
  const { log, worker } = workspace;
  const { step, callId } = started;
  const base = child.all.find((event) => event.type === 'synced')?.proposed;
  const { proposed: theirs, undelivered, movedTo, unscannedCall } = stateOf({ log: child });
  const paths = undelivered.map(({ path }) => path);
  const lines = paths.length > 0 ? [`Left behind in its copy, as ignored or withheld: ${formatList(paths)}`] : [];
  if (unscannedCall) lines.push('What its last call changed was never saved.');
  if (base === undefined || theirs === base) return ['No change of its was merged.', ...lines];
  // The merge is logged already if a process died between it and `agent_ended`.
  if (log.branch.some((e) => e.type === 'checkpoint' && e.id > started.id && e.step === step && e.callId === callId))
    return ['Its changes are merged into your copy.', ...lines];

  await parent.environment.copy.whenSettled();
  return workspace.queue.run(async () => {
    const ours = stateOf(workspace).proposed;
    const { tree, conflicts, changed } = await worker.run('mergeTrees', { base, ours, theirs });
    const moved = changed.flatMap((from) => {
      const to = movedTo.get(from);
      return to === undefined ? [] : [{ from, to }];
    });
    log.append({
      type: 'checkpoint',
      step,
      callId,
      proposed: tree,
      mirror: stateOf(workspace).mirror,
      changed: summarizePaths(changed),
      moved: moved.length > 0 ? moved : undefined,
      conflicts: conflicts.length > 0 ? conflicts : undefined,
    });
    if (changed.length > 0) lines.unshift(`Merged into your copy: ${formatList(changed, changed.length, 20)}`);
    if (conflicts.length === 0) return lines;
    const where = `${pluralize(conflicts.length, 'conflict')} in ${formatList([...new Set(conflicts.map(({ path }) => path))])}`;
    const text = `${agentLabel(started)} left ${where}. Resolve that in the review.`;
    log.append({ type: 'notice', level: 'warning', text });
    const overlaps = conflicts.map((conflict) => `${conflict.path}, line ${conflict.line}:\n${conflict.text}`);
    const quoted = cutMiddle(overlaps.join('\n'), MAX_CONFLICT_BYTES);
    return [...lines, `${where}. These changes of its overlapped others, and are not in your copy:\n${quoted}`];
  });
}
