import { commandAt, configFolders } from '../../../base/files/project';
import { Problem } from '../../../base/problem';
import type { Feature, TurnHooks } from '../../agent/feature';
import type { TurnContext } from '../../agent/turn-context';
import { checkCommands, checkKeys } from '../../environment/plan/check-commands';
import { environmentKeys } from '../../environment/plan/config-keys';
import { differencesLine, isFailure, resultLine, verdictOf, type CheckRun } from '../../protocol/checks';
import { failureExcerpt } from '../../protocol/check-output';
import type { CommandOf, CommandResults } from '../../protocol/commands';
import type { EventOf, SessionEvent } from '../../protocol/events';
import { isReadOnly } from '../../protocol/modes';
import { hasUnheardMessage } from '../../session/turn';
import { sync, syncOnBranch } from '../../workspace/commands/sync';
import type { Proposal } from '../../workspace/review/pending';
import { proposalOf, stateOf, type Workspace } from '../../workspace/state/workspace';
import { hookKeys } from '../hooks/feature';
import { readRules } from '../rules/rules';
import { autoAccept } from './auto-accept';
import { prepareEnvironment, type CheckServices } from './check-sandbox';
import { planChecks, subjectOf, type CheckPlan, type Subject } from './plan';
import { knownRun, runChecks } from './run';
import type { CheckJobs } from './touched';
import { hasGoneStale, MAX_ATTEMPTS, problemOfRun, staleProblem } from './verdict';

/** How often in a turn failures are sent back to the model. */
const MAX_FIX_REQUESTS = 3;
const MAX_OUTPUT_FOR_MODEL = 3000;
const OLD_FAILURES = 'These checks fail, as they did before your changes.';

/** Runs the project's checks when the model has finished or the user asks, and decides automatic accepts. */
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
      turn: () => checksAtEndOfTurn(session),
    };
  },
};

/** A turn is done only if the checks pass on the proposal as it stands. Failures go back to the model. */
function checksAtEndOfTurn(session: CheckServices): TurnHooks {
  let fixRequests = 0;
  let lastSentRun: EventOf<'checked'> | undefined;
  let notChecked: Problem | undefined;
  return {
    async beforeStop(turn) {
      notChecked = undefined;
      const run = isReadOnly(turn.settings) ? undefined : await currentRun(session, turn);
      if (run === 'interrupted') return true;
      if (run === 'stale') notChecked = staleProblem();
      if (!run || run === 'stale') return false;
      if (verdictOf(run) !== 'failed') {
        notChecked = problemOfRun(run);
        return false;
      }
      const isAllOld = run.results.filter(isFailure).every(({ age }) => age === 'old');
      const wasTold = isAllOld ? turn.log.branch.some(tellsOfOldFailure) : run.id === lastSentRun?.id;
      if (wasTold || fixRequests++ === MAX_FIX_REQUESTS) throw problemOfRun(run) as Problem;
      lastSentRun = run;
      turn.log.append({ type: 'note', source: 'checks', text: failureNote(run, isAllOld) });
      return true;
    },
    // Thrown only now, so that the other features still give their results when a check could not run.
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
    return planChecks(workspace, { scope: 'proposal', tree: proposed, from: { base, proposed } }, given);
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
      const known = plan && (await knownRun(session, plan));
      if (!plan || known) return known;
      if (attempt === MAX_ATTEMPTS) return 'stale';
      await runChecks(session, plan, signal);
      // A background job of the agent's may have written meanwhile.
      await copy.checkpoint([]);
    }
  } catch (error) {
    // A new message ends the checks, since it may well change the work.
    if (interruption.signal.aborted && !turn.signal.aborted) return 'interrupted';
    throw error;
  } finally {
    stopListening();
  }
}

function tellsOfOldFailure(event: SessionEvent): boolean {
  return event.type === 'note' && event.source === 'checks' && event.text.startsWith(OLD_FAILURES);
}

function failureNote(run: CheckRun, isAllOld: boolean): string {
  const lead = isAllOld
    ? `${OLD_FAILURES} Fix them if that is part of the task. Otherwise leave them, and say so.`
    : 'These checks fail. Fix what is new, without weakening a test or a check, or say why you cannot.';
  const reports = run.results
    .filter(isFailure)
    .map((result) => `${resultLine(result)}\n${failureExcerpt(result.output, MAX_OUTPUT_FOR_MODEL)}`);
  return [lead, ...reports, differencesLine(run)].filter(Boolean).join('\n\n');
}

/** Runs the checks on the user's current files plus the chosen hunks. It holds the session's lock only to choose them. */
async function checkSelection(session: CheckServices, command: CommandOf<'check'>): Promise<CommandResults['check']> {
  const { workspace, control } = session;
  const { secrets } = session.environment;
  const { settings, checkSignal: signal } = control;
  const { checks } = settings;
  const plan = await control.withLock(async () => {
    await secrets.learn();
    const subject = await workspace.queue.run(() => selectedSubject(workspace, command));
    const found = await planChecks(workspace, subject, command.checks ?? (checks?.length ? checks : undefined));
    if (found)
      await prepareEnvironment(session, { settings, signal, trustProject: command.trustProject, asksAgain: true });
    return found;
  });
  if (!plan)
    throw new Problem(
      'config',
      'No checks: Belay found no command and no rule that covers these changes.',
      'List commands under `checks` in .belay/config.json (in a terminal: --check CMD).',
    );
  const run = await runChecks(session, plan, signal);
  return { ...run, isStale: await hasGoneStale(workspace, run) };
}

/**
 * The user's current files plus the chosen hunks. The hunks are looked up before the sync, which would change their
 * ids.
 */
async function selectedSubject(workspace: Workspace, { hunks, paths }: CommandOf<'check'>): Promise<Subject> {
  const proposal = proposalOf(workspace);
  const selected = await workspace.worker.run('planSelection', proposal, { hunks, paths });
  await syncOnBranch(workspace, 'checked');
  const { base, proposed } = stateOf(workspace);
  const { tree, conflicts } = await workspace.worker.run('mergeTrees', {
    base: proposal.base,
    ours: base,
    theirs: selected.tree,
  });
  if (conflicts[0])
    throw new Problem(
      'conflict',
      `The same lines of ${conflicts[0].path} changed in your folder. Nothing was checked.`,
      'Resolve the conflict first.',
    );
  return subjectOf({ tree, hunks: selected.hunks }, { base, proposed });
}

/** Flags the changes to what the session's checks, the user's rules and their hooks run. */
export async function flagChecks(
  { home, root, folder, config, log, worker }: Workspace,
  proposal: Proposal,
): Promise<Map<string, string>> {
  const given = log.all.findLast((event) => event.type === 'settings')?.settings.checks;
  const placed = (place: string, commands: (string | false | undefined)[]): string[] =>
    commands.flatMap((command) => (command ? commandAt(folder, place, command) : []));
  // Review must work with a config that cannot be read. No checks can run then, so nothing is accepted automatically.
  const [checks, projects, user, { rules }] = await Promise.all([
    // Turning the checks off for a session, or giving others, does not make it safe to change the project's.
    Promise.all(
      configFolders(folder).map(async (place) => {
        const found = await checkCommands({ config, root, folder: place }, undefined).catch(() => undefined);
        return placed(place, found?.commands ?? []);
      }),
    ),
    config.folders({ root, folder }, { ...hookKeys, ...environmentKeys }).catch(() => []),
    config.user(hookKeys).catch(() => undefined),
    readRules(home, root, folder),
  ]);
  const commands = [
    ...(given ?? []),
    ...checks.flat(),
    ...rules.flatMap((rule) => placed(rule.folder, [rule.data.command])),
    ...[...projects, { ...user, folder }].flatMap(({ folder: place, hooks = [] }) =>
      placed(
        place,
        hooks.map(({ command }) => command),
      ),
    ),
  ];
  if (commands.length > 0) commands.push(...projects.flatMap(({ folder: place, setup }) => placed(place, [setup])));
  const flags = await worker.of<CheckJobs>().run('checkFlags', proposal.base, proposal.proposed, commands, folder);
  return new Map(flags);
}
