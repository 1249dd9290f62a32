import * as vscode from 'vscode';
import { registerProjectFolder } from '../../base/files/host-programs';
import {
  createHarness,
  defaultOptions,
  type Harness,
  type HarnessOptions,
  type KeySource,
} from '../../harness/harness';
import { readLimits } from '../setup/settings';
import { reportWarning } from '../ui';
import { languageServers } from './language-servers';

/** Creates the harness. This file pulls in most of Belay's code, so it is imported only on first use. */
export function openHarness(assets: string, keys: KeySource): Harness {
  // Belay never runs a host program from inside a project folder. Register the folders now, because Docker's programs
  // are looked up before any session has named its folder.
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
  // The user did not ask for this sweep, so a failure is not shown; Clean Up reports it.
  harness.sweepOrphans().catch(() => undefined);
  return harness;
}

/** Reads only the user's own settings: a repository's settings must not choose where the sandbox's traffic goes. */
function proxySetting(): ReturnType<NonNullable<HarnessOptions['proxy']>> {
  const http = vscode.workspace.getConfiguration('http');
  const [url, noProxy] = ['proxy', 'noProxy'].map((name) => http.inspect(name)?.globalValue);
  return {
    url: typeof url === 'string' ? url.trim() : undefined,
    noProxy: Array.isArray(noProxy) ? noProxy.map(String) : undefined,
  };
}
