import { Problem, toProblem } from '../../../base/problem';
import type { CommandOf, CommandResults, Decision } from '../../protocol/commands';
import type { Conflict } from '../../protocol/review';
import { standingDrafts } from '../../protocol/rules';
import { summarizePaths, undoHistoryFold } from '../state/folds';
import { conflictNote, proposalEditNote, reasonNote, rejectionNote, resolutionNote, undoNote } from '../state/notes';
import { proposalOf, stateOf, type Workspace } from '../state/workspace';
import { undoAccept } from './accept';
import { undoCommit } from './commit';
import { sync } from './sync';

/*
 * The decisions that change only the proposal. They are logged at once, and reach the sandbox before the next tool
 * call.
 */

export async function reject(
  workspace: Workspace,
  { reason, hunks, paths, allowInvalidJson }: CommandOf<'reject'>,
): Promise<Decision> {
  const conflicts = [...stateOf(workspace).conflicts.values()];
  const plan = await workspace.worker.run('planReject', {
    proposal: proposalOf(workspace),
    conflicts,
    selection: { hunks, paths, allowInvalidJson },
  });
  const count = plan.files.reduce((sum, file) => sum + file.hunks.length, 0);
  const changed = plan.files.map(({ path }) => path);
  const given = reason?.trim() || undefined;
  let first: number | undefined;
  if (count > 0) {
    const layouts = Object.keys(plan.layouts).length > 0 ? plan.layouts : undefined;
    const drafts = standingDrafts(workspace.log.branch).pending.map(({ path }) => path);
    first = workspace.log.append({
      type: 'rejected',
      proposed: plan.proposed,
      hunks: count,
      changed: summarizePaths(changed),
      reason: given,
      layouts,
    }).id;
    workspace.log.append(rejectionNote(plan, given, drafts));
  }
  for (const conflict of plan.conflicts) {
    const id = await logResolution(workspace, conflict, 'drop', first);
    first ??= id;
  }
  if (given && count === 0 && plan.conflicts.length > 0) workspace.log.append(reasonNote(plan.conflicts, given));
  const touched = new Set([...changed, ...plan.conflicts.map(({ path }) => path)]);
  return {
    hunks: count + plan.conflicts.length,
    paths: [...touched],
    held: [],
    warnings: plan.warnings,
    ...(first && { rejectionId: first }),
  };
}

export async function editProposal(
  workspace: Workspace,
  { path, from, bytes }: CommandOf<'edit_proposal'>,
): Promise<undefined> {
  const before = stateOf(workspace).proposed;
  const proposed = await workspace.worker.run('planEdit', before, { path, from, bytes });
  if (proposed === before) return;
  workspace.log.append({ type: 'proposal_edited', proposed, path });
  workspace.log.append(proposalEditNote(path));
}

export async function resolveConflict(
  workspace: Workspace,
  { id, choice }: Omit<CommandOf<'resolve_conflict'>, 'type'>,
): Promise<CommandResults['resolve_conflict']> {
  const conflict = stateOf(workspace).conflicts.get(id);
  if (!conflict)
    throw new Problem(
      'stale_hunk',
      'That conflict is already resolved.',
      `Look at the changes again (in a terminal: belay status lists their ids, and ${id} is not among them).`,
    );
  return { decisionId: await logResolution(workspace, conflict, choice) };
}

/** Logs the user's choice about a conflict, and resolves to the id of that event. */
async function logResolution(
  workspace: Workspace,
  conflict: Conflict,
  choice: CommandOf<'resolve_conflict'>['choice'],
  partOf?: number,
): Promise<number> {
  const taken = choice === 'take' ? await workspace.worker.run('planTake', proposalOf(workspace), conflict) : undefined;
  const conflicts = taken?.conflicts.length ? taken.conflicts : undefined;
  const { id } = workspace.log.append({
    type: 'conflict_resolved',
    conflictId: conflict.id,
    path: conflict.path,
    choice,
    proposed: taken?.proposed ?? stateOf(workspace).proposed,
    conflicts,
    partOf,
  });
  workspace.log.append(resolutionNote(conflict, choice));
  if (conflicts) workspace.log.append(conflictNote(conflicts));
  return id;
}

/** Undoes the decision that the command names, of whichever kind. */
export async function undo(
  workspace: Workspace,
  { accept, rejection, decision }: CommandOf<'undo'>,
  env: NodeJS.ProcessEnv = process.env,
): Promise<Decision> {
  if ([accept !== undefined, rejection, decision !== undefined].filter(Boolean).length > 1)
    throw new Problem('usage', 'An undo takes back one decision, and several were named.', 'Name only one.');
  const { undoable, deliveries } = stateOf(workspace);
  const named = rejection ? undefined : (accept ?? decision ?? Math.max(...undoable.keys(), ...deliveries.keys()));
  // The files of a commit cannot be taken back without the commit.
  const delivery = [...deliveries.values()].find(
    ({ event }) => named !== undefined && (event.id === named || event.acceptId === named),
  );
  // Git has chosen what to send before its hook runs, so the undone commits would still arrive.
  if (delivery && workspace.pushing !== undefined)
    throw new Problem(
      'session_busy',
      `Nothing was undone, because ${workspace.pushing} is being pushed.`,
      'Wait for the push or stop it, then undo.',
    );
  if (delivery) return undoCommit(workspace, delivery.event.id, env);
  if (decision === undefined && !rejection) return undoAccept(workspace, accept);
  if (decision !== undefined && stateOf(workspace).undoable.has(decision)) return undoAccept(workspace, decision);

  const revision = [...workspace.log.fold(undoHistoryFold).revisions.values()].findLast(({ id, kind }) =>
    rejection ? kind === 'reject' || kind === 'drop' : id === decision,
  );
  if (!revision) {
    throw new Problem(
      'usage',
      `There is no ${rejection ? 'rejection' : 'such decision'} to undo.`,
      'Only a decision of this session can be undone, and only once.',
    );
  }
  // Without this sync, lines that the user has changed since would come back as a hunk, and not as a conflict.
  await sync(workspace, {}).catch((error: unknown) => {
    if (toProblem(error).code !== 'no_folder') throw error;
  });
  const { id, kind, hunks, settled, caused } = revision;
  const { tree, conflicts } = await workspace.worker.run('planRestore', proposalOf(workspace), revision);
  const moved = await workspace.worker.run('diffTrees', stateOf(workspace).proposed, tree);
  const paths = [...new Set([...moved, ...settled, ...conflicts].map(({ path }) => path))];
  const changed = paths.length > 0 ? summarizePaths(paths) : revision.changed;
  workspace.log.append({
    type: 'proposal_restored',
    undoes: id,
    kind,
    proposed: tree,
    changed,
    conflicts: [...settled, ...conflicts],
    withdrawn: caused,
  });
  workspace.log.append(undoNote(kind, changed));
  if (conflicts.length > 0) workspace.log.append(conflictNote(conflicts));
  const held = [...new Set(conflicts.map(({ path }) => path))].map((path) => ({
    path,
    why: 'conflicted' as const,
    reason: 'the same lines have changed since, so it is now a conflict',
  }));
  return { hunks: hunks + settled.length, paths, held, warnings: [] };
}
