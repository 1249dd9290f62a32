import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Problem } from '../../../base/problem';
import type { Feature } from '../../agent/feature';
import type { CommandOf } from '../../protocol/commands';
import type { EventOf, SessionEvent } from '../../protocol/events';
import { openCorrections, RULES_FOLDER, withoutUndone, type CorrectionEvent } from '../../protocol/rules';
import { stateOf, type Workspace } from '../../workspace/state/workspace';
import { openStores, storeVersion } from '../../workspace/trees/trees';
import type { CheckServices } from '../checks/check-sandbox';
import type { Correction, CorrectionJobs } from './corrected-files';
import { draftRule, type RuleFile } from './draft';
import { tryCommand, type RuleRunner } from './examples';

const MAX_NAME_CHARACTERS = 50;

/** Drafts a rule from a change that the user rejected or corrected. */
export const correctionsFeature: Feature = {
  open: (session) => ({
    commands: {
      remember: (command) => session.control.betweenTurns((signal) => remember(session, command, signal)),
    },
  }),
};

/** Drafts a rule from a correction, tests it, and adds its file to the proposal. The caller holds the session's lock. */
async function remember(
  session: CheckServices,
  command: CommandOf<'remember'>,
  signal: AbortSignal,
): Promise<EventOf<'rule_drafted'>> {
  const { workspace, environment, control } = session;
  const { worker } = workspace;
  const { settings = control.settings } = command;
  const release = control.keepAwake();
  try {
    await environment.secrets.learn();
    const correction = await readCorrection(workspace, command);
    control.show({ type: 'progress', progress: { label: 'Drafting a rule' } });
    const turn = await control.modelContext(settings, signal);
    const options = { settings, signal, trustProject: command.trustProject };
    const runner: RuleRunner = { worker, tryCommand: (line, files) => tryCommand(session, options, line, files) };
    const rule = await draftRule(turn, runner, correction);
    signal.throwIfAborted();
    return await workspace.queue.run(() => proposeRule(workspace, correction.id, rule));
  } finally {
    control.show({ type: 'progress', progress: null });
    release();
  }
}

export async function readCorrection(workspace: Workspace, command: CommandOf<'remember'>): Promise<Correction> {
  const { log, worker, redactor } = workspace;
  const event = chosenEvent(workspace, command.correction);
  const earlier = log.branch.filter(({ id }) => id < event.id);
  // Each time the user saves a proposed file is one event. Consecutive saves of one file count as one correction.
  const isSameEdit = (other: SessionEvent): boolean =>
    event.type === 'proposal_edited' && other.type === 'proposal_edited' && other.path === event.path;
  const bad = earlier.filter((each) => 'proposed' in each).findLast((each) => !isSameEdit(each));
  const base = earlier.filter((each) => 'base' in each).findLast(({ id }) => id <= (bad?.id ?? 0));
  const current = stateOf(workspace).proposed;
  const trees = bad && base && { base: base.base, bad: bad.proposed, corrected: event.proposed, current };
  const files = trees ? await worker.of<CorrectionJobs>().run('correctedFiles', trees) : [];
  if (files.length === 0)
    throw new Problem('usage', 'That correction left the files as they were.', 'Choose another correction.');

  const redact = (text: string): string => redactor?.redact(text) ?? text;
  const reasons = [
    event.type === 'rejected' ? event.reason : undefined,
    ...objectionsTo(log.branch, event.id),
    command.reason?.trim(),
  ].filter(Boolean);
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

/** The user's reasons for rejecting earlier drafts from this correction, so that the next draft is not the same. */
function objectionsTo(branch: readonly SessionEvent[], correction: number): string[] {
  const events = withoutUndone(branch);
  return events.flatMap((draft) => {
    if (draft.type !== 'rule_drafted' || draft.correction !== correction) return [];
    const reason = events
      .filter((event) => event.type === 'rejected')
      .find(({ id, changed }) => id > draft.id && changed.paths.includes(draft.path))?.reason;
    return reason ? `An earlier draft ("${draft.message}") was rejected: ${reason}` : [];
  });
}

function chosenEvent({ log }: Workspace, id: number | undefined): CorrectionEvent {
  const event = id === undefined ? openCorrections(log.branch)[0] : log.branch.find((each) => each.id === id);
  if (event?.type === 'rejected' || event?.type === 'proposal_edited') return event;
  throw new Problem(
    'usage',
    id === undefined
      ? 'This session has no correction to make a rule from.'
      : `Event ${id} is not a rejection or an edit of this session.`,
    'Reject a change with a reason, or edit a proposed file, first.',
  );
}

async function proposeRule(
  workspace: Workspace,
  correction: number,
  { name, text, ...rule }: RuleFile,
): Promise<EventOf<'rule_drafted'>> {
  const stores = openStores(workspace.home);
  const before = stateOf(workspace).proposed;
  const words = (name || rule.message).toLowerCase().match(/[a-z0-9]+/g) ?? ['rule'];
  const stem = `${RULES_FOLDER}/${words.join('-').slice(0, MAX_NAME_CHARACTERS).replace(/-$/, '')}`;
  let path = `${stem}.md`;
  for (let count = 2; stores.trees.get(before, path) || existsSync(join(workspace.root, path)); count++)
    path = `${stem}-${count}.md`;
  const obstacle = stores.trees.obstacle(before, path);
  if (obstacle)
    throw new Problem('conflict', `${obstacle} is in the way of ${path}.`, `Make ${RULES_FOLDER} a plain folder.`);
  const version = storeVersion(stores, 'file', Buffer.from(text));
  const proposed = await workspace.worker.run('updateTree', before, [[path, version]]);
  return workspace.log.append({ type: 'rule_drafted', proposed, correction, path, ...rule });
}
