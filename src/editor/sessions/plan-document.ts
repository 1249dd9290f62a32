import * as vscode from 'vscode';
import { decodeText } from '../../base/files/encoding';
import { Problem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import { planOf } from '../../harness/protocol/modes';
import { problemText } from '../ui';
import { refuse } from '../workspace';
import type { OpenSessions } from './open-sessions';

const SCHEME = 'belay-plan';

/** A session has one plan document, which always holds its newest plan. */
export function planUri(sessionId: string): vscode.Uri {
  return vscode.Uri.from({ scheme: SCHEME, path: `/${sessionId}/Plan.md` });
}

export function planTabs(sessionId: string): vscode.Tab[] {
  return vscode.window.tabGroups.all
    .flatMap((group) => group.tabs)
    .filter(({ input }) => input instanceof vscode.TabInputText && sessionOf(input.uri) === sessionId);
}

/** Saves the user's unsaved edits of a plan that awaits approval, so that the next turn uses them. */
export async function saveEditedPlan({ id, events }: Session): Promise<void> {
  // After a reload, a tab in the background may have unsaved text and no document yet.
  const unsaved = planTabs(id).find(({ isDirty }) => isDirty)?.input;
  if (!(unsaved instanceof vscode.TabInputText) || planOf(events)?.approved !== false) return;
  const document = await vscode.workspace.openTextDocument(unsaved.uri);
  if (document.isDirty && !(await document.save()))
    throw new Problem('usage', 'Your edit of Plan.md could not be saved.', 'Save or revert it, then try again.');
}

/** Serves each session's plan as a Markdown file, which is saved into the session's log. */
export function registerPlanDocuments(sessions: OpenSessions): vscode.Disposable {
  const changed = new vscode.EventEmitter<vscode.FileChangeEvent[]>();

  async function locate(uri: vscode.Uri): Promise<{ session: Session; id: number; bytes: Buffer; at: number }> {
    const { session } = await sessions.get(sessionOf(uri) ?? '');
    const plan = planOf(session.events);
    if (!plan) throw vscode.FileSystemError.FileNotFound(uri);
    // This is the file's mtime. From it, VS Code sees that unsaved edits are of an older plan, and offers to compare.
    const at = session.events.findLast(({ type }) => type === 'plan_proposed' || type === 'plan_edited')?.at ?? 0;
    return { session, id: plan.id, bytes: Buffer.from(`${plan.text}\n`), at };
  }
  const provider: vscode.FileSystemProvider = {
    onDidChangeFile: changed.event,
    watch: () => vscode.Disposable.from(),
    async stat(uri) {
      if (!uri.path.endsWith('.md')) return { type: vscode.FileType.Directory, ctime: 0, mtime: 0, size: 0 };
      const { bytes, at } = await locate(uri);
      return { type: vscode.FileType.File, ctime: 0, mtime: at, size: bytes.length };
    },
    readFile: async (uri) => (await locate(uri)).bytes,
    async writeFile(uri, bytes) {
      const { session, id } = await locate(uri);
      const text = (await decodeText(Buffer.from(bytes)))?.text ?? '';
      await session.execute({ type: 'edit_plan', plan: id, text }).catch((error: unknown) => {
        throw new Error(problemText(error));
      });
    },
    readDirectory: () => [],
    createDirectory: refuse,
    delete: refuse,
    rename: refuse,
  };

  return vscode.Disposable.from(
    changed,
    vscode.workspace.registerFileSystemProvider(SCHEME, provider, { isCaseSensitive: true }),
    sessions.onDidLog(([session, { type }]) => {
      if (type === 'plan_proposed' || type === 'rewound')
        changed.fire([{ type: vscode.FileChangeType.Changed, uri: planUri(session.id) }]);
    }),
  );
}

function sessionOf({ scheme, path }: vscode.Uri): string | undefined {
  return scheme === SCHEME ? path.split('/')[1] : undefined;
}
