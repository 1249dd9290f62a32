import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import * as vscode from 'vscode';
import { Queue } from '../../base/async';
import { toProblem } from '../../base/problem';
import type { FileChange } from '../../harness/protocol/review';
import { pluralize } from '../../harness/protocol/wording';
import type { OpenSessions } from '../sessions/open-sessions';
import type { WatchedSession } from '../sessions/watched-session';
import { notificationText, problemText } from '../ui';
import { documentOf, pathInside, refuse } from '../workspace';
import { addressOf, FIXED_SCHEMES, REVIEW_SCHEME, versionAddressOf, type ReviewAddress } from './addresses';
import { ProposalBuffers } from './proposal-buffers';

/** What a review document stands for. `file` is absent once nothing is pending at its path. */
export interface ReviewedFile extends ReviewAddress {
  open: WatchedSession;
  file?: FileChange;
}

/**
 * Serves both sides of each diff as bytes, so that VS Code decodes them as it would the user's own file. Saving the
 * proposed side changes the proposal, never the user's file.
 */
export class ReviewDocuments implements vscode.FileSystemProvider, vscode.Disposable {
  private readonly fileChanged = new vscode.EventEmitter<vscode.FileChangeEvent[]>();
  readonly onDidChangeFile = this.fileChanged.event;
  private readonly shownChanged = new vscode.EventEmitter<void>();
  /** Fires when the result of `shown` may have changed. */
  readonly onDidChangeShown = this.shownChanged.event;
  /** The version that the editor last read of each document. */
  private readonly served = new Map<string, string>();
  /**
   * Every document's mtime. It advances with each new review, because VS Code rereads only if mtime or size changes.
   */
  private changedAt = Date.now();
  private readonly requests = new Queue();
  private readonly buffers: ProposalBuffers;
  private readonly subscriptions: vscode.Disposable;

  constructor(
    private readonly sessions: OpenSessions,
    memory: vscode.Memento,
  ) {
    this.buffers = new ProposalBuffers(memory);
    this.subscriptions = vscode.Disposable.from(
      vscode.workspace.registerFileSystemProvider(REVIEW_SCHEME, this, { isCaseSensitive: true }),
      // A save may have been merged with the agent's changes. Refresh afterwards, as VS Code rereads only saved
      // buffers.
      vscode.workspace.onDidSaveTextDocument(({ uri }) => {
        const address = addressOf(uri);
        if (address) this.refresh(address.sessionId);
      }),
      // A revert reads the file while the buffer still has the edits, which misplaces the hunk buttons. So redraw them.
      vscode.workspace.onDidChangeTextDocument(({ document }) => {
        if (document.uri.scheme === REVIEW_SCHEME && !document.isDirty) this.shownChanged.fire();
      }),
      this.buffers,
      sessions.onDidChangeReview((id) => this.refresh(id)),
      this.fileChanged,
      this.shownChanged,
    );
  }

  /** The change that a document shows; undefined while the editor still has an older version on the screen. */
  async shown(uri: vscode.Uri): Promise<ReviewedFile | undefined> {
    const reviewed = await this.resolve(uri);
    const served = this.served.get(uri.toString());
    return served === undefined || served === versionName(reviewed) ? reviewed : undefined;
  }

  stat(uri: vscode.Uri): Promise<vscode.FileStat> {
    return this.paced(() => this.describe(uri));
  }

  readFile(uri: vscode.Uri): Promise<Uint8Array> {
    return this.paced(() => this.serve(uri));
  }

  /**
   * After a decision, VS Code asks about every open review document at once, and those requests all wake when the new
   * review arrives. Answering one at a time keeps hundreds of them from holding up the extension host together.
   */
  private paced<Result>(answer: () => Promise<Result>): Promise<Result> {
    return this.requests.run(() => setImmediate().then(answer));
  }

  private async describe(uri: vscode.Uri): Promise<vscode.FileStat> {
    const mtime = this.changedAt;
    const reviewed = await this.resolve(uri);
    const { file, side } = reviewed;
    // VS Code refuses to save over a newer file of another size. Belay merges such a save, so it always reports size 0.
    if (isEditable(reviewed) || documentOf(uri)?.isDirty)
      return { type: vscode.FileType.File, ctime: 0, mtime, size: 0 };
    const size = file ? ((side === 'base' ? file.before : file.after)?.size ?? 0) : (await liveBytes(reviewed)).length;
    return { type: vscode.FileType.File, ctime: 0, mtime, size, permissions: vscode.FilePermission.Readonly };
  }

  private async serve(uri: vscode.Uri): Promise<Uint8Array> {
    const reviewed = await this.resolve(uri);
    const { open, file, side } = reviewed;
    const bytes = await (file ? open.session.content(side === 'base' ? file.before : file.after) : liveBytes(reviewed));
    if (file?.after && isEditable(reviewed)) await this.buffers.noticeRead(uri, file.after.hash, bytes);
    this.served.set(uri.toString(), versionName(reviewed));
    this.shownChanged.fire();
    return bytes;
  }

  async writeFile(uri: vscode.Uri, content: Uint8Array): Promise<void> {
    const { open, side, path } = await this.resolve(uri);
    if (side !== 'proposed') refuse(uri);
    try {
      this.served.set(uri.toString(), await this.buffers.save(open, uri, path, content));
    } catch (error) {
      throw new Error(notificationText(problemText(error)), { cause: error });
    }
  }

  readDirectory(): [] {
    return [];
  }

  watch(): vscode.Disposable {
    return vscode.Disposable.from();
  }

  readonly createDirectory = refuse;
  readonly delete = refuse;
  readonly rename = refuse;

  dispose(): void {
    this.subscriptions.dispose();
  }

  private async resolve(uri: vscode.Uri): Promise<ReviewedFile> {
    const address = addressOf(uri);
    if (!address) throw vscode.FileSystemError.FileNotFound(uri);
    try {
      const open = await this.sessions.get(address.sessionId);
      return { ...address, open, file: (await open.review()).files.find(({ path }) => path === address.path) };
    } catch (error) {
      const { code, message, nextStep } = toProblem(error);
      if (code === 'no_session') throw vscode.FileSystemError.FileNotFound(uri);
      throw vscode.FileSystemError.Unavailable(`${message} ${nextStep}`);
    }
  }

  private refresh(sessionId: string): void {
    this.changedAt = Math.max(Date.now(), this.changedAt + 1);
    const uris = [...this.served.keys()]
      .map((key) => vscode.Uri.parse(key))
      .filter((uri) => addressOf(uri)?.sessionId === sessionId);
    this.fileChanged.fire(uris.map((uri) => ({ type: vscode.FileChangeType.Changed, uri })));
    this.shownChanged.fire();
  }
}

function isEditable({ file, side }: ReviewedFile): boolean {
  return side === 'proposed' && !!file?.after && file.after.kind !== 'link' && !file.binary;
}

function versionName({ file, side }: ReviewedFile): string {
  return file ? ((side === 'base' ? file.before : file.after)?.hash ?? 'absent') : 'settled';
}

/** With nothing pending, both sides show the user's own file, or nothing where there is none. */
async function liveBytes({ open, path }: ReviewedFile): Promise<Uint8Array> {
  const file = join(open.session.root, path);
  const isInside = (await pathInside(open.session.root, file)) !== undefined;
  return isInside ? readFile(file).catch(() => new Uint8Array()) : new Uint8Array();
}

/** Serves the read-only documents of fixed versions: images, descriptions, conflicts and the files of commits. */
export function registerVersions(sessions: OpenSessions, extension: vscode.Uri): vscode.Disposable {
  async function readVersion(uri: vscode.Uri): Promise<Uint8Array> {
    const address = versionAddressOf(uri);
    if (!address) throw vscode.FileSystemError.FileNotFound(uri);
    const { sessionId, version, describedAs } = address;
    const open = await sessions.get(sessionId);
    const { session } = open;
    if (version === undefined) {
      const file = (await open.review()).files.find(({ hunks }) => hunks[0]?.id === address.ids[0]);
      if (!file) throw vscode.FileSystemError.FileNotFound(uri);
      const image = address.side === 'base' ? file.before : file.after;
      return image
        ? session.content(image)
        : vscode.workspace.fs.readFile(vscode.Uri.joinPath(extension, 'media/deleted.png'));
    }
    if (describedAs === undefined || !version) return session.content(version);
    const facts =
      version.kind === 'link'
        ? [`Link to     ${(await session.content(version)).toString()}`]
        : [
            `Executable  ${version.kind === 'executable' ? 'yes' : 'no'}`,
            `Size        ${pluralize(version.size, 'byte')}`,
            `Content     ${version.hash.slice(0, 12)}`,
          ];
    return Buffer.from([`Path        ${describedAs}`, ...facts, ''].join('\n'));
  }
  const provider: vscode.FileSystemProvider = {
    onDidChangeFile: () => vscode.Disposable.from(),
    watch: () => vscode.Disposable.from(),
    stat: async (uri) => ({ type: vscode.FileType.File, ctime: 0, mtime: 0, size: (await readVersion(uri)).length }),
    readFile: readVersion,
    readDirectory: () => [],
    writeFile: refuse,
    createDirectory: refuse,
    delete: refuse,
    rename: refuse,
  };
  const options = { isCaseSensitive: true, isReadonly: true };
  return vscode.Disposable.from(
    ...FIXED_SCHEMES.map((scheme) => vscode.workspace.registerFileSystemProvider(scheme, provider, options)),
  );
}
