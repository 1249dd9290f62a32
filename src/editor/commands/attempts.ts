import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import {
  awaitsResuming,
  comparisonTable,
  MAX_ATTEMPTS,
  outdatedText,
  type Attempt,
} from '../../harness/protocol/attempts';
import { costText, totalOf } from '../../harness/protocol/cost';
import type { SessionEvent } from '../../harness/protocol/events';
import { escapeMarkup, htmlPage, link, row, table } from '../../harness/protocol/html-page';
import type { SessionSummary } from '../../harness/protocol/sessions';
import { formatList, pluralize } from '../../harness/protocol/wording';
import { PageTab } from '../page-tab';
import { headline } from '../review/hunks';
import type { CurrentSession } from '../sessions/current-session';
import { askForModels } from '../setup/model-list';
import { ask, cancellable, notificationText, pickerText, registerCommand, reportProblem } from '../ui';

const USUAL_COUNTS = [2, 3, 4];
const REDRAWN_AFTER = new Set<SessionEvent['type']>([
  'turn_started',
  'reply',
  'turn_ended',
  'attempts_ranked',
  'changes_taken',
  'rejected',
  'accepted',
]);
const METHOD =
  "Attempts rank by their checks, then by how many of the attempts' new tests their code passes. The judge only breaks a tie. " +
  'When you send a clear winner a message, or accept all of its changes, the others are deleted.';
const LOOKS: Record<string, string> = { pass: 'passed', fail: 'failed' };

/** The commands to ask for several attempts, and the tab that compares them. */
export function registerAttempts(current: CurrentSession): vscode.Disposable {
  const { sessions } = current;
  const tab = new PageTab('belay.attemptAction', 'layers');
  /** The attempts in the tab. */
  let compared: Attempt | undefined;

  async function page(attempt: Attempt): Promise<string> {
    const summaries = (await sessions.load()).attemptSummaries(attempt);
    const isRunning = current.runsAttempt(attempt);
    return comparisonPage(isRunning ? { ...attempt, ranking: undefined } : attempt, summaries, {
      shown: current.open?.session,
      isRunning,
      address: (...args) => tab.address(...args),
    });
  }

  async function compare(options?: { preserveFocus?: boolean }): Promise<void> {
    const session = await current.requireSession();
    compared = requireAttempt(session);
    tab.show('Attempts', await page(compared), { preserveFocus: options?.preserveFocus === true });
  }

  function redraw(): void {
    if (tab.isOpen && compared) page(compared).then((html) => tab.update(html), reportProblem);
  }

  async function act(verb: string, id: string): Promise<void> {
    if (verb === 'take') return takeChanges(current, id);
    if (verb === 'rank') return rankAgain(current, id);
    if (verb === 'keep') return keep(current, id);
    await vscode.commands.executeCommand('belay.openSession', id);
    if (verb === 'continue') await current.send();
    else if (verb !== 'open')
      await vscode.commands.executeCommand(verb === 'review' ? 'belay.reviewAll' : 'belay.showTrace');
  }

  return vscode.Disposable.from(
    tab,
    registerCommand('belay.chooseAttempts', () => chooseAttempts(current)),
    registerCommand('belay.compareAttempts', compare),
    registerCommand('belay.attemptAction', act),
    current.onDidChange(({ type }) => (type === 'switched' || type === 'status') && redraw()),
    sessions.onDidRemove((id) => compared?.sessions.includes(id) && tab.dispose()),
    sessions.onDidLog(([session, { type }]) => {
      if (!compared?.sessions.includes(session.id)) return;
      if (type === 'attempt_kept') return tab.dispose();
      if (type === 'attempts_ranked') compared = session.attempt;
      if (REDRAWN_AFTER.has(type)) redraw();
    }),
  );
}

function requireAttempt({ attempt }: Session): Attempt {
  if (attempt) return attempt;
  throw new Problem(
    'usage',
    'This session is not one of several attempts.',
    'For a new task, run "Belay: Choose Number of Attempts".',
  );
}

/** The choice holds for the next new session alone, since it multiplies the cost. */
async function chooseAttempts(current: CurrentSession): Promise<void> {
  await current.restore();
  const { model } = current.settings(undefined);
  const items = [
    { label: '1 attempt', count: 1 },
    ...USUAL_COUNTS.map((count) => ({
      label: `${count} attempts`,
      description: `About ${count} times the cost`,
      count,
    })),
    { label: 'Several models…', description: 'One attempt with each', count: undefined },
  ];
  const title = 'Choose Number of Attempts';
  const placeHolder = 'Belay tries the next task this many times at once, and ranks the results by their tests';
  const picked = await vscode.window.showQuickPick(items, { title, placeHolder });
  if (!picked) return;
  const models = picked.count
    ? Array<null>(picked.count).fill(null)
    : await askForModels(title, model, 2, MAX_ATTEMPTS);
  if (!models) return;
  current.chooseAttempts(models.length > 1 ? models : undefined);
  if (models.length > 1 || !current.open) await vscode.commands.executeCommand('belay.newSession');
}

function comparisonPage(
  { ranking }: Attempt,
  summaries: SessionSummary[],
  { shown, isRunning, address }: { shown?: Session; isRunning: boolean; address: (verb: string, id: string) => string },
): string {
  const ids = ranking?.rows.map(({ sessionId }) => sessionId) ?? summaries.map(({ id }) => id);
  const left = new Map(summaries.map((summary) => [summary.id, summary]));
  const [head = [], ...facts] = ranking
    ? comparisonTable(ranking)
    : [
        ['', ...summaries.map(({ attempt }) => `Attempt ${attempt?.number}`)],
        ['Model', ...summaries.map(({ model }) => model)],
        ['Status', ...summaries.map(({ status }) => status)],
        ['Steps', ...summaries.map(({ steps }) => String(steps))],
        ['Cost', ...summaries.map(({ cost }) => (cost ? costText(cost) : '-'))],
      ];
  const target = shown && left.get(shown.id)?.attempt?.number;
  const links = (label: string, cell: (id: string, hasChanges: boolean) => string | false): string =>
    row(
      label,
      ids.map((id) => (left.has(id) ? cell(id, left.get(id)?.pendingFiles !== 0) || '' : 'deleted')),
    );
  const rows = [
    ...facts.map(([label = '', ...cells]) =>
      row(
        label,
        cells.map((cell) => `<span class="${LOOKS[cell] ?? ''}">${escapeMarkup(cell)}</span>`),
      ),
    ),
    links('Read', (id, hasChanges) =>
      [
        hasChanges && link('Changes', address('review', id)),
        link('Conversation', address('open', id)),
        link('Trace', address('trace', id)),
      ]
        .filter(Boolean)
        .join('<br>'),
    ),
    ...(isRunning
      ? []
      : [
          links('Decide', (id, hasChanges) =>
            [
              link('Keep This One', address('keep', id)),
              hasChanges && target && id !== shown.id && link(`Take into Attempt ${target}…`, address('take', id)),
            ]
              .filter(Boolean)
              .join('<br>'),
          ),
        ]),
  ];
  const ranked = outdatedText(summaries) ?? ranking?.reason ?? 'The attempts have not been ranked.';
  const state = isRunning ? 'The attempts are ranked when all have ended.' : ranked;
  const cost = costText(totalOf(summaries.flatMap((each) => each.cost ?? [])));
  const rank = isRunning ? '' : link(ranking ? 'Rank Again' : 'Rank Them', address('rank', summaries[0]?.id ?? ''));
  const resume =
    !isRunning && awaitsResuming(summaries)
      ? link('Continue All', address('continue', target ? shown.id : (summaries[0]?.id ?? '')))
      : '';
  const body = [
    `<p class="verdict">${escapeMarkup(state)} ${resume}</p>`,
    table(['Attempt', ...head.slice(1)], rows),
    `<p>Cost of all attempts: ${escapeMarkup(cost)}. ${rank}</p>`,
    `<p class="faint">${METHOD}</p>`,
  ];
  return htmlPage(summaries[0]?.title || 'Attempts', body.join('\n'));
}

async function keep(current: CurrentSession, id: string): Promise<void> {
  await current.keepOpen(id, async ({ session }) => {
    const { number } = requireAttempt(session);
    const detail = 'The other attempts are deleted, with their pending changes.';
    if (!(await ask(`Go on with attempt ${number}?`, detail, 'Keep This One'))) return;
    await current.switchTo(id);
    await session.execute({ type: 'keep_attempt' });
  });
}

async function rankAgain(current: CurrentSession, id: string): Promise<void> {
  const harness = await current.sessions.load();
  const open: Session[] = [];
  const withAll = ([next, ...rest]: string[]): Promise<void> =>
    next === undefined
      ? Promise.resolve(
          cancellable(
            'Ranking the attempts',
            async (signal) => void (await (await harness.attempts(open)).rank({ signal })),
          ),
        )
      : current.keepOpen(next, ({ session }) => (open.push(session), withAll(rest)));
  await current.keepOpen(id, ({ session }) =>
    withAll(harness.attemptSummaries(requireAttempt(session)).map((each) => each.id)),
  );
}

/** Asks which files and changes of another attempt to bring into the shown one. */
async function takeChanges(current: CurrentSession, id: string): Promise<void> {
  const session = await current.requireSession();
  const into = requireAttempt(session);
  await current.keepOpen(id, async (other) => {
    const from = into.sessions.indexOf(id) + 1;
    const items = (await other.review()).files.flatMap(
      (file): (vscode.QuickPickItem & { path?: string; hunk?: string })[] => [
        {
          label: `$(file) ${pickerText(file.path)}`,
          description: `The whole file, in place of attempt ${into.number}'s`,
          path: file.path,
        },
        ...file.hunks
          .filter(({ kind }) => kind === 'lines')
          .map((hunk) => ({
            label: `$(blank) ${pickerText(headline(hunk, file))}`,
            description: pickerText(`${file.path}:${hunk.oldStart}`),
            hunk: hunk.id,
          })),
      ],
    );
    const title = `Take from Attempt ${from} into Attempt ${into.number}`;
    const placeHolder = 'Choose files or changes. They replace those that they overlap.';
    const picked = await vscode.window.showQuickPick(items, {
      title,
      placeHolder,
      canPickMany: true,
      matchOnDescription: true,
    });
    if (!picked?.length) return;
    const [paths, hunks] = [picked.flatMap(({ path }) => path ?? []), picked.flatMap(({ hunk }) => hunk ?? [])];
    const { paths: changed, decisionId } = await session.execute({ type: 'take_changes', from, paths, hunks });
    if (decisionId === undefined)
      return void vscode.window.showInformationMessage(`Attempt ${into.number} has those changes already.`);
    const text = `Took changes to ${pluralize(changed.length, 'file')} from attempt ${from}: ${formatList(changed)}.`;
    void vscode.window.showInformationMessage(notificationText(text), 'Undo').then(async (choice) => {
      if (!choice) return;
      await vscode.commands.executeCommand('belay.openSession', session.id);
      await vscode.commands.executeCommand('belay.undoAccept', decisionId);
    });
  });
}
