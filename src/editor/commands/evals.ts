import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import * as vscode from 'vscode';
import { workingFolder, type Project } from '../../base/files/project';
import { Problem } from '../../base/problem';
import type { Evals, RunListener, StoredReport } from '../../harness/harness';
import { changedSettings } from '../../harness/protocol/settings';
import { DEFAULT_TUNING, tuningText } from '../../harness/protocol/tuning';
import { pluralize } from '../../harness/protocol/wording';
import { PageTab } from '../page-tab';
import type { OpenSessions } from '../sessions/open-sessions';
import { askForModels } from '../setup/model-list';
import { readSettings } from '../setup/settings';
import { cancellable, confirm, notificationText, pickerText, registerCommand, reportWarning } from '../ui';
import { chooseRoot } from '../workspace';

const SUITE = '.belay/evals';
const JOBS = 2;
const RUNS = 3;
const MAX_MODELS = 8;
const SETUP_QUESTION =
  'The cases may ask for setup, services and hosts, such as to install dependencies. Nobody is asked while they run, so Belay allows all of that, or none.';

type Report = (text: string) => void;

/** The commands that make eval cases from history, run them, show their reports and tune on them. */
export function registerEvals(sessions: OpenSessions): vscode.Disposable {
  const tab = new PageTab('belay.showAttemptTrace', 'graph');
  let channel: vscode.OutputChannel | undefined;

  /** For what only reads. */
  async function plainEvals(): Promise<Evals> {
    return (await sessions.load()).evals({
      trustProject: false,
      signal: new AbortController().signal,
      warn: reportWarning,
    });
  }

  /** Asks for consent, and then runs `work` behind a notification that can cancel it. Its lines go to the Output view. */
  async function run<Result>(
    [question, detail, title]: [question: string, detail: string, title: string],
    work: (evals: Evals, report: Report) => Promise<Result>,
  ): Promise<Result | undefined> {
    const [allow, deny] = ['Allow and Start', 'Start Without Setup'];
    const answer = await confirm(question, `${detail}\n\n${SETUP_QUESTION}`, allow, deny);
    if (!answer) return undefined;
    const output = (channel ??= vscode.window.createOutputChannel('Belay Evals'));
    const warned = new Set<string>();
    const warn = (text: string): void => {
      output.appendLine(text);
      if (warned.add(text).size === 1) reportWarning(`${text} Any further warnings are in the Output view.`);
    };
    return cancellable(title, async (signal, progress) => {
      const evals = await (await sessions.load()).evals({ trustProject: answer === allow, signal, warn });
      return work(evals, (text) => {
        output.appendLine(text);
        progress.report({ message: notificationText(text.split('\n')[0] ?? '') });
      });
    });
  }

  function showReport(stored: StoredReport | undefined): void {
    if (stored)
      tab.show(
        `Eval: ${stored.report.suite}`,
        stored.page((session) => tab.address(session)),
      );
  }

  async function casesFromHistory(): Promise<void> {
    const project = await chooseProject(sessions);
    if (!project) return;
    const title = (step: number): string => `Make Eval Cases from History (${step}/3)`;
    const count = await askForCount(
      title(1),
      'How many cases? Each is a commit that changed both source and tests.',
      12,
    );
    if (count === undefined) return;
    const prompt =
      "The command that runs the tests. {tests} stands for a commit's test files. Leave it empty for the project's own.";
    const check = await vscode.window.showInputBox({ title: title(2), prompt, ignoreFocusOut: true });
    const to =
      check === undefined ? undefined : await askForFolder(title(3), project, 'The folder for the cases.', false);
    if (to === undefined) return;
    const plan = { project, count, to, check: check?.trim() || undefined, jobs: JOBS, settings: readSettings() };
    const detail = "Belay runs each commit's tests before and after it, in a sandbox. No model is asked.";
    const mined = await run([`Make up to ${pluralize(count, 'case')}?`, detail, 'Verifying commits'], (evals, report) =>
      evals.fromHistory(plan, ({ name, fault, output = '' }) =>
        report(fault ? `Skipped ${name}: ${fault}\n${output}` : `Kept ${name}`),
      ),
    );
    if (!mined) return;
    const { cases, shortfall = '' } = mined;
    const text = `Made ${pluralize(cases.length, 'case')}, the newest ${cases.filter(({ heldOut }) => heldOut).length} held out. ${shortfall}`;
    const buttons = [...(cases.length > 0 ? ['Run Evals'] : []), ...(shortfall ? ['Show Output'] : [])];
    void vscode.window.showInformationMessage(text.trim(), ...buttons).then((choice) => {
      if (choice === 'Show Output') channel?.show();
      else if (choice) void vscode.commands.executeCommand('belay.runEvals');
    });
  }

  async function runEvals(): Promise<void> {
    const chosen = await chooseCases('Run Evals (1/2)');
    const settings = readSettings();
    const models = chosen && (await askForModels('Run Evals (2/2)', settings.model, 1, MAX_MODELS));
    if (!chosen || !models) return;
    const configurations = [...new Set(models)].map((model) => ({
      name: model,
      settings: changedSettings({ model }, settings),
    }));
    const attempts = pluralize(chosen.cases.length * configurations.length * RUNS, 'attempt');
    const detail = `Each model tries ${pluralize(chosen.cases.length, 'case')} ${RUNS} times, the held-out ones included. Your daily limit applies.`;
    const plan = { ...chosen, configurations, runs: RUNS, jobs: JOBS, fresh: false };
    await run([`Run ${attempts}?`, detail, 'Running evals'], async (evals, report) => {
      const { folder } = await evals.run(plan, undefined, listenerOf(evals, report));
      showReport(evals.storedReports().find((each) => each.folder === folder));
    });
  }

  async function tune(): Promise<void> {
    const chosen = await chooseCases('Tune Instructions (1/2)');
    if (!chosen) return;
    const { rounds, runs } = DEFAULT_TUNING;
    (await plainEvals()).requireTunable({ ...chosen, rounds });
    const cap = await askForCap('Tune Instructions (2/2)');
    if (!cap) return;
    const plan = { ...chosen, settings: readSettings(), rounds, runs, jobs: JOBS, cap, fresh: false };
    await run(["Tune this project's instructions and skills?", tuningText(plan), 'Tuning'], async (evals, report) => {
      const { sessionId, isProposed, summary, folder } = await evals.tune(plan, {
        ...listenerOf(evals, report),
        onNews: report,
      });
      report(summary);
      const stored = evals.storedReports().find((each) => each.folder === folder);
      const text = isProposed ? 'Tuning has changes for you to review.' : 'Tuning found no gain, and proposes nothing.';
      const buttons = [isProposed ? 'Review' : 'Show', ...(stored ? ['Open Report'] : [])];
      void vscode.window.showInformationMessage(text, ...buttons).then(async (choice) => {
        if (choice === 'Open Report') showReport(stored);
        if (choice) await vscode.commands.executeCommand('belay.openSession', sessionId);
        if (choice === 'Review') await vscode.commands.executeCommand('belay.reviewAll');
      });
    });
  }

  async function openReport(): Promise<void> {
    const items = (await plainEvals()).storedReports().map((stored) => ({
      label: pickerText(stored.report.suite),
      description: new Date(stored.at).toLocaleString(vscode.env.language),
      detail: pickerText(
        `${pluralize(stored.report.cases.length, 'case')}: ${stored.report.configurations.map(({ name }) => name).join(', ')}`,
      ),
      stored,
    }));
    if (items.length === 0) throw new Problem('usage', 'No eval has a report yet.', 'Run "Belay: Run Evals".');
    showReport((await vscode.window.showQuickPick(items, { title: 'Open Eval Report', matchOnDetail: true }))?.stored);
  }

  async function chooseCases(
    title: string,
  ): Promise<(Awaited<ReturnType<Evals['loadCases']>> & { project: Project }) | undefined> {
    const project = await chooseProject(sessions);
    const folder = project && (await askForFolder(title, project, 'The folder with the cases.', true));
    if (!project || folder === undefined) return undefined;
    return { ...(await (await plainEvals()).loadCases(folder, '.', { heldOut: true })), project };
  }

  return vscode.Disposable.from(
    tab,
    { dispose: () => channel?.dispose() },
    registerCommand('belay.casesFromHistory', casesFromHistory),
    registerCommand('belay.runEvals', runEvals),
    registerCommand('belay.openEvalReport', openReport),
    registerCommand('belay.tune', tune),
  );
}

async function chooseProject(sessions: OpenSessions): Promise<Project | undefined> {
  if (!vscode.workspace.isTrusted)
    throw new Problem(
      'usage',
      'Evals run what the project says, and this workspace is not trusted.',
      'Trust it first.',
    );
  const root = await chooseRoot();
  return root === undefined ? undefined : sessions.chooseProject(root);
}

async function askForFolder(
  title: string,
  project: Project,
  prompt: string,
  mustExist: boolean,
): Promise<string | undefined> {
  const pathOf = (text: string): string => resolve(workingFolder(project), text.trim());
  const validateInput = (text: string): string | undefined => {
    if (text.trim() === '') return 'Name a folder.';
    return mustExist && !existsSync(pathOf(text))
      ? 'There is no such folder. “Belay: Make Eval Cases from History” makes one.'
      : undefined;
  };
  const answer = await vscode.window.showInputBox({ title, prompt, value: SUITE, ignoreFocusOut: true, validateInput });
  return answer === undefined ? undefined : pathOf(answer);
}

async function askForCount(title: string, prompt: string, usual: number): Promise<number | undefined> {
  const validateInput = (text: string): string | undefined =>
    /^\d+$/.test(text.trim()) && Number(text) > 0 ? undefined : 'Give a whole number above 0.';
  const answer = await vscode.window.showInputBox({
    title,
    prompt,
    value: String(usual),
    ignoreFocusOut: true,
    validateInput,
  });
  return answer === undefined ? undefined : Number(answer);
}

async function askForCap(title: string): Promise<{ usd?: number; tokens?: number } | undefined> {
  const capOf = (text: string): { usd?: number; tokens?: number } | undefined => {
    const [, usd, tokens] = /^(?:\$?(\d*\.?\d+)|(\d+) *tokens)$/.exec(text.trim()) ?? [];
    if (Number(usd) > 0) return { usd: Number(usd) };
    return Number(tokens) > 0 ? { tokens: Number(tokens) } : undefined;
  };
  const answer = await vscode.window.showInputBox({
    title,
    prompt: 'How many US dollars may all of it cost? For a model with no known price, write as in "5000000 tokens".',
    value: String(DEFAULT_TUNING.usd),
    ignoreFocusOut: true,
    validateInput: (text) => (capOf(text) ? undefined : 'Give a number above 0, alone or followed by "tokens".'),
  });
  return answer === undefined ? undefined : capOf(answer);
}

function listenerOf(evals: Evals, report: Report): RunListener {
  let [done, total] = [0, 0];
  return {
    onStart(counts) {
      ({ done, total } = counts);
      report(`${done} of ${pluralize(total, 'attempt')} done`);
    },
    onAttemptStart: () => undefined,
    onAttemptEnd: (label, attempt) =>
      report(
        `${++done} of ${pluralize(total, 'attempt')} done. ${label}: ${attempt.outcome}\n${evals.attemptText(attempt)}`.trim(),
      ),
  };
}
