import { existsSync } from 'node:fs';
import { messageOf, Problem } from '../../../base/problem';
import type { Feature, SessionServices } from '../../agent/feature';
import { attemptOf, chosenAt, isClearWinner } from '../../protocol/attempts';
import type { CommandOf, CommandResults } from '../../protocol/commands';
import type { SessionEvent } from '../../protocol/events';
import { isReadOnly } from '../../protocol/modes';
import { formatList } from '../../protocol/wording';
import { removeSession } from '../../session/clean-up';
import { liveStatus, loadSession, summaryOf } from '../../session/stored-session';
import { storePaths } from '../../store/home';
import { summarizePaths } from '../../workspace/state/folds';
import { proposalOf, stateOf, withOwnLog } from '../../workspace/state/workspace';

const PORTABLE_TESTS =
  'Other agents try this task too, and any tests that you write will also run on their code. So test through names that the project has or the task gives, and not through helpers that you add.';

/** What a user does with attempts once they have run: takes changes from one into another, and goes on with one. */
export const attemptsFeature: Feature = {
  open(session) {
    const { workspace, control } = session;
    return {
      commands: {
        take_changes: (command) => control.betweenTurns(() => workspace.queue.run(() => takeChanges(session, command))),
        keep_attempt: () => control.withLock(() => keep(session)),
      },
      async turn({ kind, settings }) {
        const { log } = workspace;
        if (kind === 'work' && attemptOf(log.all) && !log.all.some(({ type }) => type === 'request'))
          log.append({ type: 'note', source: 'attempts', text: PORTABLE_TESTS });
        // A question, or a turn that only finishes the attempt, is no choice of it.
        if (kind === 'work' && !isReadOnly(settings) && goesOnFromAttempt(log.all)) await keepUnasked(session);
        return {};
      },
      async accepted() {
        const { base, proposed } = stateOf(workspace);
        if (base === proposed && attemptOf(workspace.log.all)) await control.withLock(() => keepUnasked(session));
      },
    };
  },
};

/** Whether the running turn began with a message to this attempt alone. */
function goesOnFromAttempt(all: readonly SessionEvent[]): boolean {
  const started = all.findLast(({ type }) => type === 'turn_started');
  return attemptOf(all) !== undefined && (chosenAt(all) ?? 0) >= (started?.at ?? Infinity);
}

/**
 * Nobody is asked here, so the others go only for the sake of a clear winner, and only if the user
 * has chosen none of them and none is at work.
 */
async function keepUnasked(session: SessionServices): Promise<void> {
  const { id, workspace } = session;
  const own = attemptOf(workspace.log.all);
  if (!own) return;
  const others = own.sessions.filter((each) => each !== id).map((each) => summaryOf(workspace.home, each));
  const isInUse = others.some(({ attempt, status }) => attempt?.chosenAt !== undefined || status === 'running');
  const text =
    'The other attempts stay, until you keep one in their comparison (in a terminal: belay attempts SESSION --keep).';
  if (workspace.log.all.some((event) => event.type === 'notice' && event.text === text)) return;
  if (isClearWinner(own) && !isInUse) await keep(session);
  else workspace.log.append({ type: 'notice', level: 'info', text });
}

/** Makes this attempt an ordinary session, and deletes the others. The caller holds the session's lock. */
async function keep({ id, host, workspace: { home, log } }: SessionServices): Promise<CommandResults['keep_attempt']> {
  const others = attemptOf(log.all)?.sessions.filter((each) => each !== id && existsSync(storePaths.log(home, each)));
  if (!others) return { removed: [] };
  if (others.some((each) => liveStatus(home, each, 'running') === 'running'))
    throw new Problem('session_busy', 'Another attempt is still at work.', 'Wait for it, or stop it.');
  // One whose changes are in the user's files stays, since deleting it would take away their undo.
  const unused = others.filter((each) => {
    const { undoable, deliveries } = stateOf(loadSession(home, each));
    return undoable.size + deliveries.size === 0;
  });
  log.append({ type: 'attempt_kept', removed: unused });
  const warnings = await Promise.all(
    unused.map((each) =>
      removeSession(host, each).catch((error: unknown) => `Session ${each} is left. ${messageOf(error)}`),
    ),
  );
  for (const text of new Set(warnings.flat())) log.append({ type: 'notice', level: 'warning', text });
  return { removed: unused };
}

/**
 * Brings files or hunks of another attempt into the proposal. A file that is named by its path replaces this attempt's
 * version. A hunk replaces only the changes that it overlaps.
 */
async function takeChanges(
  { id, workspace }: SessionServices,
  { from, paths, hunks }: CommandOf<'take_changes'>,
): Promise<CommandResults['take_changes']> {
  const { home, log, worker } = workspace;
  const { sessions = [] } = attemptOf(log.all) ?? {};
  const source = sessions[from - 1];
  if (!source || source === id || !existsSync(storePaths.log(home, source)))
    throw new Problem(
      'usage',
      `This session has no other attempt with the number ${from}.`,
      'Compare the attempts first.',
    );
  const theirs = proposalOf(withOwnLog(workspace, loadSession(home, source).log));
  const { base, proposed } = stateOf(workspace);
  const { tree: chosen } = await worker.run('planSelection', theirs, { paths, hunks });
  const rebased = await worker.run('mergeTrees', { base: theirs.base, ours: base, theirs: chosen });
  if (rebased.conflicts.length > 0)
    throw new Problem(
      'conflict',
      `Nothing was taken, because the same lines of ${formatList([...new Set(rebased.conflicts.map(({ path }) => path))])} have changed in your folder.`,
      'If you accepted them from this attempt, undo that first.',
    );
  const whole = paths && (await worker.run('planSelection', theirs, { paths })).tree;
  const replaced = new Set((await worker.run('diffTrees', theirs.base, whole ?? theirs.base)).map(({ path }) => path));
  const own = await worker.run('diffTrees', base, proposed);
  const reverted = own.filter(({ path }) => replaced.has(path));
  const rest = await worker.run(
    'updateTree',
    proposed,
    reverted.map(({ path, before }) => [path, before]),
  );
  const { tree } = await worker.run('mergeTrees', { base, ours: rebased.tree, theirs: rest });
  const changed = (await worker.run('diffTrees', proposed, tree)).map(({ path }) => path);
  if (changed.length === 0) return { paths: [] };
  const { id: decisionId } = log.append({
    type: 'changes_taken',
    from,
    proposed: tree,
    changed: summarizePaths(changed),
  });
  const text = `The user put another agent's changes in these files, in place of yours where they overlap. Keep them, and read the files again before you edit them: ${formatList(changed, undefined, 20)}`;
  log.append({ type: 'note', source: 'edit', text });
  return { paths: changed, decisionId };
}
