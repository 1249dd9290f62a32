import { Problem } from '../../../base/problem';
import type { CommandOf, CommandResults } from '../../protocol/commands';
import type { Settings } from '../../protocol/settings';
import type { Progress } from '../../protocol/updates';
import type { SessionParts } from '../../session/parts';
import { loadUserConfig } from '../../store/config/load';
import { sync } from '../../workspace/sync';
import { proposalOf, stateOf, type Workspace } from '../../workspace/workspace';
import type { CleanSandbox } from './check-sandbox';
import { planChecks, runChecks, type Subject } from './run';
import { hasGoneStale } from './verdict';

/** What a check that is not part of a turn needs to know of the session. */
export interface CheckContext {
  settings: Settings;
  signal: AbortSignal;
  isInTurn(): boolean;
}

/** Runs the checks on the user's current files plus the chosen hunks. It holds the lease only to choose them. */
export async function checkSelection(
  parts: SessionParts,
  command: CommandOf<'check'>,
  context: CheckContext,
): Promise<CommandResults['check']> {
  const { workspace, writer, secrets } = parts;
  const { checks } = context.settings;
  const plan = await writer.hold(async () => {
    await secrets.learn();
    const subject = await parts.commands.run(() => selectedTree(workspace, command));
    const found = await planChecks(parts, subject, command.checks ?? (checks?.length ? checks : undefined));
    if (found) await prepareEnvironment(parts, context, { trustProject: command.trustProject, asksAgain: true });
    return found;
  });
  if (!plan)
    throw new Problem(
      'config',
      'No checks: Belay found no command and no rule that covers these changes.',
      'List commands under `checks` in .belay/config.json, or in a terminal give --check.',
    );
  const run = await runChecks(parts, plan, context.signal);
  return { ...run, isStale: await hasGoneStale(workspace, run) };
}

/** Lends out the checks' sandbox with the user's files as they are now. */
export async function withUsersFiles<Result>(
  parts: SessionParts,
  context: CheckContext,
  trustProject: boolean,
  use: (clean: CleanSandbox) => Promise<Result>,
): Promise<Result> {
  const { workspace, writer, secrets, commands } = parts;
  await writer.hold(async () => {
    await secrets.learn();
    await commands.run(() => syncOnBranch(workspace, 'checked'));
    await prepareEnvironment(parts, context, { trustProject });
  });
  const { withCheckSandbox } = await import('./check-sandbox');
  return withCheckSandbox(parts, stateOf(workspace).base, context.signal, use);
}

/** A running turn has settled the environment already, and settling it again could restart the agent's sandbox. */
export async function prepareEnvironment(
  parts: SessionParts,
  context: CheckContext,
  { trustProject, asksAgain = false }: { trustProject?: boolean; asksAgain?: boolean },
): Promise<void> {
  const { environment, workspace } = parts;
  const { settings, signal } = context;
  if (context.isInTurn() && environment.plan) return;
  const last = workspace.log.all.findLast((event) => event.type === 'checked');
  // Checking again is the step that the verdict offered for a setup or a host that the user had denied.
  if (asksAgain && last?.obstacle?.cause.endsWith('_refused')) parts.consents.forgetRefusals();
  const onProgress = (progress: Progress | null): void => parts.show({ type: 'progress', progress });
  const config = await loadUserConfig(workspace.home);
  await environment.prepare({ settings, config, trustProject }, { signal, onProgress }).finally(() => onProgress(null));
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
    winner: base,
    loser: selected.tree,
  });
  if (conflicts[0])
    throw new Problem(
      'conflict',
      `You changed the same lines of ${conflicts[0].path}. Nothing was checked.`,
      'Take, drop or redo the conflicted hunk first.',
    );
  return subjectOf({ tree, hunks: selected.hunks }, { base, proposed });
}

export function subjectOf({ tree, hunks }: { tree: string; hunks?: number }, from: Subject['from']): Subject {
  return tree === from.proposed ? { scope: 'proposal', tree, from } : { scope: 'selection', hunks, tree, from };
}
