import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import { pathInside } from '../../editor/folders';
import { openDiff } from '../../editor/review/diff';
import type { OpenSession } from '../../editor/sessions/open-session';
import { SANDBOX_ROOT } from '../../sandbox/backend';
import type { FileReference } from '../file-reference';

const MAX_NAMESAKES = 20;
const IN_SANDBOX = new RegExp(`^${SANDBOX_ROOT}/`);

/** Opens a file that the model named. Its lines are those of the proposal, so a file with pending changes opens as that. */
export async function openFile(open: OpenSession, { path: named, line }: FileReference): Promise<void> {
  const { root } = open.session;
  const { files } = await open.review();
  const pending = files.map(({ path }) => path);
  const path = await findFile(root, named.replace(IN_SANDBOX, ''), pending);
  if (path === undefined) return;
  if (pending.includes(path)) return openDiff(open, path, line);
  const selection = line === undefined ? undefined : new vscode.Range(line - 1, 0, line - 1, 0);
  await vscode.commands.executeCommand('vscode.open', vscode.Uri.file(resolve(root, path)), { selection });
}

/** Models often leave out a file's folder. Undefined when the user declines to choose between namesakes. */
async function findFile(root: string, named: string, pending: string[]): Promise<string | undefined> {
  const path = await pathInside(root, resolve(root, named));
  if (path === undefined)
    throw new Problem('usage', `${named} is outside the project.`, 'Links open only files of the project.');
  if (pending.includes(path) || (await stat(resolve(root, path)).catch(() => undefined))?.isFile()) return path;

  const pattern = new vscode.RelativePattern(root, `**/${path.replace(/[[\]*?{}]/g, '[$&]')}`);
  const uris = await vscode.workspace.findFiles(pattern, '**/{node_modules,.git}/**', MAX_NAMESAKES);
  const onDisk = await Promise.all(uris.map(({ fsPath }) => pathInside(root, fsPath)));
  const found = [...new Set([...pending.filter((each) => each.endsWith(`/${path}`)), ...onDisk])].filter(
    (each) => each !== undefined,
  );
  if (found.length === 0) throw new Problem('usage', `The project has no file ${named}.`, 'It may have been moved.');
  return found.length === 1 ? found[0] : vscode.window.showQuickPick(found, { placeHolder: `Which ${named}?` });
}
