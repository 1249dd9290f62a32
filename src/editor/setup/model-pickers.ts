import * as vscode from 'vscode';
import { messageOf } from '../../base/problem';
import { discoverModels, type FoundModel } from '../../harness/llm/providers/discover';
import { listModels } from '../../harness/llm/providers/model-list';
import type { ListedModel } from '../../harness/llm/providers/provider';
import { setupServers } from '../../harness/llm/providers/setup-servers';
import { PROVIDERS, type ProviderInfo } from '../../harness/protocol/providers';
import { pickerText, plain, reportWarning } from '../report';
import { askForKey } from './key-box';
import type { Keys } from './keys';
import { saveModel, settingValue } from './settings';

type ModelItem = vscode.QuickPickItem & { provider?: ProviderInfo; id?: string; found?: FoundModel };

const NO_EDITOR_MODELS = 'No extension offers a model: sign in to GitHub Copilot, or install another provider. ';

/** The models that need no key: the editor's, and those of the servers on this machine. */
export async function findModels(keys: Keys): Promise<FoundModel[]> {
  return discoverModels(setupServers(process.env), keys.editorModels);
}

/**
 * Asks for a model, then for whatever else it needs. Resolves to whether one was chosen. `source` is the id of a
 * provider whose models were found, and narrows the choice to those.
 */
export async function chooseModel(keys: Keys, source?: unknown): Promise<boolean> {
  const servers = setupServers(process.env);
  const { provider, id: suggested, found } = (await pickModel(findModels(keys), source)) ?? {};
  if (found) await saveModel(`${found.provider.id}/${found.model.id}`, found.baseUrl);
  if (!provider) return found !== undefined;

  let baseUrl = savedUrl(provider);
  if (provider.exampleUrl) {
    baseUrl = await askForUrl(provider, baseUrl);
    if (!baseUrl) return false;
  }
  const address = baseUrl ?? servers.get(provider.id);
  if (provider.needsKey && !(await keys.get(provider.id))) await enterKey(keys, provider, address);
  const canList = address !== undefined || provider.format === 'editor';
  const id =
    suggested ?? (await pickListed(provider, canList ? listModels(provider, address, keys) : Promise.resolve([])));
  if (!id) return false;
  await saveModel(`${provider.id}/${id}`, address === provider.baseUrl ? undefined : address);
  return true;
}

async function pickModel(finding: Promise<FoundModel[]>, source: unknown): Promise<ModelItem | undefined> {
  const inUse = String(settingValue('model'));
  const options = { title: 'Choose Model', placeHolder: 'Search models', matchOnDescription: true };
  const narrowed = typeof source === 'string' ? (await finding).filter(({ provider }) => provider.id === source) : [];
  if (narrowed.length === 1) return foundItems(narrowed).at(-1);
  if (narrowed.length > 1) return vscode.window.showQuickPick(foundItems(narrowed), options);
  const listed = PROVIDERS.flatMap((provider) => modelItems(provider, inUse));
  const items = finding.then((found) => [...foundItems(found), ...listed]);
  return vscode.window.showQuickPick(items, options);
}

function foundItems(models: FoundModel[]): ModelItem[] {
  const items = models.map((found) => {
    const { label, description } = listedItem(found.model);
    const source = found.provider.format === 'editor' ? 'VS Code' : found.provider.label;
    return { label, description: [source, description].filter(Boolean).join(' · '), found };
  });
  return items.length > 0
    ? [{ label: 'found, no key needed', kind: vscode.QuickPickItemKind.Separator }, ...items]
    : [];
}

/** The user's base URL belongs to the provider of their model, and to no other. */
function savedUrl(provider: ProviderInfo): string | undefined {
  const url = settingValue('baseUrl');
  return String(settingValue('model')).startsWith(`${provider.id}/`) && typeof url === 'string' ? url : undefined;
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
  return ask({ title, prompt: `${plain(reason)}Enter the model’s id.` });
}

function listedItem({ id, name, facts: { contextWindow, images } }: ListedModel): ModelItem {
  const notes = [name, contextWindow && `${contextWindow.toLocaleString('en-US')} tokens`, images && 'images'];
  return { label: pickerText(id), description: pickerText(notes.filter(Boolean).join(' · ')), id };
}

/** Asks which provider the key is for, unless `providerId` says so. */
export async function setKey(keys: Keys, providerId?: unknown): Promise<void> {
  const takingKeys = PROVIDERS.filter(({ keyVariable }) => keyVariable);
  const provider = takingKeys.find(({ id }) => id === providerId) ?? (await pickProvider(takingKeys, 'Set API Key'));
  if (provider) await enterKey(keys, provider, savedUrl(provider) ?? setupServers(process.env).get(provider.id));
}

async function enterKey(keys: Keys, provider: ProviderInfo, baseUrl: string | undefined): Promise<void> {
  const { key, verdict } = (await askForKey(provider, baseUrl)) ?? {};
  if (!key) return;
  await keys.set(provider.id, key);
  const saved = `Saved the key for ${provider.label}`;
  if (verdict?.outcome === 'untested') reportWarning(`${saved}, but could not test it. ${verdict.reason}`);
  else vscode.window.setStatusBarMessage(`$(check) ${saved}`, 5000);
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
