import * as vscode from 'vscode';
import type * as z from 'zod';
import { Problem } from '../../base/problem';
import {
  DEFAULT_MODEL,
  EFFORTS,
  MAX_IDLE_SECONDS,
  SANDBOXES,
  settingsSchema,
  type LimitSettings,
  type Settings,
} from '../../harness/protocol/settings';

const EXPECTED: Record<string, string> = {
  effort: `one of ${EFFORTS.join(', ')}`,
  contextWindow: 'a whole number above 0',
  idleSeconds: `a number above 0, up to ${MAX_IDLE_SECONDS}`,
  sandbox: SANDBOXES.join(' or '),
  judge: 'true or false',
  subagents: 'true or false',
  maxSteps: 'a whole number above 0',
  maxTime: 'a number above 0',
  maxCost: 'a number above 0',
  maxDailyCost: 'a number above 0',
};

/**
 * The manifest gives every setting application scope, so VS Code takes it from the user's own settings alone. Machine
 * scope would not do: a repository's devcontainer.json can write those.
 */
export function readSettings(): Settings {
  return checked(settingsSchema, {
    model: settingValue('model') ?? DEFAULT_MODEL,
    baseUrl: settingValue('baseUrl'),
    effort: settingValue('effort'),
    contextWindow: settingValue('contextWindow'),
    idleSeconds: settingValue('idleSeconds'),
    sandbox: settingValue('sandbox'),
    image: settingValue('image'),
    judge: explicitValue('judge'),
    subagents: settingValue('subagents'),
  });
}

/** The editor's `files.encoding`, unless that is UTF-8. With a file, the encoding that it is open in comes first. */
export function editorEncoding(file?: vscode.Uri): string | undefined {
  const files = vscode.workspace.getConfiguration('files', file);
  const document = vscode.workspace.textDocuments.find(({ uri }) => uri.toString() === file?.toString());
  const chosen = [files.get('autoGuessEncoding') ? undefined : document?.encoding, files.get('encoding')];
  return chosen.find((name): name is string => typeof name === 'string' && /^(?!utf8)./.test(name));
}

/** Only those that are set. */
export function readLimits(): LimitSettings {
  const names = ['maxSteps', 'maxTime', 'maxCost', 'maxDailyCost'] as const;
  const set = names.map((name) => [name, explicitValue(name)]).filter(([, value]) => value !== undefined);
  return checked(settingsSchema.partial(), Object.fromEntries(set));
}

/** For a setting whose default in the manifest must not outrank config.json. */
function explicitValue(name: keyof Settings): unknown {
  return vscode.workspace.getConfiguration('belay').inspect(name)?.globalValue ?? undefined;
}

function checked<Value>(schema: z.ZodType<Value>, values: unknown): Value {
  const parsed = schema.safeParse(values);
  if (parsed.success) return parsed.data;
  const name = String(parsed.error.issues[0]?.path[0]);
  const expected = EXPECTED[name] ?? 'text';
  throw new Problem('config', `The setting belay.${name} must be ${expected}.`, 'Correct it in Settings.');
}

/** Both at once, so that one provider's key is never sent to the address that was meant for another. */
export async function saveModel(model: string, baseUrl: string | undefined): Promise<void> {
  const configuration = vscode.workspace.getConfiguration('belay');
  await Promise.all([
    model !== settingValue('model') &&
      configuration.update('contextWindow', undefined, vscode.ConfigurationTarget.Global),
    configuration.update('baseUrl', baseUrl, vscode.ConfigurationTarget.Global),
    configuration.update('model', model, vscode.ConfigurationTarget.Global),
  ]);
}

/** A blank setting counts as absent. */
export function settingValue(name: keyof Settings): unknown {
  const value = vscode.workspace.getConfiguration('belay').get(name) ?? undefined;
  return typeof value === 'string' ? value.trim() || undefined : value;
}
