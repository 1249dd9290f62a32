import * as vscode from 'vscode';
import { DEFAULT_ROLE } from '../../harness/protocol/sessions';
import { chooseRoot } from '../folders';
import { reportWarning } from '../report';
import type { CurrentSession } from '../sessions/current-session';
import type { OpenSessions } from '../sessions/open-sessions';

/** Chooses the role in which the next message is answered. The session keeps it from then on. */
export async function chooseRole(current: CurrentSession, sessions: OpenSessions): Promise<void> {
  const root = current.open?.session.root ?? (await chooseRoot());
  if (root === undefined) return;
  const { roles, problems } = await (await sessions.load()).roles(root);
  for (const { message, nextStep } of problems) reportWarning(`${message} ${nextStep}`);
  const items = [
    { label: DEFAULT_ROLE, detail: 'The usual agent, with all its tools' },
    ...roles.map(({ name, origin, description }) => ({ label: name, description: origin, detail: description })),
  ];
  const placeHolder = `The role is ${current.role ?? DEFAULT_ROLE}`;
  const picked = await vscode.window.showQuickPick(items, { title: 'Choose Role', placeHolder });
  if (picked) current.chooseRole(picked.label);
}
