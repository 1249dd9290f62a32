import * as vscode from 'vscode';
import { DEFAULT_MAX_STEPS, DEFAULT_MODEL, settingsSchema, type Settings } from '../harness/protocol/settings';
import { Problem } from '../problem';

/**
 * The manifest gives every setting application scope, so VS Code takes it from the user's own settings alone. Machine
 * scope would not do: a repository's devcontainer.json can write those.
 */
export function readSettings(): Settings {
  const parsed = settingsSchema.safeParse({
    model: settingValue('model') ?? DEFAULT_MODEL,
    baseUrl: settingValue('baseUrl'),
    sandbox: settingValue('sandbox'),
    image: settingValue('image'),
    maxSteps: settingValue('maxSteps') ?? DEFAULT_MAX_STEPS,
  });
  if (parsed.success) return parsed.data;
  const name = String(parsed.error.issues[0]?.path[0]);
  const expected = name === 'maxSteps' ? 'a whole number above 0' : name === 'sandbox' ? 'docker or local' : 'text';
  throw new Problem('config', `The setting belay.${name} must be ${expected}.`, 'Correct it in Settings.');
}

/** Both at once, so that one provider's key is never sent to the address that was meant for another. */
export async function saveModel(model: string, baseUrl: string | undefined): Promise<void> {
  const configuration = vscode.workspace.getConfiguration('belay');
  await Promise.all([
    configuration.update('baseUrl', baseUrl, vscode.ConfigurationTarget.Global),
    configuration.update('model', model, vscode.ConfigurationTarget.Global),
  ]);
}

/** A blank setting counts as absent. */
export function settingValue(name: keyof Settings): unknown {
  const value = vscode.workspace.getConfiguration('belay').get(name) ?? undefined;
  return typeof value === 'string' ? value.trim() || undefined : value;
}
