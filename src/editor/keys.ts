import type * as vscode from 'vscode';
import type { KeySource } from '../harness/providers/provider';
import { languageModels } from './language-model';

/** API keys, one for each provider, in the editor's secret storage. */
export class Keys implements KeySource {
  readonly editorModels = languageModels;

  constructor(private readonly secrets: vscode.SecretStorage) {}

  get vault(): vscode.SecretStorage {
    return this.secrets;
  }

  async get(provider: string): Promise<string | undefined> {
    return this.secrets.get(secretName(provider));
  }

  async set(provider: string, key: string): Promise<void> {
    await this.secrets.store(secretName(provider), key);
  }

  async remove(provider: string): Promise<void> {
    await this.secrets.delete(secretName(provider));
  }

  onDidChange(listener: () => void): vscode.Disposable {
    return this.secrets.onDidChange(listener);
  }

  howToSet(): string {
    return 'Enter a key with “Belay: Set API Key”. It never enters the container.';
  }
}

function secretName(provider: string): string {
  return `key.${provider}`;
}
