import { posix } from 'node:path';
import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { CommandOf } from '../../harness/protocol/commands';
import type { Conflict } from '../../harness/protocol/review';
import type { OpenSession } from '../sessions/open-session';
import { activeUri, closeFinished } from './diff';
import { useOwnEncoding } from './encodings';
import { placesOf } from './places';
import { CONFLICT_SCHEME, versionAddressOf, versionUri } from './versions';
import type { Walk } from './walk';

export type Choice = CommandOf<'resolve_conflict'>['choice'];

/** Shows the agent's displaced change against the file as it was before either side changed it. */
export async function showConflict(open: OpenSession, id: string): Promise<void> {
  const { path, before, after } = await conflictOf(open, id);
  const common = { sessionId: open.session.id, path, ids: [id] };
  const base = versionUri(CONFLICT_SCHEME, { ...common, side: 'base', version: before });
  const displaced = versionUri(CONFLICT_SCHEME, { ...common, side: 'proposed', version: after });
  await useOwnEncoding(open, path, [
    [base, before],
    [displaced, after],
  ]);
  await vscode.commands.executeCommand('vscode.diff', base, displaced, `${posix.basename(path)} (Displaced Change)`);
}

/** After `take`, goes to the hunk that now waits. */
export async function resolveConflict(open: OpenSession, walk: Walk, id: string, choice: Choice): Promise<void> {
  const { path } = await conflictOf(open, id);
  const known = new Set(placesOf((await open.review()).files).map(({ hunk }) => hunk.id));
  await open.session.execute({ type: 'resolve_conflict', id, choice });
  const places = placesOf((await open.review()).files.filter((file) => file.path === path));
  const taken = places.find(({ hunk }) => !known.has(hunk.id)) ?? places[0];
  if (choice === 'take' && taken) await walk.show(open, taken);
  await closeFinished(open);
}

/** The conflict in the active tab, or the one that the user picks. */
export async function chooseConflict(open: OpenSession, uri = activeUri()): Promise<string | undefined> {
  if (uri?.scheme === CONFLICT_SCHEME) return versionAddressOf(uri)?.ids[0];
  const items = (await open.review()).conflicts.map(({ id, path, line }) => ({ id, label: `${path}:${line}` }));
  return (await vscode.window.showQuickPick(items, { title: 'Conflicts' }))?.id;
}

async function conflictOf(open: OpenSession, id: string): Promise<Conflict> {
  const conflict = (await open.review()).conflicts.find((each) => each.id === id);
  if (conflict) return conflict;
  throw new Problem('stale_hunk', 'That conflict has been settled.', 'The Changes view lists what is left.');
}
