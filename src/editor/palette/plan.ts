import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import { planOf, type Plan } from '../../harness/protocol/modes';
import { registerCommand } from '../report';
import type { CurrentSession } from '../sessions/current-session';
import { shownSession } from '../sessions/history';
import type { OpenSessions } from '../sessions/open-sessions';
import { planTabs, planUri, registerPlanDocuments, saveEditedPlan } from '../sessions/plan-document';

/** The commands to edit and approve a plan. */
export function registerPlan(current: CurrentSession, sessions: OpenSessions): vscode.Disposable {
  async function shownPlan(): Promise<{ session: Session; plan: Plan }> {
    const session = await shownSession(current);
    const plan = planOf(session.events);
    if (!plan || plan.approved)
      throw new Problem('usage', 'No plan waits for approval.', 'Choose Plan in the composer, and describe the task.');
    return { session, plan };
  }

  /** Resolves when the turn ends. Edits that are not saved yet count too. */
  async function approve(): Promise<void> {
    const { session, plan } = await shownPlan();
    await saveEditedPlan(session);
    await session.execute({ type: 'approve_plan', plan: plan.id });
    void vscode.window.tabGroups.close(planTabs(session.id));
    await current.switchTo(session.id);
    current.chooseMode('act');
    await current.send();
  }

  return vscode.Disposable.from(
    registerPlanDocuments(sessions),
    registerCommand('belay.editPlan', async () => {
      await vscode.window.showTextDocument(planUri((await shownPlan()).session.id), { preview: false });
    }),
    registerCommand('belay.approvePlan', approve),
  );
}
