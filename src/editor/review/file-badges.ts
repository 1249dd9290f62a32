import * as vscode from 'vscode';
import type { FileChange } from '../../harness/protocol/review';
import { addressOf, reviewUri } from './address';
import type { PendingReview } from './pending';

/** Marks the user's files that have changes waiting, and gives each row of the Changes view its status letter. */
export function registerFileBadges(pending: PendingReview): vscode.Disposable {
  const changed = new vscode.EventEmitter<vscode.Uri[]>();
  let marked = new Map<string, vscode.Uri[]>();
  const listener = pending.onDidChange(() => {
    const before = marked;
    marked = new Map();
    if (pending.now) {
      const { open, review, root } = pending.now;
      const sessionId = open.session.id;
      for (const { path, oldPath = path, status } of review.files) {
        const key = [sessionId, status, path, oldPath].join('\0');
        const uris = before.get(key);
        marked.set(key, uris ?? [vscode.Uri.joinPath(root, oldPath), reviewUri({ sessionId, side: 'proposed', path })]);
      }
    }
    const differing = [...before, ...marked].filter(([key]) => before.has(key) !== marked.has(key));
    // Past 250 at once, VS Code would tell only some of them.
    for (let at = 0; at < differing.length; at += 100) {
      changed.fire(differing.slice(at, at + 100).flatMap(([, uris]) => uris));
    }
  });
  const provider = vscode.window.registerFileDecorationProvider({
    onDidChangeFileDecorations: changed.event,
    provideFileDecoration(uri) {
      if (pending.fileAt(uri)) return { badge: '◆', tooltip: 'Belay has changes waiting', propagate: true };
      const address = addressOf(uri);
      if (!address || address.sessionId !== pending.now?.open.session.id) return undefined;
      const file = pending.now.review.files.find(({ path }) => path === address.path);
      return file && statusBadge(file);
    },
  });
  return vscode.Disposable.from(provider, listener, changed);
}

function statusBadge({ status }: FileChange): vscode.FileDecoration {
  const color = new vscode.ThemeColor(`gitDecoration.${status}ResourceForeground`);
  return { badge: status.charAt(0).toUpperCase(), color };
}
