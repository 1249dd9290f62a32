import * as vscode from 'vscode';
import { workingFolder } from '../../base/files/project';
import type { FileChange, OpenConflict, Review } from '../../harness/protocol/review';
import type { CurrentSession } from '../sessions/current-session';
import type { WatchedSession } from '../sessions/watched-session';
import { notificationText, problemText } from '../ui';
import { pathInside } from '../workspace';
import type { ViewedFiles } from './viewed';

interface Pending {
  open: WatchedSession;
  review: Review;
  /** The user's own file at a path, as the workspace names it, which may be through a link. */
  uriOf: (path: string) => vscode.Uri;
  /** The pending changes by the `fsPath` of the user's own file, which for a rename has the old path. */
  byLiveFile: Map<string, FileChange>;
}

/** Caches the current session's review, for views that need it synchronously. Refreshes in a burst are merged. */
export class PendingReview implements vscode.Disposable {
  now?: Pending;
  /** Why the review could not be read. */
  failure?: string;
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  private readonly subscription: vscode.Disposable;
  private reading?: Promise<void>;
  private requests = 0;

  constructor(
    private readonly current: CurrentSession,
    readonly viewed: ViewedFiles,
  ) {
    this.subscription = vscode.Disposable.from(
      current.onDidChange(({ type }) => {
        if (type !== 'switched' && type !== 'review_changed') return;
        this.requests++;
        this.reading ??= this.refresh();
      }),
      viewed.onDidChange(() => this.changed.fire()),
    );
    void current.restore();
  }

  /** Resolves once `now` has every change so far. */
  async settled(): Promise<void> {
    await this.reading;
  }

  /** The change that waits for one of the user's own files. */
  fileAt({ scheme, fsPath }: vscode.Uri): FileChange | undefined {
    return scheme === 'file' ? this.now?.byLiveFile.get(fsPath) : undefined;
  }

  conflictsAt({ scheme, fsPath }: vscode.Uri): OpenConflict[] {
    const { now } = this;
    return now && scheme === 'file' ? now.review.conflicts.filter(({ path }) => now.uriOf(path).fsPath === fsPath) : [];
  }

  dispose(): void {
    this.subscription.dispose();
    this.changed.dispose();
  }

  private async refresh(): Promise<void> {
    for (let served = 0; served !== this.requests;) {
      served = this.requests;
      const { open } = this.current;
      try {
        [this.now, this.failure] = [await (open && read(open)), undefined];
      } catch (error) {
        [this.now, this.failure] = [undefined, problemText(error)];
      }
      if (this.now) this.viewed.follow(this.now.open.session.id, this.now.review.files);
      if (open === this.current.open) this.changed.fire();
    }
    this.reading = undefined;
  }
}

async function read(open: WatchedSession): Promise<Pending> {
  const review = await open.review();
  const { root, folder } = open.session;
  const [rootUri, folderUri] = await Promise.all([asInWorkspace(root), asInWorkspace(workingFolder(open.session))]);
  const uriOf = (path: string): vscode.Uri =>
    path.startsWith(folder)
      ? vscode.Uri.joinPath(folderUri, path.slice(folder.length))
      : vscode.Uri.joinPath(rootUri, path);
  const byLiveFile = new Map(review.files.map((file) => [uriOf(file.oldPath ?? file.path).fsPath, file]));
  return { open, review, uriOf, byLiveFile };
}

async function asInWorkspace(folder: string): Promise<vscode.Uri> {
  let named = vscode.Uri.file(folder);
  for (const { uri } of vscode.workspace.workspaceFolders ?? []) {
    const path = await pathInside(uri.fsPath, folder);
    if (path !== undefined) named = vscode.Uri.joinPath(uri, path);
  }
  return named;
}

const MOVE = 'Move Session to This Branch';

/** Asks, once for each switch, whether the session should follow the folder to a branch where its changes conflict. */
export function askOnBranchSwitch(pending: PendingReview): vscode.Disposable {
  const asked = new Map<string, string | undefined>();
  return pending.onDidChange(async () => {
    if (!pending.now) return;
    const { open, review } = pending.now;
    const isNews = asked.get(open.session.id) !== review.branchSwitch?.to;
    asked.set(open.session.id, review.branchSwitch?.to);
    if (!isNews || !review.branchSwitch) return;
    const { from, to } = review.branchSwitch;
    const text = `Belay’s pending changes conflict with the branch “${to}”, so the session is paused. Switch back to “${from}”, or move the session and resolve the conflicts.`;
    if (!(await vscode.window.showWarningMessage(notificationText(text), MOVE))) return;
    // The notification outlasts its cause.
    if (asked.get(open.session.id) === to && pending.now?.open === open)
      await vscode.commands.executeCommand('belay.followBranch');
  });
}
