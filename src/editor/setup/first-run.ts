import * as vscode from 'vscode';
import { toProblem } from '../../base/problem';
import type { FoundModel } from '../../harness/llm/providers/discover';
import { parseModel } from '../../harness/protocol/providers';
import { SANDBOXES, type Settings } from '../../harness/protocol/settings';
import type { SandboxStep, Setup } from '../../webview/setup-messages';
import type { OpenSessions } from '../sessions/open-sessions';
import type { Keys } from './keys';
import { readSettings, settingValue } from './settings';

const HAS_ACCEPTED = 'hasAccepted';
const ENGINE_PATIENCE_MS = 15_000;

/**
 * How far a newcomer has come, for the empty panel and for the walkthrough, whose steps tick on the context keys set
 * here. It contacts nothing until `look` is called, so activation does not pay for it.
 */
export class FirstRun implements vscode.Disposable {
  private found?: FoundModel[];
  private sandbox?: SandboxStep;
  private readonly ticked = new Set<string>();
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
        if (type === 'reply') this.tick('hasModel');
        if (type === 'copy_created' && !this.isOver)
          this.setSandbox({ state: 'ready', text: 'A sandbox has started.' });
        if (type === 'accepted' && !this.isOver) void memory.update(HAS_ACCEPTED, true);
        if (type === 'accepted') this.tick('hasAccepted');
      }),
      vscode.lm.onDidChangeChatModels(() => this.lookAgain()),
      // The user may have been away starting Docker or a model server.
      vscode.window.onDidChangeWindowState(({ focused }) => focused && this.lookAgain()),
      vscode.workspace.onDidChangeConfiguration((event) => {
        if (event.affectsConfiguration('belay.sandbox') && this.sandbox) void this.findEngine();
      }),
    );
  }

  /** What is known now. What has not been looked for is looked for meanwhile, and `onDidChange` tells of it. */
  async look(): Promise<Setup | undefined> {
    const hasModel = await this.hasModel();
    if (hasModel) this.tick('hasModel');
    else if (!this.found) void this.findModels();
    if (this.isOver) this.tick('hasAccepted');
    else if (!this.sandbox) void this.findEngine();
    if (hasModel && this.isOver) return undefined;
    const sources = hasModel ? [] : sourcesOf(this.found ?? []);
    return { hasModel, sources, sandbox: this.isOver ? undefined : this.sandbox };
  }

  setSandbox(step: SandboxStep): void {
    this.sandbox = step;
    if (step.state === 'found' || step.state === 'ready') this.tick('hasSandbox');
    this.changed.fire();
  }

  async findEngine(): Promise<void> {
    const chosen = chosenSandbox();
    const before = (this.sandbox ??= { state: 'checking', text: 'Looking for a container engine…' });
    let step: SandboxStep;
    try {
      const harness = await this.sessions.load();
      step = { state: 'found', text: await harness.describeSandbox(chosen, AbortSignal.timeout(ENGINE_PATIENCE_MS)) };
    } catch (error) {
      const { message, nextStep } = toProblem(error);
      step = { state: 'no_engine', text: message, nextStep };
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
      if (provider.exampleUrl && !baseUrl) return false;
      return !provider.needsKey || !!(await this.keys.get(provider.id));
    } catch {
      // The panel names the setting that is wrong.
      return false;
    }
  }

  private async findModels(): Promise<void> {
    this.found ??= [];
    const { findModels } = await import('./model-pickers');
    // Choose Model reports why discovery fails.
    this.found = await findModels(this.keys).catch(() => []);
    this.changed.fire();
  }

  private lookAgain(): void {
    if (this.found) void this.hasModel().then((hasModel) => (hasModel ? undefined : this.findModels()));
    if (this.sandbox?.state === 'no_engine') void this.findEngine();
  }

  private tick(step: 'hasModel' | 'hasSandbox' | 'hasAccepted'): void {
    if (!this.ticked.has(step)) void vscode.commands.executeCommand('setContext', `belay.${step}`, true);
    this.ticked.add(step);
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
