import * as vscode from 'vscode';
import { registerProjectFolder } from '../base/files/host-programs';
import { createHarness, defaultOptions, type Harness } from '../harness/harness';
import type { KeySource } from '../harness/llm/providers/provider';
import { languageServers } from './analysis';
import { proxySetting } from './palette/ports';
import { reportWarning } from './report';
import { readLimits } from './setup/settings';

/** Most of Belay's code comes with this file, so it is imported only on first use. */
export function openHarness(assets: string, keys: KeySource): Harness {
  // The engine is reached before any session names its folder.
  const registerFolders = (): void =>
    vscode.workspace.workspaceFolders?.forEach(({ uri }) => registerProjectFolder(uri.fsPath));
  registerFolders();
  vscode.workspace.onDidChangeWorkspaceFolders(registerFolders);
  const harness = createHarness({
    ...defaultOptions(process.env, assets),
    keys,
    canAsk: true,
    isTrusted: () => vscode.workspace.isTrusted,
    proxy: proxySetting,
    limits: readLimits,
    warn: reportWarning,
    languageServers,
  });
  // Nobody asked for this, so a failure is not shown; Clean Up reports it.
  harness.sweepOrphans().catch(() => undefined);
  return harness;
}
