import * as vscode from 'vscode';
import { toProblem } from '../../base/problem';
import type { FoundModel } from '../../harness/harness';
import type { Progress } from '../../harness/protocol/events';
import type { SandboxStep, Setup } from '../../harness/protocol/panel-messages';
import { parseModel } from '../../harness/protocol/providers';
import { SANDBOXES, type Settings } from '../../harness/protocol/settings';
import type { CurrentSession } from '../sessions/current-session';
import type { OpenSessions } from '../sessions/open-sessions';
import type { Keys } from '../setup/keys';
import { chooseModel, removeKey, setKey } from '../setup/model-pickers';
import { readSettings, settingValue } from '../setup/settings';
import { notificationText, registerCommand, reportWarning } from '../ui';

const HAS_ACCEPTED = 'hasAccepted';
const ENGINE_TIMEOUT_MS = 15_000;

/**
 * Tracks a new user's setup steps, for the empty panel and for the walkthrough, which ticks its steps by the context
 * keys set here. It contacts nothing until `progress` is called, so it does not slow down activation.
 */
export class FirstRun implements vscode.Disposable {
  private found?: FoundModel[];
  private sandbox?: SandboxStep;
  private readonly done = new Set<string>();
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  private readonly subscriptions: vscode.Disposable;

  constructor(
    private readonly sessions: OpenSessions,
    private readonly keys: Keys,
    private readonly memory: vscode.Memento,
  ) {
    this.subscriptions = vscode.Disposable.from(
      this.changed,
      sessions.onDidLog(([, { type }]) => {
        if (type === 'reply') this.markDone('hasModel');
        if (type === 'copy_created' && !this.isOver)
          this.setSandbox({ state: 'ready', text: 'A sandbox has started.' });
        if (type === 'accepted' && !this.isOver) void memory.update(HAS_ACCEPTED, true);
        if (type === 'accepted') this.markDone('hasAccepted');
      }),
      vscode.lm.onDidChangeChatModels(() => this.lookAgain()),
      // The user may have been away starting Docker or a model server.
      vscode.window.onDidChangeWindowState(({ focused }) => focused && this.lookAgain()),
      vscode.workspace.onDidChangeConfiguration((event) => {
        if (event.affectsConfiguration('belay.sandbox') && this.sandbox) void this.findEngine();
      }),
    );
  }

  /**
   * Returns the steps as far as they are known, or undefined once setup is complete. It also starts looking for models
   * and a container engine, and `onDidChange` fires when a search ends.
   */
  async progress(): Promise<Setup | undefined> {
    const hasModel = await this.hasModel();
    if (hasModel) this.markDone('hasModel');
    else if (!this.found) void this.findModels();
    if (this.isOver) this.markDone('hasAccepted');
    else if (!this.sandbox) void this.findEngine();
    if (hasModel && this.isOver) return undefined;
    const sources = hasModel ? [] : sourcesOf(this.found ?? []);
    return { hasModel, sources, sandbox: this.isOver ? undefined : this.sandbox };
  }

  setSandbox(step: SandboxStep): void {
    this.sandbox = step;
    if (step.state === 'found' || step.state === 'ready') this.markDone('hasSandbox');
    this.changed.fire();
  }

  async findEngine(): Promise<void> {
    const chosen = chosenSandbox();
    const before = (this.sandbox ??= { state: 'checking', text: 'Looking for a container engine…' });
    let step: SandboxStep;
    try {
      const harness = await this.sessions.load();
      step = { state: 'found', text: await harness.describeSandbox(chosen, AbortSignal.timeout(ENGINE_TIMEOUT_MS)) };
    } catch (error) {
      const { code, message, nextStep } = toProblem(error);
      step = {
        state: code === 'sandbox_failed' || code === 'config' ? 'failed' : 'no_engine',
        text: message,
        nextStep,
      };
    }
    if (this.sandbox === before && chosen === chosenSandbox()) this.setSandbox(step);
  }

  dispose(): void {
    this.subscriptions.dispose();
  }

  get isOver(): boolean {
    return this.memory.get(HAS_ACCEPTED) === true;
  }

  private async hasModel(): Promise<boolean> {
    try {
      const { model, baseUrl } = readSettings();
      const { provider } = parseModel(model);
      const hasServer = baseUrl !== undefined || !(provider.exampleUrl ?? provider.login);
      if (hasServer && (!provider.needsKey || (await this.keys.get(provider.id)))) return true;
      // The user's config or variables may have the rest. Only the harness reads those, so it is asked last.
      return !(await (await this.sessions.load()).models.obstacle(provider, baseUrl));
    } catch {
      // A setting is invalid. The panel's status reports which one.
      return false;
    }
  }

  private async findModels(): Promise<void> {
    this.found ??= [];
    // A failure is ignored here, because the Choose Model command reports it.
    this.found = await this.sessions
      .load()
      .then(({ models }) => models.discover())
      .catch(() => []);
    this.changed.fire();
  }

  private lookAgain(): void {
    if (this.found) void this.hasModel().then((hasModel) => (hasModel ? undefined : this.findModels()));
    if (this.sandbox?.state === 'no_engine') void this.findEngine();
  }

  private markDone(step: 'hasModel' | 'hasSandbox' | 'hasAccepted'): void {
    if (!this.done.has(step)) void vscode.commands.executeCommand('setContext', `belay.${step}`, true);
    this.done.add(step);
  }
}

function sourcesOf(found: FoundModel[]): Setup['sources'] {
  return [...new Set(found.map(({ provider }) => provider))].map((provider) => {
    const names = found.filter((each) => each.provider === provider).map(({ model }) => model.name ?? model.id);
    const label = provider.format === 'editor' ? 'VS Code' : provider.label;
    return { provider: provider.id, label, count: names.length, only: names.length === 1 ? names[0] : undefined };
  });
}

function chosenSandbox(): Settings['sandbox'] {
  return SANDBOXES.find((name) => name === settingValue('sandbox'));
}

/** The commands behind the walkthrough's steps. */
export function registerSetup(current: CurrentSession, keys: Keys, firstRun: FirstRun): vscode.Disposable {
  const { sessions } = current;
  return vscode.Disposable.from(
    registerCommand('belay.getStarted', async () => {
      await vscode.commands.executeCommand('workbench.action.openWalkthrough', 'belay.belay#start', false);
      await Promise.all([firstRun.findEngine(), firstRun.progress()]);
    }),
    registerCommand('belay.chooseModel', async (source?: unknown) => {
      if (await chooseModel((await sessions.load()).models, keys, source)) current.useSettings();
      await firstRun.progress();
    }),
    registerCommand('belay.setApiKey', async (provider?: unknown) => {
      await setKey((await sessions.load()).models, keys, provider);
      await firstRun.progress();
    }),
    registerCommand('belay.removeApiKey', () => removeKey(keys)),
    registerCommand('belay.prepareSandbox', () => prepareSandbox(sessions, firstRun)),
  );
}

/** Finds the engine, pulls the project's image and starts a sandbox once, so that the first task need not wait. */
async function prepareSandbox(sessions: OpenSessions, firstRun: FirstRun): Promise<void> {
  const cancel = new AbortController();
  const options = { location: vscode.ProgressLocation.Notification, title: 'Belay', cancellable: true };
  const findings = await vscode.window.withProgress(options, async (bar, token) => {
    token.onCancellationRequested(() => cancel.abort());
    let percent = 0;
    const onProgress = ({ label, done, total }: Progress): void => {
      // The total of an image pull grows as layers are discovered, but VS Code's progress bar cannot move back.
      const increment = total ? Math.max(0, (100 * (done ?? 0)) / total - percent) : undefined;
      percent += increment ?? 0;
      bar.report({ message: notificationText(label), increment });
      firstRun.setSandbox({ state: 'preparing', text: label, done, total });
    };
    onProgress({ label: 'Checking the sandbox' });
    const root = vscode.workspace.workspaceFolders?.find(({ uri }) => uri.scheme === 'file')?.uri.fsPath;
    try {
      const harness = await sessions.load();
      return await harness.doctor({ root, settings: readSettings, signal: cancel.signal, onProgress, onFinding() {} });
    } catch (error) {
      await firstRun.findEngine();
      if (!cancel.signal.aborted) throw error;
      return undefined;
    }
  });
  if (!findings) return;
  if (findings.some(({ part, status }) => part === 'sandbox' && status === 'ok')) {
    firstRun.setSandbox({ state: 'ready', text: 'The sandbox is ready.' });
    return void vscode.window.setStatusBarMessage('$(check) Belay’s sandbox is ready', 5000);
  }
  const failure = findings.findLast(({ part, status }) => status === 'failed' && part !== 'model');
  const { part, detail: text = 'The sandbox did not start.', nextStep = '' } = failure ?? {};
  firstRun.setSandbox({ state: part === 'engine' ? 'no_engine' : 'failed', text, nextStep });
  reportWarning(`${text} ${nextStep}`);
}
