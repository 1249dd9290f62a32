import { setImmediate } from 'node:timers/promises';
import type * as vscode from 'vscode';
import { ReviewDocuments } from './documents';

/**
 * After a decision, VS Code asks about every open review document at once, and those requests all wake when the new
 * review arrives. Answering one at a time keeps hundreds of them from holding up the extension host together.
 */
export class PacedDocuments extends ReviewDocuments {
  private last: Promise<unknown> = Promise.resolve();

  override stat(uri: vscode.Uri): Promise<vscode.FileStat> {
    return this.paced(() => super.stat(uri));
  }

  override readFile(uri: vscode.Uri): Promise<Uint8Array> {
    return this.paced(() => super.readFile(uri));
  }

  private paced<Result>(answer: () => Promise<Result>): Promise<Result> {
    const result = this.last.then(() => setImmediate()).then(answer);
    this.last = result.catch(() => undefined);
    return result;
  }
}
