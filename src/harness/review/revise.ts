import { Problem } from '../../problem';
import type { CommandOf, Decision } from '../protocol/commands';
import { conflictNote, proposalEditNote, rejectionNote, resolutionNote } from './notes';
import { summarize } from './state';
import { proposalOf, stateOf, type Workspace } from './workspace';

/* The decisions that change only the proposal. They are logged at once; the sandbox catches up before its next call. */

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
  if (count > 0) {
    const layouts = Object.keys(plan.layouts).length > 0 ? plan.layouts : undefined;
    workspace.log.append({
      type: 'rejected',
      proposed: plan.proposed,
      hunks: count,
      changed: summarize(changed),
      reason: given,
      layouts,
    });
    workspace.log.append(rejectionNote(plan, given));
  }
  for (const { id } of plan.conflicts) await resolveConflict(workspace, { id, choice: 'drop' });
  const touched = new Set([...changed, ...plan.conflicts.map(({ path }) => path)]);
  return { hunks: count + plan.conflicts.length, paths: [...touched], held: [], warnings: plan.warnings };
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
): Promise<undefined> {
  const { conflicts, proposed: before } = stateOf(workspace);
  const conflict = conflicts.get(id);
  if (!conflict) throw new Problem('stale_hunk', `No conflicted hunk has the id ${id}.`, 'Look at the changes again.');
  const taken = choice === 'take' ? await workspace.worker.run('planTake', proposalOf(workspace), conflict) : undefined;
  const displaced = taken?.conflicts.length ? taken.conflicts : undefined;
  workspace.log.append({
    type: 'conflict_resolved',
    conflictId: id,
    path: conflict.path,
    choice,
    proposed: taken?.proposed ?? before,
    conflicts: displaced,
  });
  workspace.log.append(resolutionNote(conflict, choice));
  if (displaced) workspace.log.append(conflictNote(displaced));
}
