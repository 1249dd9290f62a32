import { isAbsolute, relative, sep } from 'node:path';
import * as vscode from 'vscode';
import { toProblem } from '../../base/problem';
import type { FileChange, Review } from '../../harness/protocol/review';
import { pathInside } from '../folders';
import type { CurrentSession } from '../sessions/current-session';
import type { OpenSession } from '../sessions/open-session';

export interface Pending {
  open: OpenSession;
  review: Review;
  /** The session's root as the workspace names it, which may be through a link. */
  root: vscode.Uri;
  /** By the path that each file has in the user's folder. */
  byLivePath: Map<string, FileChange>;
}

/** The current session's review, for views that must answer at once. A burst of changes is read as one. */
export class PendingReview implements vscode.Disposable {
  now?: Pending;
  /** Why the review could not be read. */
  failure?: string;
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  private readonly subscription: vscode.Disposable;
  private isReading = false;
  private requests = 0;

  constructor(private readonly current: CurrentSession) {
    this.subscription = current.onDidChange(({ type }) => {
      if (type === 'switched' || type === 'review_changed') void this.refresh();
    });
    void current.restore();
  }

  /** The change that waits for one of the user's own files. */
  fileAt({ scheme, fsPath }: vscode.Uri): FileChange | undefined {
    if (scheme !== 'file' || !this.now) return undefined;
    const path = relative(this.now.root.fsPath, fsPath);
    return isAbsolute(path) ? undefined : this.now.byLivePath.get(path.replaceAll(sep, '/'));
  }

  dispose(): void {
    this.subscription.dispose();
    this.changed.dispose();
  }

  private async refresh(): Promise<void> {
    this.requests++;
    if (this.isReading) return;
    this.isReading = true;
    for (let served = 0; served !== this.requests;) {
      served = this.requests;
      const { open } = this.current;
      try {
        [this.now, this.failure] = [open && (await read(open)), undefined];
      } catch (error) {
        const { message, nextStep } = toProblem(error);
        [this.now, this.failure] = [undefined, `${message} ${nextStep}`];
      }
      if (open === this.current.open) this.changed.fire();
    }
    this.isReading = false;
  }
}

async function read(open: OpenSession): Promise<Pending> {
  const review = await open.review();
  const byLivePath = new Map(review.files.map((file) => [file.oldPath ?? file.path, file]));
  let root = vscode.Uri.file(open.session.root);
  for (const { uri } of vscode.workspace.workspaceFolders ?? []) {
    const path = await pathInside(uri.fsPath, open.session.root);
    if (path !== undefined) root = vscode.Uri.joinPath(uri, path);
  }
  return { open, review, root, byLivePath };
}
