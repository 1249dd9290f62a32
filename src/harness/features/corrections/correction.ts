import { Problem } from '../../../base/problem';
import type { CommandOf } from '../../protocol/commands';
import type { SessionEvent } from '../../protocol/events';
import { openCorrections, type CorrectionEvent } from '../../protocol/rules';
import { stateOf, type Workspace } from '../../workspace/state/workspace';
import type { CorrectedFile, CorrectionJobs } from './corrected-files';

/** What the user turned down and why, with secrets redacted. */
export interface Correction {
  id: number;
  reason: string | undefined;
  files: CorrectedFile[];
}

export async function readCorrection(workspace: Workspace, command: CommandOf<'remember'>): Promise<Correction> {
  const { log, worker, redactor } = workspace;
  const event = chosenEvent(workspace, command.correction);
  const earlier = log.branch.filter(({ id }) => id < event.id);
  // Each save of a file is an event, and all of them since the agent's last change are one correction.
  const isSameEdit = (other: SessionEvent): boolean =>
    event.type === 'proposal_edited' && other.type === 'proposal_edited' && other.path === event.path;
  const bad = earlier.filter((each) => 'proposed' in each).findLast((each) => !isSameEdit(each));
  const base = earlier.filter((each) => 'base' in each).findLast(({ id }) => id <= (bad?.id ?? 0));
  const current = stateOf(workspace).proposed;
  const trees = bad && base && { base: base.base, bad: bad.proposed, corrected: event.proposed, current };
  const files = trees ? await worker.of<CorrectionJobs>().run('correctedFiles', trees) : [];
  if (files.length === 0)
    throw new Problem('usage', 'That correction left the files as they were.', 'Choose another one to remember.');

  const redact = (text: string): string => redactor?.redact(text) ?? text;
  const reasons = [event.type === 'rejected' ? event.reason : undefined, command.reason?.trim()].filter(Boolean);
  return {
    id: event.id,
    reason: redact(reasons.join('\n')) || undefined,
    files: files.map(({ path, change, bad: badLines, good, badFile, goodFile }) => ({
      path,
      change: redact(change),
      bad: badLines.map(redact),
      good: good.map(redact),
      badFile: badFile && redact(badFile),
      goodFile: goodFile && redact(goodFile),
    })),
  };
}

function chosenEvent({ log }: Workspace, id: number | undefined): CorrectionEvent {
  const event = id === undefined ? openCorrections(log.branch)[0] : log.branch.find((each) => each.id === id);
  if (event?.type === 'rejected' || event?.type === 'proposal_edited') return event;
  throw new Problem(
    'usage',
    id === undefined
      ? 'This session has no correction left to remember.'
      : `Event ${id} is not a rejection or an edit of this session.`,
    'Reject a change with a reason, or edit a proposed file, first.',
  );
}
