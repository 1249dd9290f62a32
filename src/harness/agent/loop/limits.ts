import { hashBytes } from '../../../base/files/entry';
import { Problem } from '../../../base/problem';
import { budgetKeys } from '../../llm/budget/limits';
import type { ToolCall } from '../../protocol/content';
import type { EventOf } from '../../protocol/events';
import { waitsForJob } from '../../protocol/tools';
import type { EventLog, Fold } from '../../store/event-log';
import type { Feature, TurnHooks } from '../feature';
import { runningJobsFold } from '../tools/bash';

/** Ends a turn that goes round in circles, or that has no step left. */
export const limitsFeature: Feature = {
  config: budgetKeys,
  withoutTools: true,
  open: () => ({ turn: () => limitHooks }),
};

export const limitHooks: TurnHooks = {
  async beforeStep({ log, budget }) {
    requireProgress(log);
    await budget.beforeStep(log);
  },
};

const NUDGE_AFTER = 3;
const END_AFTER = 6;
const NUDGE =
  'You are repeating calls that give the same results, and no file has changed. Take another approach, or say what ' +
  'blocks you. If this goes on, the run ends.';
/** A test runner's timings differ on every run, so results are compared without them. */
const TIMING = /\b\d+(\.\d+)? ?(ms|s|secs?|seconds)\b|duration_ms:? [\d.]+/g;

/**
 * The start of the Problem's message. `analysis/score/diagnose.ts` recognises this limit by the text, in stored logs
 * too, so do not change it.
 */
export const NO_PROGRESS = 'The agent made no progress';

interface Progress {
  /** Steps in a row that brought nothing new. */
  staleSteps: number;
  nudged: boolean;
  /** A hash of each call together with its result, since the last file change or user message. */
  outcomes: Set<string>;
  /** The proposed trees that this turn has had. Returning to one of them does not count as progress. */
  trees: Set<string>;
  calls: ToolCall[];
  jobs: Set<string>;
}

/** Call between steps. Warns a model that repeats itself, and throws a `limit` Problem if the model keeps doing so. */
export function requireProgress(log: EventLog): void {
  const { staleSteps, nudged } = log.fold(progressFold);
  if (staleSteps >= END_AFTER) {
    throw new Problem(
      'limit',
      `${NO_PROGRESS}: for ${staleSteps} steps it repeated calls, with the same results.`,
      'Its changes are kept for review. Tell it what to try instead, or choose another model.',
    );
  }
  if (staleSteps >= NUDGE_AFTER && !nudged) log.append({ type: 'note', source: 'progress', text: NUDGE });
}

const progressFold: Fold<Progress> = {
  followsBranch: true,
  initial: () => ({ staleSteps: 0, nudged: false, outcomes: new Set(), trees: new Set(), calls: [], jobs: new Set() }),
  apply(progress, event) {
    runningJobsFold.apply(progress.jobs, event);
    if (event.type === 'note' && event.source === 'progress') progress.nudged = true;
    if (event.type === 'reply') {
      progress.calls = event.content.filter((block) => block.type === 'tool_call');
      if (progress.calls.length > 0) progress.staleSteps += 1;
    }
    if (event.type === 'turn_started') progress.trees.clear();
    const changed = 'changed' in event && event.changed.count > 0 && !progress.trees.has(event.proposed);
    if ('proposed' in event) progress.trees.add(event.proposed);
    const startsAfresh = changed || event.type === 'turn_started' || event.type === 'user_message';
    if (startsAfresh) progress.outcomes.clear();
    if (startsAfresh || (event.type === 'tool_result' && isNews(progress, event)))
      Object.assign(progress, { staleSteps: 0, nudged: false });
  },
};

/**
 * Records a call with its result, and returns whether that pair is new. Waiting for a running job always counts as new.
 */
function isNews({ calls, outcomes, jobs }: Progress, { callId, content }: EventOf<'tool_result'>): boolean {
  const call = calls.find(({ id }) => id === callId);
  if (!call || (jobs.size > 0 && waitsForJob(call))) return true;
  const outcome = hashBytes(JSON.stringify([call.name, call.arguments, JSON.stringify(content).replace(TIMING, '')]));
  return outcomes.size < outcomes.add(outcome).size;
}
