import { existsSync } from 'node:fs';
import { join } from 'node:path';
import * as vscode from 'vscode';
import { replaceFile } from '../../base/files/write-file';
import type { MemoryEntry, ProjectMemory, Session } from '../../harness/harness';
import { INDEX, MAX_ENTRY_BYTES, memoryChangeText, type MemoryChange } from '../../harness/protocol/memory';
import { correctionText, openCorrections, reportLines } from '../../harness/protocol/rules';
import { openDiff } from '../review/diff';
import type { CurrentSession } from '../sessions/current-session';
import type { OpenSessions } from '../sessions/open-sessions';
import {
  cancellable,
  notificationText,
  pickerText,
  problemText,
  registerCommand,
  reportProblem,
  reportWarning,
} from '../ui';
import { chooseRoot } from '../workspace';
import { managePermissions } from './permissions';

/** The commands for what Belay keeps about a project: instructions, rules, memory, consents and config. */
export function registerProjectCommands(current: CurrentSession): vscode.Disposable {
  const { sessions } = current;
  return vscode.Disposable.from(
    registerInstructions(sessions),
    registerRules(current, sessions),
    registerCommand('belay.memory', () => manageMemory(sessions)),
    registerCommand('belay.manageConsents', () => managePermissions(current)),
    registerCommand('belay.openConfig', () => openConfig(sessions)),
    registerCommand('belay.openSettings', () =>
      vscode.commands.executeCommand('workbench.action.openSettings', '@ext:belay.belay'),
    ),
  );
}

/** A read-only document whose text a command replaces. */
function reportPage(uri: vscode.Uri, placeholder: string): vscode.Disposable & { show(text: string): Promise<void> } {
  const changed = new vscode.EventEmitter<vscode.Uri>();
  let shown = placeholder;
  const provider = { onDidChange: changed.event, provideTextDocumentContent: () => shown };
  const registration = vscode.workspace.registerTextDocumentContentProvider(uri.scheme, provider);
  return Object.assign(vscode.Disposable.from(changed, registration), {
    async show(text: string) {
      shown = text;
      changed.fire(uri);
      await vscode.window.showTextDocument(uri);
    },
  });
}

/** The command that opens, read-only, what a new session would be told. */
function registerInstructions(sessions: OpenSessions): vscode.Disposable {
  const uri = vscode.Uri.from({ scheme: 'belay-instructions', path: '/Instructions.md' });
  const page = reportPage(uri, 'Run "Belay: Show Instructions" to fill this page.');
  return vscode.Disposable.from(
    page,
    registerCommand('belay.showInstructions', async () => {
      const root = await chooseRoot();
      if (root === undefined) return;
      const report = await (await sessions.load()).instructions(root);
      await page.show(report.text);
      report.warnings.forEach(reportWarning);
    }),
  );
}

/** The commands to draft a rule from a correction, and to test the rules. */
function registerRules(current: CurrentSession, sessions: OpenSessions): vscode.Disposable {
  const uri = vscode.Uri.from({ scheme: 'belay-rules', path: '/Rule Tests' });
  const page = reportPage(uri, 'Run "Belay: Test Rules" to fill this page.');

  async function remember(given?: unknown): Promise<void> {
    const session = await current.requireSession();
    const chosen = typeof given === 'number' ? { correction: given } : await chooseCorrection(session);
    if (!chosen) return;
    const drafted = await cancellable('Drafting and testing a rule', (signal) => {
      signal.addEventListener('abort', () => void session.execute({ type: 'stop' }));
      return session.execute({ type: 'remember', ...chosen, settings: current.settings() });
    });
    if (drafted && current.open?.session === session) await openDiff(current.open, drafted.path);
  }

  async function test(): Promise<void> {
    const root = await chooseRoot();
    if (root === undefined) return;
    const harness = await sessions.load();
    const { image, sandbox } = current.settings();
    const report = await cancellable('Testing the rules', (signal) =>
      harness.testRules(root, { image, sandbox, signal }),
    );
    if (report) await page.show(reportLines(report).join('\n'));
  }

  return vscode.Disposable.from(
    page,
    registerCommand('belay.rememberThis', remember),
    registerCommand('belay.testRules', test),
  );
}

/**
 * Asks which correction to make a rule from. With fewer than two, it returns `{}`, so that the harness takes the newest
 * or reports that there is none. Undefined if the user cancels.
 */
async function chooseCorrection(session: Session): Promise<{ correction?: number } | undefined> {
  const items = openCorrections(session.events).map((event) => ({
    label: pickerText(correctionText(event)),
    id: event.id,
  }));
  if (items.length < 2) return {};
  const options = { title: 'Create Rule from Correction', placeHolder: 'Which correction should become a rule?' };
  const item = await vscode.window.showQuickPick(items, options);
  return item && { correction: item.id };
}

interface MemoryChoice extends vscode.QuickPickItem {
  /** Returns the change that it made to the memory, if any. */
  act(): Promise<MemoryChange | undefined>;
}

/** Lists what the agent remembers of a folder, to add, edit or delete an entry, or undo the last write. */
async function manageMemory(sessions: OpenSessions): Promise<void> {
  const root = await chooseRoot();
  if (root === undefined) return;
  const memory = (await sessions.load()).memory(root);
  const { entries, warnings } = await memory.read();
  warnings.forEach(reportWarning);
  const change = await choose('Memory', [
    ...entries.map((entry) => ({
      label: pickerText(entry.text),
      detail: pickerText(`${entry.topic === INDEX ? 'always loaded' : entry.topic} · ${entry.source} · ${entry.date}`),
      act: () => choose(pickerText(entry.text), entryChoices(memory, entry)),
    })),
    { label: '$(add) Add an Entry', act: () => addEntry(memory) },
    { label: '$(discard) Undo the Last Change', act: () => memory.undo() },
  ]);
  if (!change) return;
  vscode.window
    .showInformationMessage(notificationText(memoryChangeText(change).join(': ')), 'Undo')
    .then((undo) => undo && memory.undo(change.changeId))
    .then(undefined, reportProblem);
}

function entryChoices(memory: ProjectMemory, { id, topic, text }: MemoryEntry): MemoryChoice[] {
  const openFile = async (): Promise<undefined> => {
    const editor = await vscode.window.showTextDocument(vscode.Uri.file(await memory.pathOf(topic)));
    const start = editor.document.positionAt(editor.document.getText().indexOf(text.split('\n')[0] ?? ''));
    editor.selection = new vscode.Selection(start, start);
    editor.revealRange(editor.selection);
  };
  const edit = (): Promise<MemoryChange | undefined> =>
    withText({ title: 'Edit Memory', value: text }, (typed) => memory.edit(id, typed));
  return [
    // An input box holds only one line, so an entry of several lines is edited in its file.
    { label: '$(edit) Edit', act: text.includes('\n') ? openFile : edit },
    { label: '$(trash) Delete', act: () => memory.delete(id) },
    { label: '$(go-to-file) Open the File', act: openFile },
  ];
}

async function choose(title: string, choices: MemoryChoice[]): Promise<MemoryChange | undefined> {
  return (await vscode.window.showQuickPick(choices, { title, matchOnDetail: true }))?.act();
}

/** Text that is too long to send with every request goes under a topic, which the agent reads when it applies. */
function addEntry(memory: ProjectMemory): Promise<MemoryChange | undefined> {
  return withText({ title: 'Add to Memory' }, (text) => {
    const bytes = Buffer.byteLength(text.trim());
    if (bytes <= MAX_ENTRY_BYTES.index || bytes > MAX_ENTRY_BYTES.topic) return memory.add(text);
    const prompt = 'This entry is long, so the agent will read it only when its topic applies. Name the topic.';
    return withText({ title: 'Topic of the Entry', prompt, placeHolder: 'testing' }, (topic) =>
      memory.add(text, topic),
    );
  });
}

/**
 * Asks for text, and writes it. If `write` refuses it or returns nothing, the box comes back with what the user typed.
 * Undefined if the user cancels, or changes nothing.
 */
async function withText(
  options: vscode.InputBoxOptions,
  write: (text: string) => Promise<MemoryChange | undefined>,
): Promise<MemoryChange | undefined> {
  let value = options.value;
  let refusal: string | undefined;
  for (;;) {
    const valueSelection: [number, number] | undefined = refusal && value ? [value.length, value.length] : undefined;
    const prompt = refusal ?? options.prompt;
    value = await vscode.window.showInputBox({ ...options, value, valueSelection, prompt, ignoreFocusOut: true });
    if (!value?.trim() || value === options.value) return undefined;
    refusal = undefined;
    try {
      const change = await write(value);
      if (change) return change;
    } catch (error) {
      refusal = notificationText(problemText(error));
    }
  }
}

const CONFIG_TEMPLATE = '{\n  // Your own config for Belay, in every project. Ctrl+Space lists the keys.\n}\n';

/** Opens the project's config. If there is none, it opens an unsaved document, so that nothing is written yet. */
export async function openProjectConfig(root: string): Promise<void> {
  const file = vscode.Uri.file(join(root, '.belay', 'config.json'));
  await showAsJsonc(existsSync(file.fsPath) ? file : file.with({ scheme: 'untitled' }));
}

async function openConfig(sessions: OpenSessions): Promise<void> {
  const file = (await sessions.load()).config.path();
  if (!existsSync(file)) replaceFile(file, CONFIG_TEMPLATE);
  await showAsJsonc(vscode.Uri.file(file));
}

async function showAsJsonc(file: vscode.Uri): Promise<void> {
  const document = await vscode.workspace.openTextDocument(file);
  await vscode.window.showTextDocument(await vscode.languages.setTextDocumentLanguage(document, 'jsonc'));
}
