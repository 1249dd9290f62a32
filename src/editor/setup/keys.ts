import * as vscode from 'vscode';
import type { KeySource } from '../../harness/harness';
import { languageModels } from './language-model';

/** API keys, one for each provider, in the editor's secret storage. */
export class Keys implements KeySource, vscode.Disposable {
  readonly editorModels = languageModels;
  /**
   * Caches the API keys, because each turn asks for every provider's, and each lookup is a round trip to the window.
   */
  private readonly known = new Map<string, string | undefined>();
  private changes = 0;
  private readonly subscription: vscode.Disposable;

  constructor(private readonly secrets: vscode.SecretStorage) {
    this.subscription = vscode.Disposable.from(
      secrets.onDidChange(() => this.forget()),
      // Clear the cache when the window loses focus, because VS Code in a browser may not report an API key set in
      // another tab.
      vscode.window.onDidChangeWindowState(({ focused }) => focused || this.forget()),
    );
  }

  get vault(): vscode.SecretStorage {
    return this.secrets;
  }

  async get(provider: string): Promise<string | undefined> {
    if (this.known.has(provider)) return this.known.get(provider);
    const { changes } = this;
    const key = await this.secrets.get(secretName(provider));
    if (changes === this.changes) this.known.set(provider, key);
    return key;
  }

  async set(provider: string, key: string): Promise<void> {
    await this.secrets.store(secretName(provider), key);
    this.forget();
  }

  async remove(provider: string): Promise<void> {
    await this.secrets.delete(secretName(provider));
    this.forget();
  }

  /** The listener gets the provider's id, unless the secret that changed is not an API key. */
  onDidChange(listener: (provider: string | undefined) => void): vscode.Disposable {
    return this.secrets.onDidChange(({ key }) => listener(/^key\.(.+)/.exec(key)?.[1]));
  }

  howToSet(): string {
    return 'Enter a key with “Belay: Set API Key”. It never enters the container.';
  }

  dispose(): void {
    this.subscription.dispose();
  }

  private forget(): void {
    this.changes++;
    this.known.clear();
  }
}

function secretName(provider: string): string {
  return `key.${provider}`;
}
