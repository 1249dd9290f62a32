import * as vscode from 'vscode';
import { reportProblem } from '../report';
import type { CurrentSession } from './current-session';

/** Brings what the user does to their files into the session's proposal. */
export function registerSyncTriggers(current: CurrentSession): vscode.Disposable {
  const notice = (uris: readonly vscode.Uri[]): void => void current.open?.noticeChanges(uris);
  const watcher = vscode.workspace.createFileSystemWatcher('**');
  const look = (): void => current.open?.noticeOtherPrograms();
  return vscode.Disposable.from(
    watcher,
    watcher.onDidChange(look),
    watcher.onDidCreate(look),
    watcher.onDidDelete(look),
    vscode.workspace.onDidSaveTextDocument(({ uri }) => notice([uri])),
    vscode.workspace.onDidCreateFiles(({ files }) => notice(files)),
    vscode.workspace.onDidDeleteFiles(({ files }) => notice(files)),
    vscode.workspace.onDidRenameFiles(({ files }) => notice(files.flatMap(({ oldUri, newUri }) => [oldUri, newUri]))),
    onRegainedFocus(() => void current.open?.noticeReturn().catch(reportProblem)),
  );
}

/** The window's state also changes when the user falls idle or stirs. */
function onRegainedFocus(listener: () => void): vscode.Disposable {
  let hadFocus = vscode.window.state.focused;
  return vscode.window.onDidChangeWindowState(({ focused }) => {
    if (focused && !hadFocus) listener();
    hadFocus = focused;
  });
}
