import { posix } from 'node:path';
import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import { spellOutName } from '../../base/text/hidden';
import type { FileChange, OpenConflict } from '../../harness/protocol/review';
import type { WatchedSession } from '../sessions/watched-session';
import { pickerText } from '../ui';
import { CONFLICT_SCHEME, versionAddressOf, versionUri } from './addresses';
import { accept } from './decisions';
import { activeUri, closeFinished, openDiff, useOwnEncoding } from './diff';
import { findAgain, hunksOf } from './hunks';
import type { ReviewNavigator } from './navigator';

/** The protocol's choices, and `merge`: the agent's lines are pending again, in a diff where the user can edit them. */
export type ConflictChoice = 'take' | 'drop' | 'redo' | 'merge';

/** Shows the user's file beside that file with the agent's lines in place of theirs. */
export async function showConflict(open: WatchedSession, id: string): Promise<void> {
  const { path, own, taken, line } = await conflictOf(open, id);
  const common = { sessionId: open.session.id, path, ids: [id] };
  const mine = versionUri(CONFLICT_SCHEME, { ...common, side: 'base', version: own });
  const theirs = versionUri(CONFLICT_SCHEME, { ...common, side: 'proposed', version: taken });
  await useOwnEncoding(open, path, [
    [mine, own],
    [theirs, taken],
  ]);
  const label = `${spellOutName(posix.basename(path))} (Mine ↔ Agent’s)`;
  const selection = new vscode.Range(line - 1, 0, line - 1, 0);
  await vscode.commands.executeCommand('vscode.diff', mine, theirs, label, { selection });
}

/** Carries out the user's choice. To use the agent's lines is also to accept them, since the user has seen both sides. */
export async function resolveConflict(
  open: WatchedSession,
  navigator: ReviewNavigator,
  shown: Pick<OpenConflict, 'id' | 'own'>,
  choice: ConflictChoice,
): Promise<void> {
  const { id } = shown;
  // The user may have saved other lines since the two sides were drawn.
  if (choice === 'take') await open.session.execute({ type: 'sync' });
  const { path, own } = await conflictOf(open, id);
  const filesAt = async (): Promise<FileChange[]> => (await open.review()).files.filter((file) => file.path === path);
  const earlier = await filesAt();
  await open.session.execute({ type: 'resolve_conflict', id, choice: choice === 'merge' ? 'take' : choice });
  const files = await filesAt();
  const taken = hunksOf(files).filter((place) => !findAgain(earlier, place));
  const [first] = taken;
  // A hunk that has joined the taken lines, or a flag, is something that the conflict did not show.
  const isAsShown =
    own?.hash === shown.own?.hash && !first?.file.flag && hunksOf(earlier).every((place) => findAgain(files, place));
  if (first && choice === 'merge') {
    await openDiff(open, path, first.hunk);
    vscode.window.setStatusBarMessage('Belay: your lines are on the left. Edit the right side, then accept.', 10_000);
  } else if (first && choice === 'take') {
    if (isAsShown)
      await accept(
        open,
        taken.map(({ hunk }) => hunk.id),
      );
    const left = findAgain(await filesAt(), first);
    if (left) await navigator.show(open, left);
  }
  await closeFinished(open);
}

/** The conflict in a tab, by default the active one, or else the conflict that the user picks. */
export async function chooseConflict(
  open: WatchedSession,
  uri = activeUri(),
): Promise<Pick<OpenConflict, 'id' | 'own'> | undefined> {
  const address = uri?.scheme === CONFLICT_SCHEME ? versionAddressOf(uri) : undefined;
  const { conflicts } = await open.review();
  if (address) {
    const { id, own, taken } = await conflictOf(open, address.ids[0] ?? '');
    const isCurrent = address.version?.hash === (address.side === 'base' ? own : taken)?.hash;
    return { id, own: isCurrent ? own : null };
  }
  const items = conflicts.map((conflict) => ({
    conflict,
    label: pickerText(`${conflict.path}:${conflict.line}`),
    detail: pickerText(`Mine: ${conflict.mine.slice(0, 60)} · Agent’s: ${conflict.theirs.slice(0, 60)}`.toWellFormed()),
  }));
  return (await vscode.window.showQuickPick(items, { title: 'Conflicts' }))?.conflict;
}

async function conflictOf(open: WatchedSession, id: string): Promise<OpenConflict> {
  const conflict = (await open.review()).conflicts.find((each) => each.id === id);
  if (conflict) return conflict;
  throw new Problem('stale_hunk', 'That conflict is already resolved.', 'Look at the changes again.');
}
