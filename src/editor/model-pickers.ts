import * as vscode from 'vscode';
import { PROVIDERS, type ProviderInfo } from '../harness/providers/catalog';
import { listModels } from '../harness/providers/model-list';
import type { ListedModel } from '../harness/providers/provider';
import { messageOf } from '../problem';
import type { Keys } from './keys';
import { saveModel, settingValue } from './settings';

type ModelItem = vscode.QuickPickItem & { provider?: ProviderInfo; id?: string };

const NO_EDITOR_MODELS = 'No extension offers a model: sign in to GitHub Copilot, or install another provider. ';

/** Asks for a model, then for whatever else it needs. Resolves to whether one was chosen. */
export async function chooseModel(keys: Keys): Promise<boolean> {
  const inUse = String(settingValue('model'));
  const items = PROVIDERS.flatMap((provider) => modelItems(provider, inUse));
  const options = { title: 'Choose Model', placeHolder: 'Search models', matchOnDescription: true };
  const { provider, id: suggested } = (await vscode.window.showQuickPick(items, options)) ?? {};
  if (!provider) return false;

  const savedUrl = settingValue('baseUrl');
  let baseUrl = inUse.startsWith(`${provider.id}/`) && typeof savedUrl === 'string' ? savedUrl : undefined;
  if (provider.exampleUrl) {
    baseUrl = await askForUrl(provider, baseUrl);
    if (!baseUrl) return false;
  }
  if (provider.needsKey && !(await keys.get(provider.id))) await setKey(keys, provider.id);
  const id = suggested ?? (await pickListed(provider, listModels(provider, baseUrl, keys)));
  if (!id) return false;
  await saveModel(`${provider.id}/${id}`, baseUrl);
  return true;
}

/** An id can always be typed: a list may fail, be empty, or lack the model. */
async function pickListed(provider: ProviderInfo, listing: Promise<ListedModel[]>): Promise<string | undefined> {
  const title = `Model for ${provider.label}`;
  const noList = new vscode.CancellationTokenSource();
  let reason = '';
  const items = listing
    .then((models) => {
      if (models.length === 0)
        reason = provider.format === 'editor' ? NO_EDITOR_MODELS : 'The server lists no models. ';
      return models.map(listedItem);
    })
    .catch((error: unknown) => {
      reason = `${messageOf(error)} `;
      return [];
    })
    .then((listed): ModelItem[] => {
      if (listed.length === 0) noList.cancel();
      return [...listed, { label: 'Enter a model id…', alwaysShow: true }];
    });
  const options = { title, placeHolder: 'Search its models', matchOnDescription: true, ignoreFocusOut: true };
  const picked = await vscode.window.showQuickPick(items, options, noList.token);
  if (picked?.id || (!picked && !reason)) return picked?.id;
  // An input box renders links in its prompt, and the reason may quote a server.
  return ask({ title, prompt: `${reason.replaceAll('](', '] (')}Enter the model’s id.` });
}

function listedItem({ id, name, facts: { contextWindow, images } }: ListedModel): ModelItem {
  const notes = [name, contextWindow && `${contextWindow.toLocaleString('en-US')} tokens`, images && 'images'];
  return { label: id, description: notes.filter(Boolean).join(' · '), id };
}

/** Asks which provider the key is for, unless `providerId` says so. */
export async function setKey(keys: Keys, providerId?: unknown): Promise<void> {
  const takingKeys = PROVIDERS.filter(({ keyVariable }) => keyVariable);
  const provider = takingKeys.find(({ id }) => id === providerId) ?? (await pickProvider(takingKeys, 'Set API Key'));
  if (!provider) return;
  const key = await ask({
    title: `API Key for ${provider.label}`,
    prompt: 'It is kept in the editor’s secret storage, and never enters the container.',
    password: true,
    validateInput: (text) => (/[^!-~]/.test(text.trim()) ? 'A key has only ASCII characters, and no spaces.' : null),
  });
  if (!key) return;
  await keys.set(provider.id, key);
  vscode.window.setStatusBarMessage(`$(check) Saved the key for ${provider.label}`, 5000);
}

export async function removeKey(keys: Keys): Promise<void> {
  const saved = await Promise.all(PROVIDERS.map(({ id }) => keys.get(id)));
  const withKeys = PROVIDERS.filter((_, index) => saved[index]);
  if (withKeys.length === 0) return void vscode.window.showInformationMessage('Belay has no API key saved.');
  const provider = await pickProvider(withKeys, 'Remove API Key');
  if (!provider) return;
  await keys.remove(provider.id);
  vscode.window.setStatusBarMessage(`$(check) Removed the key for ${provider.label}`, 5000);
}

function modelItems(provider: ProviderInfo, inUse: string): ModelItem[] {
  const own = inUse.startsWith(`${provider.id}/`) ? inUse.slice(provider.id.length + 1) : undefined;
  const ids = new Set([...provider.suggestedModels, ...(own ? [own] : [])]);
  return [
    { label: provider.label, kind: vscode.QuickPickItemKind.Separator },
    ...[...ids].map((id) => ({ label: id, description: id === own ? 'in use' : undefined, provider, id })),
    { label: ids.size > 0 ? 'More models…' : 'Choose a model…', description: provider.label, provider },
  ];
}

async function pickProvider(providers: readonly ProviderInfo[], title: string): Promise<ProviderInfo | undefined> {
  const items = providers.map((provider) => ({ label: provider.label, description: `${provider.id}/…`, provider }));
  return (await vscode.window.showQuickPick(items, { title, placeHolder: 'Which provider?' }))?.provider;
}

function askForUrl(provider: ProviderInfo, value: string | undefined): Promise<string | undefined> {
  const isWebAddress = (text: string): boolean => /^https?:\/\//i.test(text) && URL.canParse(text);
  return ask({
    title: `URL of ${provider.label}`,
    prompt: `The server’s base URL.${provider.needsKey ? '' : ' If it needs a key, run “Belay: Set API Key” afterwards.'}`,
    placeHolder: provider.exampleUrl,
    value,
    validateInput: (text) => (isWebAddress(text.trim()) ? null : 'Enter a URL that starts with http:// or https://.'),
  });
}

/** The box stays open while the user is away, fetching the answer. */
async function ask(options: vscode.InputBoxOptions): Promise<string | undefined> {
  return (await vscode.window.showInputBox({ ...options, ignoreFocusOut: true }))?.trim();
}
