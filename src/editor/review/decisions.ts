import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { CommandOf, Decision } from '../../harness/protocol/commands';
import { DECISION_NAMES } from '../../harness/protocol/review';
import { formatList, pluralize } from '../../harness/protocol/wording';
import { reportWarning } from '../report';
import type { OpenSession } from '../sessions/open-session';
import { idsOf } from './places';
import { saveOwnFiles, saveProposals } from './unsaved';

/** Decides hunks by the ids that the user was shown. One that the user calls off leaves them pending. */
export type Decide = (open: OpenSession, hunks: string[]) => Promise<void>;

/** `bulk` leaves out flagged files. With the `tree` that was checked, nothing is accepted if the result would differ. */
export function accept(open: OpenSession, shown: string[], bulk = false, tree?: string): Promise<void> {
  return open.holdingSync(async () => {
    const hunks = await saveProposals(open, shown);
    const ids = new Set(hunks);
    const paths = (await open.review()).files
      .filter((file) => !(bulk && file.flag) && file.hunks.some(({ id }) => ids.has(id)))
      .flatMap(({ path, oldPath }) => (oldPath ? [path, oldPath] : [path]));
    if (hunks.length === 0 || !(await saveOwnFiles(open, paths, 'Accept'))) return;
    await decideOrAsk(open, { type: 'accept', hunks, bulk, tree });
  });
}

export async function reject(open: OpenSession, shown: string[], reason?: string): Promise<void> {
  const hunks = await saveProposals(open, shown);
  if (hunks.length > 0) await decideOrAsk(open, { type: 'reject', hunks, reason });
}

/** A decision that would break a JSON file is asked about first. */
async function decideOrAsk(open: OpenSession, command: CommandOf<'accept' | 'reject'>): Promise<void> {
  try {
    reportDecision(await open.session.execute(command));
  } catch (error) {
    if (!(error instanceof Problem) || error.code !== 'invalid_json') throw error;
    const ids = new Set(command.hunks);
    const whole = idsOf((await open.review()).files.filter(({ hunks }) => hunks.some(({ id }) => ids.has(id))));
    const verb = command.type === 'accept' ? 'Accept' : 'Reject';
    const choices = [
      ...(whole.length > ids.size ? [{ title: `${verb} Whole File`, command: { ...command, hunks: whole } }] : []),
      { title: `${verb} Anyway`, command: { ...command, allowInvalidJson: true } },
    ];
    const choice = await vscode.window.showWarningMessage(error.message, { modal: true }, ...choices);
    if (choice) await decideOrAsk(open, choice.command);
  }
}

export async function rejectWithReason(open: OpenSession, hunks: string[]): Promise<void> {
  const reason = await vscode.window.showInputBox({
    title: 'Reject with Reason',
    prompt: 'The agent reads this before its next step.',
    placeHolder: 'What is wrong, or what would you like instead?',
    ignoreFocusOut: true,
  });
  if (reason !== undefined) await reject(open, hunks, reason.trim() || undefined);
}

export async function rejectAll(open: OpenSession, hunks: string[]): Promise<void> {
  const choice = await vscode.window.showWarningMessage(
    `Reject ${pluralize(hunks.length, 'pending change')}?`,
    { modal: true, detail: 'They are removed from the agent’s copy. Your own files stay as they are.' },
    'Reject All',
    'Reject with Reason…',
  );
  if (choice === 'Reject All') await reject(open, hunks);
  else if (choice) await rejectWithReason(open, hunks);
}

/** With no id, the only decision that can be undone, or the one that the user picks. Resolves to the paths it touched. */
export async function undoDecision(open: OpenSession, id?: number): Promise<string[]> {
  const { undoable, revisions } = await open.review();
  const accepts = undoable.map(({ paths, ...rest }) => ({
    ...rest,
    kind: 'accept' as const,
    changed: { paths, count: paths.length },
  }));
  const items = [...accepts, ...revisions]
    .sort((a, b) => b.id - a.id)
    .map((each) => ({
      label: formatList(each.changed.paths, each.changed.count),
      description: `${DECISION_NAMES[each.kind]} at ${new Date(each.at).toLocaleTimeString(vscode.env.language)}`,
      id: each.id,
    }));
  if (id === undefined && items.length > 1) {
    const placeHolder = 'Newest first. Its changes wait for review again.';
    id = (await vscode.window.showQuickPick(items, { title: 'Undo Accept or Rejection', placeHolder }))?.id;
    if (id === undefined) return [];
  }
  const chosen = id ?? items[0]?.id;
  const paths = undoable.find((each) => each.id === chosen)?.paths ?? [];
  if (!(await saveOwnFiles(open, paths, 'Undo'))) return [];
  const decision = await open.session.execute({ type: 'undo', decision: chosen });
  reportDecision(decision);
  return decision.paths;
}

function reportDecision({ held, warnings }: Decision): void {
  warnings.forEach(reportWarning);
  if (held.length === 0) return;
  const reasons = formatList(held.map(({ path, reason }) => `${path} (${reason.replace(/\.$/, '')})`));
  reportWarning(`Still pending: ${reasons}. Review ${held.length === 1 ? 'it' : 'each'} on its own.`);
}
