import * as vscode from 'vscode';
import type { FileChange } from '../../harness/protocol/review';
import type { PendingReview } from './pending';

const STATUS_SCHEME = 'belay-status';

/** Marks the user's files that have changes waiting, and gives each row of the Changes view its status letter. */
export function registerFileBadges(pending: PendingReview): vscode.Disposable {
  const changed = new vscode.EventEmitter<vscode.Uri[]>();
  let marked = new Set<string>();
  const listener = pending.onDidChange(() => {
    const [before, { now }] = [marked, pending];
    marked = new Set(now ? [...now.byLivePath.keys()].map((path) => `${now.root.fsPath}/${path}`) : []);
    const differing = [...before, ...marked].filter((path) => before.has(path) !== marked.has(path));
    // Past 250 at once, VS Code would tell only some of them.
    for (let at = 0; at < differing.length; at += 250) {
      changed.fire(differing.slice(at, at + 250).map((path) => vscode.Uri.file(path)));
    }
  });
  const provider = vscode.window.registerFileDecorationProvider({
    onDidChangeFileDecorations: changed.event,
    provideFileDecoration(uri) {
      if (pending.fileAt(uri)) return { badge: '◆', tooltip: 'Belay has changes waiting', propagate: true };
      if (uri.scheme !== STATUS_SCHEME) return undefined;
      const color = new vscode.ThemeColor(`gitDecoration.${uri.query}ResourceForeground`);
      return { badge: uri.query.charAt(0).toUpperCase(), color };
    },
  });
  return vscode.Disposable.from(provider, listener, changed);
}

/** Gives a row its file type's icon and its status letter. A real document's URI would bring its padlock too. */
export function statusUri({ path, status }: FileChange): vscode.Uri {
  return vscode.Uri.from({ scheme: STATUS_SCHEME, path: `/${path}`, query: status });
}
