import * as vscode from 'vscode';
import type { FileChange, Hunk, OpenConflict } from '../../harness/protocol/review';
import type { OpenSessions } from '../sessions/open-sessions';
import type { WatchedSession } from '../sessions/watched-session';
import { addressOf, CONFLICT_SCHEME, VERSION_SCHEME, versionAddressOf } from './addresses';
import { activeUri } from './diff';
import type { ReviewDocuments } from './documents';
import { findFile, hunksOf, idsOf } from './hunks';
import type { InlineReview } from './inline';
import { hunksIn, type LineRange } from './lines';
import type { PendingReview } from './pending';
import type { ReviewAll } from './review-all';

/** The change that an editor shows. One that is not shown as text has no `cursor`, and is decided as a whole. */
export interface View {
  open: WatchedSession;
  path: string;
  file?: FileChange;
  isStale: boolean;
  /** The editor, if it has the user's own file, with cards. The cursor's lines are then those of the base side. */
  own?: vscode.TextEditor;
  cursor?: { side: 'base' | 'proposed'; line: number; selected: LineRange[]; visible: LineRange[] };
  /** The conflict at the cursor. */
  conflict?: OpenConflict;
}

/** What the user has before their eyes. A key must not decide on anything else. */
export class Screen implements vscode.Disposable {
  /** The tool calls whose changes were waiting when the cursor was last placed. */
  private known?: { open: WatchedSession; calls: Set<string> };
  private readonly subscriptions: vscode.Disposable;

  constructor(
    private readonly sessions: OpenSessions,
    private readonly pending: PendingReview,
    private readonly documents: ReviewDocuments,
    private readonly inline: InlineReview,
    private readonly all: ReviewAll,
  ) {
    this.subscriptions = vscode.Disposable.from(
      vscode.window.onDidChangeActiveTextEditor(() => this.noticeLook()),
      // A document that reloads moves the cursor too, with no `kind`.
      vscode.window.onDidChangeTextEditorSelection(({ kind }) => kind !== undefined && this.noticeLook()),
    );
  }

  /** `uri` names an editor that need not be the active one. */
  async view(uri?: vscode.Uri, wasJustSaved = false): Promise<View | undefined> {
    const editor = editorFor(uri);
    const drawn = editor && (await this.inline.shown(editor.document));
    if (drawn) {
      const { open, path, conflicts, toBase } = drawn;
      const file = drawn.file && findFile((await open.review()).files, drawn.file);
      const isStale = String(idsOf(file ? [file] : [])) !== String(idsOf(drawn.file ? [drawn.file] : []));
      const cursor = cursorOf(editor, 'base', toBase);
      const conflict = conflicts.find(
        ({ line, lines }) => line - 1 <= cursor.line && cursor.line < line - 1 + Math.max(lines, 1),
      );
      return { open, path, file, isStale, own: editor, cursor, conflict };
    }
    const shownUri = editor?.document.uri ?? uri ?? activeUri();
    const text = shownUri && addressOf(shownUri);
    const fixed =
      shownUri && [VERSION_SCHEME, CONFLICT_SCHEME].includes(shownUri.scheme) ? versionAddressOf(shownUri) : undefined;
    const address = text ?? fixed;
    if (!shownUri || !address) return undefined;
    const open = await this.sessions.get(address.sessionId);
    const { path } = address;
    if (shownUri.scheme === CONFLICT_SCHEME) {
      const conflict = (await open.review()).conflicts.find(({ id }) => id === fixed?.ids[0]);
      return { open, path, isStale: false, conflict };
    }
    const reviewed = text && (await this.documents.shown(shownUri));
    const file = reviewed ? reviewed.file : (await open.review()).files.find((each) => each.path === path);
    const isStale = text ? !reviewed && !wasJustSaved : String(fixed?.ids) !== String(idsOf(file ? [file] : []));
    return { open, path, file, isStale, cursor: text && editor && cursorOf(editor, text.side) };
  }

  /** The hunks that can be read without scrolling. */
  visibleHunks({ file, cursor, own }: View): Hunk[] {
    if (!file || this.all.hasScrolled) return [];
    if (own) return file.hunks.filter(({ id }) => this.inline.isReadable(own, id));
    return cursor ? hunksIn(file.hunks, cursor.side, cursor.visible) : file.hunks;
  }

  /** The first of these hunks that the agent has written since the cursor was placed, and so while the user was reading. */
  newcomer(open: WatchedSession, hunks: Hunk[]): Hunk | undefined {
    const { known } = this;
    return known?.open === open
      ? hunks.find((hunk) => hunk.step !== undefined && !known.calls.has(callOf(hunk)))
      : undefined;
  }

  noticeLook(): void {
    const { now } = this.pending;
    this.known = now && { open: now.open, calls: new Set(hunksOf(now.review.files).map(({ hunk }) => callOf(hunk))) };
  }

  dispose(): void {
    this.subscriptions.dispose();
  }
}

function callOf({ step, callId }: Hunk): string {
  return `${step} ${callId}`;
}

function cursorOf(
  editor: vscode.TextEditor,
  side: 'base' | 'proposed',
  toSide = (line: number) => line,
): NonNullable<View['cursor']> {
  const { selection, selections, visibleRanges, document } = editor;
  return {
    side,
    line: toSide(selection.active.line),
    // A selection that ends where a line starts has none of that line.
    selected: selections.flatMap(({ isEmpty, start, end }): LineRange[] =>
      isEmpty ? [] : [[toSide(start.line), toSide(end.character === 0 ? end.line - 1 : end.line)]],
    ),
    // A deletion at the end of a file starts one line past it.
    visible: visibleRanges.map(({ start, end }) => [
      toSide(start.line),
      end.line === document.lineCount - 1 ? Infinity : toSide(end.line),
    ]),
  };
}

/**
 * The editor to act on. Either side of a diff may have the cursor, and `uri` may name a diff that is not the active
 * one.
 */
function editorFor(uri: vscode.Uri | undefined): vscode.TextEditor | undefined {
  const active = vscode.window.activeTextEditor;
  const shows = ({ document }: vscode.TextEditor): boolean =>
    !uri || document.uri.with({ authority: uri.authority }).toString() === uri.toString();
  if (active && shows(active)) return active;
  return uri && vscode.window.visibleTextEditors.find(({ document }) => document.uri.toString() === uri.toString());
}
