import * as vscode from 'vscode';
import type { Entry } from '../../harness/features/memory/markdown';
import type { ProjectMemory } from '../../harness/features/memory/project-memory';
import { memoryChangeText, type MemoryChange } from '../../harness/protocol/memory';
import { chooseRoot } from '../folders';
import { pickerText, plain, reportProblem, reportWarning } from '../report';
import type { OpenSessions } from '../sessions/open-sessions';

interface Choice extends vscode.QuickPickItem {
  /** Gives the write that it made, if any. */
  act(): Promise<MemoryChange | undefined>;
}

/** Lists what the agent remembers of a folder, to add, edit or delete an entry, or undo the last write. */
export async function manageMemory(sessions: OpenSessions): Promise<void> {
  const root = await chooseRoot();
  if (root === undefined) return;
  const memory = (await sessions.load()).memory(root);
  const { entries, warnings } = await memory.read();
  warnings.forEach(reportWarning);
  const change = await choose('Memory', [
    ...entries.map((entry) => ({
      label: pickerText(entry.text),
      detail: `${entry.topic} · ${entry.source} · ${entry.date}`,
      act: () => choose(pickerText(entry.text), entryChoices(memory, entry)),
    })),
    { label: '$(add) Add an Entry', act: () => withText('Add to Memory', '', (text) => memory.add(text)) },
    { label: '$(discard) Undo the Last Write', act: () => memory.undo() },
  ]);
  if (!change) return;
  vscode.window
    .showInformationMessage(plain(memoryChangeText(change).join(': ')), 'Undo')
    .then((undo) => undo && memory.undo(change.changeId))
    .then(undefined, reportProblem);
}

function entryChoices(memory: ProjectMemory, { id, topic, text }: Entry): Choice[] {
  const openFile = async (): Promise<undefined> => {
    const editor = await vscode.window.showTextDocument(vscode.Uri.file(await memory.pathOf(topic)));
    const start = editor.document.positionAt(editor.document.getText().indexOf(text.split('\n')[0] ?? ''));
    editor.selection = new vscode.Selection(start, start);
    editor.revealRange(editor.selection);
  };
  const edit = (): Promise<MemoryChange | undefined> =>
    withText('Edit Memory', text, (typed) => memory.edit(id, typed));
  return [
    // An input box would join the lines.
    { label: '$(edit) Edit', act: text.includes('\n') ? openFile : edit },
    { label: '$(trash) Delete', act: () => memory.delete(id) },
    { label: '$(go-to-file) Open the File', act: openFile },
  ];
}

async function choose(title: string, choices: Choice[]): Promise<MemoryChange | undefined> {
  return (await vscode.window.showQuickPick(choices, { title, matchOnDetail: true }))?.act();
}

async function withText(
  title: string,
  value: string,
  write: (text: string) => Promise<MemoryChange>,
): Promise<MemoryChange | undefined> {
  const text = await vscode.window.showInputBox({ title, value, ignoreFocusOut: true });
  return text?.trim() && text !== value ? write(text) : undefined;
}
