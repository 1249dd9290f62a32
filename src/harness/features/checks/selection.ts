import { Problem } from '../../../base/problem';
import type { CommandOf, CommandResults } from '../../protocol/commands';
import type { Progress } from '../../protocol/events';
import type { Settings } from '../../protocol/settings';
import { sync } from '../../workspace/commands/sync';
import { proposalOf, stateOf, type Workspace } from '../../workspace/state/workspace';
import type { CleanSandbox } from './check-sandbox';
import { planChecks, runChecks, type CheckServices, type Subject } from './run';
import { hasGoneStale } from './verdict';

/** Runs the checks on the user's current files plus the chosen hunks. It holds the lease only to choose them. */
export async function checkSelection(
  session: CheckServices,
  command: CommandOf<'check'>,
): Promise<CommandResults['check']> {
  const { workspace, control } = session;
  const { secrets } = session.environment;
  const { settings, checkSignal: signal } = control;
  const { checks } = settings;
  const plan = await control.withLock(async () => {
    await secrets.learn();
    const subject = await workspace.queue.run(() => selectedTree(workspace, command));
    const found = await planChecks(session, subject, command.checks ?? (checks?.length ? checks : undefined));
    if (found)
      await prepareEnvironment(session, { settings, signal, trustProject: command.trustProject, asksAgain: true });
    return found;
  });
  if (!plan)
    throw new Problem(
      'config',
      'No checks: Belay found no command and no rule that covers these changes.',
      'List commands under `checks` in .belay/config.json, or in a terminal give --check.',
    );
  const run = await runChecks(session, plan, signal);
  return { ...run, isStale: await hasGoneStale(workspace, run) };
}

/** Lends out the checks' sandbox with the user's files as they are now. `stop` ends the loan. */
export async function withUsersFiles<Result>(
  session: CheckServices,
  trustProject: boolean,
  use: (clean: CleanSandbox) => Promise<Result>,
): Promise<Result> {
  const { workspace, control } = session;
  const { secrets } = session.environment;
  const { settings, checkSignal: signal } = control;
  await control.withLock(async () => {
    await secrets.learn();
    await workspace.queue.run(() => syncOnBranch(workspace, 'checked'));
    await prepareEnvironment(session, { settings, signal, trustProject });
  });
  const { withCheckSandbox } = await import('./check-sandbox');
  return withCheckSandbox(session, stateOf(workspace).base, signal, use);
}

/** A running turn has settled the environment already, and settling it again could restart the agent's sandbox. */
export async function prepareEnvironment(
  session: CheckServices,
  {
    settings,
    signal,
    trustProject,
    asksAgain = false,
  }: { settings: Settings; signal: AbortSignal; trustProject?: boolean; asksAgain?: boolean },
): Promise<void> {
  const { environment, workspace } = session;
  if (session.control.isInTurn && environment.plan) return;
  const last = workspace.log.all.findLast((event) => event.type === 'checked');
  // Checking again is the step that the verdict offered for a setup or a host that the user had denied.
  if (asksAgain && last?.obstacle?.cause.endsWith('_refused')) environment.consents.forgetRefusals();
  const onProgress = (progress: Progress | null): void => session.control.show({ type: 'progress', progress });
  await environment.prepare({ settings, trustProject }, { signal, onProgress }).finally(() => onProgress(null));
}

export async function syncOnBranch(workspace: Workspace, undone: string): Promise<void> {
  if ((await sync(workspace, {})).paused)
    throw new Problem(
      'conflict',
      `The folder is on another branch than the session. Nothing was ${undone}.`,
      'Switch back, or move the session to this branch (in a terminal: belay sync --follow-branch).',
    );
}

/** The hunks are found before the sync, which would change their ids. */
async function selectedTree(workspace: Workspace, { hunks, paths }: CommandOf<'check'>): Promise<Subject> {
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
      'Take, drop or redo the conflicted hunk first.',
    );
  return subjectOf({ tree, hunks: selected.hunks }, { base, proposed });
}

export function subjectOf({ tree, hunks }: { tree: string; hunks?: number }, from: Subject['from']): Subject {
  return tree === from.proposed ? { scope: 'proposal', tree, from } : { scope: 'selection', hunks, tree, from };
}
