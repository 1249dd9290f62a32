import * as vscode from 'vscode';
import { Problem, toProblem } from '../../base/problem';
import { doubtLine, runLines, runTitle, verdictOf, type CheckRun } from '../../harness/protocol/checks';
import type { CommandOf, Decision, TurnResult } from '../../harness/protocol/commands';
import { deliveryText } from '../../harness/protocol/git';
import { isReadOnly } from '../../harness/protocol/modes';
import {
  DECISION_NAMES,
  wholeHunkId,
  type Conflict,
  type FileChange,
  type Hunk,
  type Review,
} from '../../harness/protocol/review';
import { formatList, pluralize } from '../../harness/protocol/wording';
import type { CurrentSession } from '../sessions/current-session';
import type { WatchedSession } from '../sessions/watched-session';
import { cancellable, notificationText, pickerText, reportProblem, reportWarning } from '../ui';
import { pathInside } from '../workspace';
import { addressOf } from './addresses';
import { commitPlaces, plainAccepts } from './commit-labels';
import { keepingTyping } from './early-typing';
import { findAgain, headline, hunksOf, idsOf, pathsOf } from './hunks';
import { offerInstalls } from './install-offers';
import { saveOwnFiles, saveProposals } from './unsaved';

/** Decides hunks by the ids that the user was shown. If the user cancels a dialog, they stay pending. */
export type Decide = (open: WatchedSession, hunks: string[]) => Promise<void>;

/**
 * Accepts hunks, after offering to save unsaved edits of their files. `bulk` leaves out flagged files. If `tree` is
 * given, nothing is accepted unless the result would be exactly that checked tree.
 */
export async function accept(open: WatchedSession, shown: string[], bulk = false, tree?: string): Promise<void> {
  let hunks = await saveProposals(open, shown);
  if (hunks.length === 0) return;
  const ids = new Set(hunks.map(wholeHunkId));
  const files = (await open.review()).files.filter((file) => file.hunks.some(({ id }) => ids.has(id)));
  const paths = pathsOf(files.filter((file) => !(bulk && file.flag)));
  const saving = await saveOwnFiles(open, paths, 'Accept');
  if (saving === 'cancelled') return;
  if (saving === 'saved') hunks = await syncAndFind(open, files, hunks);
  await keepingTyping(open, paths, () => decideOrAsk(open, { type: 'accept', hunks, bulk, tree }));
}

/** Brings in the user's save, which changes the ids of the hunks below their edit. Returns the hunks' new ids. */
async function syncAndFind(open: WatchedSession, shown: FileChange[], hunks: string[]): Promise<string[]> {
  await open.session.execute({ type: 'sync' });
  const { files, conflicts } = await open.review();
  const ids = new Set(hunks.map(wholeHunkId));
  const places = hunksOf(shown).filter(({ hunk }) => ids.has(hunk.id));
  const byPath = new Map(files.map((file) => [file.path, [file]]));
  const found = places.map((place) => findAgain(byPath.get(place.file.path) ?? [], place));
  const lost = places.find((_, index) => !found[index])?.file;
  const newIds = new Map(places.map(({ hunk }, index) => [hunk.id, found[index]?.hunk.id]));
  if (!lost) return hunks.map((id) => id.replace(wholeHunkId(id), (old) => newIds.get(old) ?? old));
  throw (
    conflictProblem(lost, conflicts, 'Your file was saved, but nothing was accepted') ??
    new Problem(
      'stale_hunk',
      `Your file was saved, but nothing was accepted: the proposal for ${lost.path} has changed.`,
      'Look at the changes again.',
    )
  );
}

/** The Problem to report if the user's edit has turned a hunk of this file, as it was shown, into a conflict. */
export function conflictProblem(shown: FileChange, conflicts: Conflict[], outcome: string): Problem | undefined {
  if (!conflicts.some(({ path, before }) => path === shown.path && before?.hash === shown.before?.hash))
    return undefined;
  return new Problem(
    'conflict',
    `${outcome}: you changed the same lines of ${shown.path} as the agent, so its change now waits as a conflict.`,
    'Keep your lines, use the agent’s, or merge by hand.',
  );
}

export async function reject(open: WatchedSession, shown: string[], reason?: string): Promise<void> {
  const hunks = await saveProposals(open, shown);
  if (hunks.length > 0) await decideOrAsk(open, { type: 'reject', hunks, reason });
}

/** Executes an accept or a reject. If it would break a JSON file, asks the user first. */
async function decideOrAsk(open: WatchedSession, command: CommandOf<'accept' | 'reject'>): Promise<void> {
  try {
    const decision = await open.session.execute(command);
    reportDecision(decision);
    void offerGitStep(open, decision).catch(reportProblem);
  } catch (error) {
    if (!(error instanceof Problem) || error.code !== 'invalid_json') throw error;
    const ids = new Set(command.hunks?.map(wholeHunkId));
    const whole = idsOf((await open.review()).files.filter(({ hunks }) => hunks.some(({ id }) => ids.has(id))));
    const verb = command.type === 'accept' ? 'Accept' : 'Reject';
    const choices = [
      ...(whole.some((id) => !command.hunks?.includes(id))
        ? [{ title: `${verb} Whole File`, command: { ...command, hunks: whole } }]
        : []),
      { title: `${verb} Anyway`, command: { ...command, allowInvalidJson: true } },
    ];
    const choice = await vscode.window.showWarningMessage(error.message, { modal: true }, ...choices);
    if (choice) await decideOrAsk(open, choice.command);
  }
}

/** A reason whose rejection failed, as when the agent changed the hunk meanwhile. It is offered again. */
let unsentReason: string | undefined;

export async function rejectWithReason(open: WatchedSession, hunks: string[]): Promise<void> {
  const reason = await vscode.window.showInputBox({
    title: 'Reject with Reason',
    value: unsentReason,
    prompt: 'The agent reads this before its next step.',
    placeHolder: 'What is wrong, or what would you like instead?',
    ignoreFocusOut: true,
  });
  unsentReason = reason;
  if (reason !== undefined) await reject(open, hunks, reason.trim() || undefined);
  unsentReason = undefined;
}

/** Asks which lines of a hunk to decide on, and resolves to those parts. */
export async function pickLines(parts: Hunk[], verb: 'Accept' | 'Reject'): Promise<Hunk[]> {
  const items = parts.map((part) => {
    const [label = '', detail] = part.text
      .split('\n')
      .reverse()
      .map((line) => pickerText(`${line[0]} ${line.slice(1)}`));
    return { part, label, detail };
  });
  const placeHolder = `Check the lines to ${verb.toLowerCase()}. The others go on waiting.`;
  const chosen = await vscode.window.showQuickPick(items, { title: `${verb} Lines`, placeHolder, canPickMany: true });
  return chosen?.map(({ part }) => part) ?? [];
}

export async function rejectAll(open: WatchedSession, hunks: string[]): Promise<void> {
  const choice = await vscode.window.showWarningMessage(
    `Reject ${pluralize(hunks.length, 'pending change')}?`,
    { modal: true, detail: 'They are removed from the agent’s copy. Your own files stay as they are.' },
    'Reject All',
    'Reject with Reason…',
  );
  if (choice === 'Reject All') await reject(open, hunks);
  else if (choice) await rejectWithReason(open, hunks);
}

/**
 * Undoes an accept, its commits or a rejection, and resolves to the paths that it touched. With no `id`, the user picks
 * one if there are several.
 */
export async function undoDecision(open: WatchedSession, id?: number): Promise<string[]> {
  const review = await open.review();
  const { undoable, revisions, deliveries = [] } = review;
  const pairs = acceptedTakes(review);
  const item = (
    { id, at }: { id: number; at: number },
    label: string,
    kind: string,
  ): vscode.QuickPickItem & { id: number } => ({
    id,
    label: pickerText(label),
    description: `${kind} at ${new Date(at).toLocaleTimeString(vscode.env.language)}`,
  });
  const items = [
    ...plainAccepts(review).map((each) =>
      item(each, formatList(each.paths), DECISION_NAMES[pairs.has(each.id) ? 'take' : 'accept']),
    ),
    ...revisions
      .filter((each) => ![...pairs.values()].includes(each.id))
      .map((each) => item(each, formatList(each.changed.paths, each.changed.count), DECISION_NAMES[each.kind])),
    ...deliveries.map((each) => item(each, deliveryText(each), 'committed')),
  ].sort((a, b) => b.id - a.id);
  if (id === undefined && items.length > 1) {
    const placeHolder = 'Newest first. Its changes wait for review again.';
    id = (await vscode.window.showQuickPick(items, { title: 'Undo Accept or Rejection', placeHolder }))?.id;
    if (id === undefined) return [];
  }
  const chosen = [...pairs].find(([, take]) => take === id)?.[0] ?? id ?? items[0]?.id;
  const acceptId = deliveries.find((each) => each.id === chosen)?.acceptId ?? chosen;
  const paths = undoable.find((each) => each.id === acceptId)?.paths ?? [];
  if ((await saveOwnFiles(open, paths, 'Undo')) === 'cancelled') return [];
  const decision = await keepingTyping(open, paths, () => open.session.execute({ type: 'undo', decision: chosen }));
  reportDecision(decision);
  const take = chosen === undefined ? undefined : pairs.get(chosen);
  if (take !== undefined) reportDecision(await open.session.execute({ type: 'undo', decision: take }));
  return decision.paths;
}

/** Use Agent's makes two decisions, which are undone as one. This has the id of each such choice, by that of its accept. */
function acceptedTakes({ undoable, revisions }: Review): Map<number, number> {
  const decisions = [...undoable, ...revisions].sort((one, other) => one.id - other.id);
  return new Map(
    decisions.flatMap((each, index): [number, number][] => {
      const next = decisions[index + 1];
      const isPair =
        'kind' in each &&
        each.kind === 'take' &&
        next &&
        'paths' in next &&
        String(next.paths) === String(each.changed.paths);
      return isPair ? [[next.id, each.id]] : [];
    }),
  );
}

/** After the last plain accept, leads to the next step of the user's merge or rebase, or to the commits that stay behind. */
async function offerGitStep(open: WatchedSession, { gitReminder }: Decision): Promise<void> {
  if (!gitReminder) return;
  const review = await open.review();
  const { operation, commits } = review;
  if (operation) {
    const text = `Accepted. To go on with your ${operation}, stage the files in Source Control and continue there.`;
    if (await vscode.window.showInformationMessage(text, 'Open Source Control'))
      await vscode.commands.executeCommand('workbench.view.scm');
  } else if (commits) {
    const count = commits.commits.filter(({ isRest }) => !isRest).length;
    if (count === 0) return;
    const [button, command] = commitPlaces(review).head
      ? ['Accept as Commits', 'belay.acceptAsCommits']
      : ['Accept to a New Branch', 'belay.acceptToBranch'];
    const text = `Only the files were accepted, which leaves the agent’s ${pluralize(count, 'commit')} behind.`;
    if (await vscode.window.showWarningMessage(text, button))
      await vscode.commands.executeCommand(command, { sessionId: open.session.id });
  }
}

/** The reminder is worded for a terminal, so `offerGitStep` stands in for it. */
function reportWarnings({ warnings, gitReminder, installs }: Decision): void {
  offerInstalls(installs);
  warnings.filter((warning) => warning !== gitReminder).forEach(reportWarning);
}

function reportDecision(decision: Decision): void {
  const { held } = decision;
  reportWarnings(decision);
  if (held.length === 0) return;
  reportWarning(`Still pending: ${heldText(held)}. Review ${held.length === 1 ? 'it' : 'each'} on its own.`);
}

function heldText(held: Decision['held']): string {
  return formatList(held.map(({ path, reason }) => `${path} (${reason.replace(/\.$/, '')})`));
}

/** Runs the checks on the user's saved files plus these hunks, and offers to accept just those if they pass. */
export async function checkHunks(open: WatchedSession, shown: string[]): Promise<void> {
  const hunks = await saveProposals(open, shown);
  if (hunks.length === 0) return;
  const run = await cancellable('Running the checks', (signal, toast) => {
    signal.onabort = () => void open.session.execute({ type: 'stop', checksOnly: true }).catch(reportProblem);
    const unsubscribe = open.session.subscribe((update) => {
      if (update.type === 'progress' && update.progress)
        toast.report({ message: notificationText(update.progress.label) });
    });
    return open.session.execute({ type: 'check', hunks }).finally(unsubscribe);
  });
  if (!run) return;
  const { isStale } = run;
  const verdict = verdictOf(run, isStale);
  const message = notificationText(runSentences(run, isStale));
  if (verdict === 'failed') return void vscode.window.showErrorMessage(message);
  if (verdict !== 'passed') return void vscode.window.showWarningMessage(message);
  const show = doubtLine(run) ? vscode.window.showWarningMessage : vscode.window.showInformationMessage;
  // "Accept These" would leave out flagged files, and so write something else than what passed.
  const { files } = await open.review();
  const flagged = files.filter((file) => file.flag && file.hunks.some(({ id }) => hunks.includes(id)));
  if (flagged.length > 0) {
    const names = formatList(flagged.map(({ path }) => path));
    return void show(`${message} ${notificationText(`Flagged, to accept one by one: ${names}`)}`);
  }
  void show(message, 'Accept These').then(
    (choice) => choice && accept(open, hunks, true, run.tree).catch(reportProblem),
  );
}

/** A notification is a single line, so quotation marks set each check's name apart from the sentence before it. */
function runSentences(run: CheckRun, isStale: boolean): string {
  const results = run.results.map((result) => ({ ...result, name: `“${result.name}”` }));
  const lines = [runTitle(run, isStale), ...(isStale ? [] : runLines({ ...run, results }))];
  return lines.map((line) => (line.endsWith('.') ? line : `${line}.`)).join(' ');
}

/**
 * Accept All leaves out flagged files. It asks first if a pass would mislead: the checks passed with those files and not
 * without them, or they passed because they were changed.
 */
export async function acceptAll(open: WatchedSession, shown: string[]): Promise<void> {
  const { files } = await open.review();
  const flagged = files.filter(({ flag }) => flag);
  const leftOut = new Set(idsOf(flagged));
  const rest = shown.filter((id) => !leftOut.has(id));
  const checks = rest.length > 0 ? await open.session.checks() : undefined;
  if (checks?.verdict !== 'passed') return accept(open, shown, true);
  // The verdict on the rest is about all unflagged hunks, and the user may have been shown fewer.
  const restVerdict = rest.length + leftOut.size === idsOf(files).length ? checks.unflagged : undefined;
  if (flagged.length === 0 || restVerdict === 'passed') {
    const question = 'The checks pass, but that may not prove the changes.';
    const options = { modal: true, detail: `${checks.doubt}.` };
    if (checks.doubt && !(await vscode.window.showWarningMessage(question, options, 'Accept Anyway'))) return;
    return accept(open, shown, true);
  }
  const [detail, ...choices] =
    restVerdict === 'failed'
      ? ['The rest was checked alone, and fails.', 'Accept Anyway']
      : ['The other changes may not work alone.', 'Check the Rest', 'Accept Unchecked'];
  const choice = await vscode.window.showWarningMessage(
    notificationText(
      `The checks passed with ${formatList(flagged.map(({ path }) => path))}, which Accept All leaves out.`,
    ),
    { modal: true, detail },
    ...choices,
  );
  if (choice === 'Check the Rest') await checkHunks(open, rest);
  else if (choice) await accept(open, shown, true);
}

export async function pickAndCheck(open: WatchedSession, files: FileChange[]): Promise<void> {
  const items = files.flatMap((file) =>
    file.hunks.map((hunk) => ({ label: headline(hunk, file), description: file.path, picked: true, id: hunk.id })),
  );
  const chosen = await vscode.window.showQuickPick(items, {
    title: 'Check My Selection',
    placeHolder: 'The checks run on your files plus these changes. Nothing is written.',
    canPickMany: true,
    matchOnDescription: true,
  });
  await checkHunks(open, chosen?.map(({ id }) => id) ?? []);
}

/** Accepts what a finished turn left, if the user's settings say so and the session allows it. It asks nothing. */
export async function autoAccept(open: WatchedSession, turn: TurnResult, current: CurrentSession): Promise<void> {
  if (vscode.workspace.getConfiguration('belay').get('autoAccept') !== true) return;
  // A turn in Ask or Plan mode must not change the user's files, even if earlier changes are pending.
  if (isReadOnly(turn)) return;
  if ((await open.review()).files.length === 0) return;
  const attempt = async (dryRun: boolean): Promise<Decision> =>
    open.session.execute({ type: 'auto_accept', except: await pathsWithUnsavedChanges(open), dryRun });
  let decision: Decision;
  try {
    // Checks may take minutes, in which the user can start typing in another file.
    await attempt(true);
    decision = await attempt(false);
  } catch (error) {
    // The turn that has begun since will end in an accept of its own.
    if (open.session.status !== 'running') reportWarning(`Not accepted automatically. ${toProblem(error).message}`);
    return;
  }
  const { acceptId } = decision;
  reportWarnings(decision);
  void offerGitStep(open, decision).catch(reportProblem);
  if (decision.held.length > 0) reportWarning(`Not accepted automatically: ${heldText(decision.held)}.`);
  if (acceptId === undefined) return;
  const summary = `Automatically accepted ${pluralize(decision.hunks, 'change')} in ${formatList(decision.paths)}.`;
  const undo = async (): Promise<void> => {
    await current.switchTo(open.session.id);
    await vscode.commands.executeCommand('belay.undoAccept', acceptId);
  };
  void vscode.window
    .showInformationMessage(notificationText(summary), 'Undo')
    .then((choice) => choice && undo().catch(reportProblem));
}

/** The files with unsaved typing, either in the user's own copy or in the proposed one. */
async function pathsWithUnsavedChanges({ session }: WatchedSession): Promise<string[]> {
  const pathOf = async ({ uri }: vscode.TextDocument): Promise<string | undefined> => {
    if (uri.scheme === 'file') return pathInside(session.root, uri.fsPath);
    const address = addressOf(uri);
    return address?.sessionId === session.id ? address.path : undefined;
  };
  const paths = await Promise.all(vscode.workspace.textDocuments.filter(({ isDirty }) => isDirty).map(pathOf));
  return paths.filter((path) => path !== undefined);
}
