import * as vscode from 'vscode';
import { workingFolder } from '../../base/files/project';
import { CHOICE_LABELS, deniedItems, grantLabel } from '../../harness/protocol/questions';
import type { CurrentSession } from '../sessions/current-session';
import { ask, pickerText } from '../ui';
import { chooseRoot } from '../workspace';

/**
 * Lists what the user has allowed, checked, and what they have denied in the shown session, unchecked. Clearing a box
 * revokes, and checking one allows.
 */
export async function managePermissions(current: CurrentSession): Promise<void> {
  await current.restore();
  const session = current.open?.session;
  const root = session ? workingFolder(session) : await chooseRoot();
  if (root === undefined) return;
  const harness = await current.sessions.load();
  const grants = await harness.grants(root);
  const allowed = grants.map((stored) => ({
    label: pickerText(grantLabel(stored.grant)),
    description: stored.scope === 'project' ? 'allowed for this project' : 'allowed for all projects',
    picked: true,
    stored,
  }));
  const denied = deniedItems(session?.events ?? [], grants).map((item) => ({
    label: pickerText(grantLabel(item.grant)),
    description: 'denied in this session',
    item,
  }));
  if (allowed.length + denied.length === 0)
    return void vscode.window.showInformationMessage('You have not allowed or denied anything in this project.');

  const checked = await vscode.window.showQuickPick<vscode.QuickPickItem>([...denied, ...allowed], {
    title: 'Manage Permissions',
    placeHolder: 'Check to allow, uncheck to revoke',
    canPickMany: true,
  });
  if (!checked) return;
  for (const row of allowed) if (!checked.includes(row)) await harness.revoke(root, row.stored);

  const items = denied.filter((row) => checked.includes(row)).map(({ item }) => item);
  if (!session || items.length === 0) return;
  // A row is too short for all that a yes allows, so the user sees the whole text of the first question again.
  const detail = [...items.map(({ text }) => text), 'This applies from your next message.'].join('\n\n');
  if (await ask('Allow what you denied?', detail, CHOICE_LABELS.project))
    await session.execute({ type: 'allow_denied', grants: items.map(({ grant }) => grant) });
}
