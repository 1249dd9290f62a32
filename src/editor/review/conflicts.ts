import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { FileChange, OpenConflict } from '../../harness/protocol/review';
import type { WatchedSession } from '../sessions/watched-session';
import { pickerText } from '../ui';
import { documentOf } from '../workspace';
import { CONFLICT_SCHEME, versionAddressOf } from './addresses';
import { accept } from './decisions';
import { activeUri, closeFinished, openConflict } from './diff';
import { findAgain, hunksOf, positionOf } from './hunks';
import type { ReviewNavigator } from './navigator';
import { saveUnformatted } from './unsaved';

/** A conflict, with the user's file as it was when the two sides were drawn. */
export type ShownConflict = Pick<OpenConflict, 'id' | 'own'>;

/** Carries out the user's choice. To use the agent's lines is also to accept them, since the user has seen both sides. */
export async function resolveConflict(
  open: WatchedSession,
  navigator: ReviewNavigator,
  shown: ShownConflict,
  choice: 'take' | 'drop' | 'redo',
): Promise<void> {
  const { id } = shown;
  // The user may have saved other lines since the two sides were drawn.
  if (choice === 'take') await open.session.execute({ type: 'sync' });
  const conflict = await conflictOf(open, id);
  const { path, own } = conflict;
  if (choice === 'take' && own?.hash !== shown.own?.hash) {
    await navigator.show(open, { conflict });
    throw new Problem('stale_hunk', 'Your file has changed, so nothing was done.', 'Look at the two sides again.');
  }
  const wasInFront = await navigator.isShowing(path);
  const filesAt = async (): Promise<FileChange[]> => (await open.review()).files.filter((file) => file.path === path);
  const earlier = await filesAt();
  await open.session.execute({ type: 'resolve_conflict', id, choice });
  const files = await filesAt();
  const taken = choice === 'take' ? hunksOf(files).filter((place) => !findAgain(earlier, place)) : [];
  const [first] = taken;
  // A hunk that has joined the taken lines, or a flag, is something that the conflict did not show.
  if (first && !first.file.flag && hunksOf(earlier).every((place) => findAgain(files, place)))
    await accept(
      open,
      taken.map(({ hunk }) => hunk.id),
    );
  const left = first && findAgain(await filesAt(), first);
  const next = left ?? (wasInFront ? await navigator.placeAfter(open, positionOf({ conflict })) : undefined);
  if (next) await navigator.show(open, next);
  await closeFinished(open);
}

/** Opens the user's own file beside the agent's version. The conflict waits until `finishMerge`. */
export async function startMerge(open: WatchedSession, conflict: OpenConflict, ownFile: vscode.Uri): Promise<void> {
  if (conflict.own && conflict.own.kind !== 'link') return openConflict(open, conflict, ownFile);
  throw new Problem(
    'usage',
    `You have no file ${conflict.path} to merge into.`,
    'Keep it that way, or use the agent’s.',
  );
}

/** Saves the user's merge, and keeps it. The save itself ends the conflict, if it has all of the agent's lines. */
export async function finishMerge(open: WatchedSession, { id }: OpenConflict, ownFile: vscode.Uri): Promise<void> {
  const document = documentOf(ownFile);
  if (document?.isDirty) await saveUnformatted([document]);
  await open.session.execute({ type: 'sync' });
  if ((await open.review()).conflicts.some((conflict) => conflict.id === id))
    await open.session.execute({ type: 'resolve_conflict', id, choice: 'drop' });
}

/** The conflict in a tab, by default the active one, or else the conflict that the user picks. */
export async function chooseConflict(open: WatchedSession, uri = activeUri()): Promise<ShownConflict | undefined> {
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

export async function conflictOf(open: WatchedSession, id: string): Promise<OpenConflict> {
  const conflict = (await open.review()).conflicts.find((each) => each.id === id);
  if (conflict) return conflict;
  throw new Problem('stale_hunk', 'That conflict is already resolved.', 'Look at the changes again.');
}
