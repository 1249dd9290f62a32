import { Problem } from '../../../base/problem';
import type { Feature, TurnHooks } from '../../agent/feature';
import type { TurnContext } from '../../agent/turn';
import { differencesLine, isFailure, resultLine, verdictOf, type CheckRun } from '../../protocol/checks';
import { isMainRequest, type EventOf, type SessionEvent } from '../../protocol/events';
import { isReadOnly } from '../../protocol/modes';
import { sync } from '../../workspace/commands/sync';
import { stateOf } from '../../workspace/state/workspace';
import { autoAccept } from './auto-accept';
import { checkKeys } from './commands';
import { failureExcerpt } from './failures';
import { flagChecks } from './flags';
import { knownRun, planChecks, runChecks, type CheckPlan, type CheckServices } from './run';
import { checkSelection } from './selection';
import { keepsChanging, MAX_ATTEMPTS, unproven } from './verdict';

const MAX_RETURNS = 3;
const OUTPUT_FOR_MODEL = 3000;
const OLD = 'These checks fail, as they did before your changes.';

export const checksFeature: Feature = {
  config: checkKeys,
  open(session) {
    const hidingTests = new Map<string, string[]>();
    return {
      commands: {
        check: (command) => checkSelection(session, command),
        auto_accept: (command) => autoAccept(session, command, hidingTests).finally(session.control.keepAwake()),
      },
      flags: (proposal) => flagChecks(session.workspace, proposal),
      turn: () => checkHooks(session),
    };
  },
};

/** A turn is done only if the checks pass on the proposal as it stands. Failures go back to the model. */
function checkHooks(session: CheckServices): TurnHooks {
  let returns = 0;
  let returned: EventOf<'checked'> | undefined;
  let notChecked: Problem | undefined;
  return {
    async beforeStop(turn) {
      notChecked = undefined;
      const run = isReadOnly(turn.settings) ? undefined : await currentRun(session, turn);
      if (run === 'interrupted') return true;
      if (run === 'stale') notChecked = keepsChanging();
      if (!run || run === 'stale') return false;
      if (verdictOf(run) !== 'failed') {
        notChecked = unproven(run);
        return false;
      }
      const isAllOld = run.results.filter(isFailure).every(({ age }) => age === 'old');
      const wasTold = isAllOld ? turn.log.branch.some(tellsOfOldFailure) : run.id === returned?.id;
      if (wasTold || returns++ === MAX_RETURNS) throw unproven(run) as Problem;
      returned = run;
      turn.log.append({ type: 'note', source: 'checks', text: noteOf(run, isAllOld) });
      return true;
    },
    // Thrown this late, a check that could not run costs the user none of the other features' results.
    afterStop() {
      if (notChecked) throw notChecked;
    },
  };
}

/** The run that holds for the proposal and the user's files as they are now. None if there is nothing to check. */
async function currentRun(
  session: CheckServices,
  turn: TurnContext,
): Promise<EventOf<'checked'> | 'interrupted' | 'stale' | undefined> {
  const { workspace } = session;
  const { copy } = session.environment;
  const given = turn.settings.checks;
  const planNow = async (): Promise<CheckPlan | undefined> => {
    const { base, proposed } = stateOf(workspace);
    if (!given && base === proposed) return undefined;
    return planChecks(session, { scope: 'proposal', tree: proposed, from: { base, proposed } }, given);
  };
  if (given?.length === 0) return undefined;
  const { base, proposed, unscannedCall } = stateOf(workspace);
  if (!given && base === proposed && !unscannedCall) return undefined;
  // Setup must have ended, for the checks' sandbox starts from its cache.
  await turn.sandbox();
  await copy.checkpoint([]);
  if (!(await planNow())) return undefined;

  const interruption = new AbortController();
  const stopListening = turn.log.onEvent(({ type }) => type === 'user_message' && interruption.abort());
  const signal = AbortSignal.any([turn.signal, interruption.signal]);
  try {
    if (hasUnheardMessage(turn.log.branch)) return 'interrupted';
    for (let attempt = 0; ; attempt++) {
      await workspace.queue.run(() => sync(workspace, { signal }));
      const plan = await planNow();
      const known = plan && knownRun(session, plan);
      if (!plan || known) return known;
      if (attempt === MAX_ATTEMPTS) return 'stale';
      await runChecks(session, plan, signal);
      // A background job of the agent's may have written meanwhile.
      await copy.checkpoint([]);
    }
  } catch (error) {
    // A message does not wait for checks on work that it may well change.
    if (interruption.signal.aborted && !turn.signal.aborted) return 'interrupted';
    throw error;
  } finally {
    stopListening();
  }
}

function hasUnheardMessage(branch: readonly SessionEvent[]): boolean {
  return branch.findLast((event) => event.type === 'user_message' || isMainRequest(event))?.type === 'user_message';
}

function tellsOfOldFailure(event: SessionEvent): boolean {
  return event.type === 'note' && event.source === 'checks' && event.text.startsWith(OLD);
}

function noteOf(run: CheckRun, isAllOld: boolean): string {
  const lead = isAllOld
    ? `${OLD} Fix them if that is part of the task. Otherwise leave them, and say so.`
    : 'These checks fail. Fix what is new, without weakening a test or a check, or say why you cannot.';
  const reports = run.results
    .filter(isFailure)
    .map((result) => `${resultLine(result)}\n${failureExcerpt(result.output, OUTPUT_FOR_MODEL)}`);
  return [lead, ...reports, differencesLine(run)].filter(Boolean).join('\n\n');
}
