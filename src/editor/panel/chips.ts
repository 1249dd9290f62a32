import { mkdir, readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import * as vscode from 'vscode';
import { hashBytes } from '../../base/files/entry';
import { contains, labelOf } from '../../base/files/host-paths';
import { folderAlone, fromFolder, labelInProject, type Project } from '../../base/files/project';
import { Problem } from '../../base/problem';
import type { Harness } from '../../harness/harness';
import { MAX_ATTACHMENT_BYTES, type Attached } from '../../harness/protocol/content';
import type { Chip } from '../../harness/protocol/panel-messages';
import { addressOf } from '../review/addresses';
import { CurrentSession } from '../sessions/current-session';
import type { OpenSessions } from '../sessions/open-sessions';
import { editorEncoding } from '../setup/settings';
import { diagnosticMessage, documentOf, projectFolders } from '../workspace';

/** How many lines of a symbol are attached when no language server says where it ends. */
const GUESSED_LINES = 40;

/** Reads the current content of a chip, which is an attachment in the composer. */
export async function contentOf(harness: Harness, chip: Chip, pasted: PastedFiles): Promise<Attached> {
  switch (chip.kind) {
    case 'file': {
      const unsaved = vscode.workspace.textDocuments.find(
        ({ isDirty, uri }) => isDirty && uri.scheme === 'file' && uri.fsPath === chip.file,
      );
      return unsaved
        ? attachedText(`${shareableName(harness, unsaved, projectOfChip(chip))} (unsaved)`, unsaved.getText())
        : harness.attachments.attachFile(projectOfChip(chip), chip.file, editorEncoding(vscode.Uri.file(chip.file)));
    }
    case 'folder': {
      const folder = `${labelOf(chip.root, chip.file)}/`;
      const inside = (await harness.projectFiles(chip.root)).filter(
        (path) => folder === './' || path.startsWith(folder),
      );
      const shown = (path: string): string => fromFolder(chip.folder ?? '', path);
      if (inside.length > 0) return attachedText(`${shown(folder)}/`, inside.map(shown).join('\n'));
      throw new Problem('usage', `${folder} holds no file that the agent can see.`, 'Attach its files one by one.');
    }
    case 'symbol':
      return definition(harness, chip);
    case 'problems':
      return attachedText(
        chip.label,
        problemsText(harness, projectOfChip(chip), new Set(await harness.projectFiles(chip.root))) || 'None.',
      );
    case 'diff':
      return attachedText(chip.label, (await harness.uncommittedChanges(chip.root)) || 'No changes.');
    case 'selection':
      return attachedText(chip.label, chip.text);
    case 'image':
    case 'dropped':
      return harness.attachments.attachBytes(chip.label, await pasted.read(chip));
  }
}

function projectOfChip({ root, folder = '' }: { root: string; folder?: string }): Project {
  return { root, folder };
}

function attachedText(label: string, content: string): Attached {
  return { attachments: [{ label, text: content }] };
}

async function definition(
  harness: Harness,
  { file, name, line, ...place }: Extract<Chip, { kind: 'symbol' }>,
): Promise<Attached> {
  const document = await vscode.workspace.openTextDocument(vscode.Uri.file(file));
  const path = shareableName(harness, document, projectOfChip(place));
  const outline = await vscode.commands.executeCommand<vscode.DocumentSymbol[] | undefined>(
    'vscode.executeDocumentSymbolProvider',
    document.uri,
  );
  const flat = (symbols: vscode.DocumentSymbol[] = []): vscode.DocumentSymbol[] =>
    symbols.flatMap((symbol) => [symbol, ...flat(symbol.children)]);
  const distance = ({ range }: vscode.DocumentSymbol): number => Math.abs(range.start.line - line);
  const [nearest] = flat(outline)
    .filter((symbol) => symbol.name === name)
    .sort((a, b) => distance(a) - distance(b));
  const [first, last] = nearest ? [nearest.range.start.line, nearest.range.end.line] : [line, line + GUESSED_LINES - 1];
  const range = document.validateRange(new vscode.Range(first, 0, last + 1, 0));
  return attachedText(`${path}:${lineSpan(range)}`, document.getText(range));
}

/**
 * Lists the errors and then the warnings, so that errors survive if the text is cut. A diagnostic may quote its file,
 * so only files that the sandbox gets (`copied`) are included.
 */
function problemsText(harness: Harness, { root, folder }: Project, copied: Set<string>): string {
  return vscode.languages
    .getDiagnostics()
    .flatMap(([uri, all]) => {
      const path = labelOf(root, uri.fsPath);
      const isCopied =
        uri.scheme === 'file' &&
        copied.has(path) &&
        !harness.attachments.isUnfitForPrompt(root, uri.fsPath, Buffer.from(documentOf(uri)?.getText() ?? ''));
      return isCopied ? all.map((problem) => ({ uri, path, problem })) : [];
    })
    .filter(({ problem }) => problem.severity <= vscode.DiagnosticSeverity.Warning)
    .sort((a, b) => a.problem.severity - b.problem.severity)
    .map(({ uri, path, problem: { range, severity, message } }) => {
      const level = severity === vscode.DiagnosticSeverity.Error ? 'error' : 'warning';
      return `${fromFolder(folder, path)}:${range.start.line + 1}:${range.start.character + 1}: ${level}: ${diagnosticMessage(uri, message).replace(/\s+/g, ' ')}`;
    })
    .join('\n');
}

/**
 * A selection keeps more text than can be sent, so that the harness sees and redacts a secret that straddles the limit,
 * and can say that the text was cut.
 */
const KEPT_CHARACTERS = 2 * MAX_ATTACHMENT_BYTES;

/** `shown` is the project that the message is for, where that is known. */
export async function pathChip(harness: Harness, uri: vscode.Uri, shown?: Project): Promise<Chip> {
  if (uri.scheme !== 'file')
    throw new Problem('usage', `${uri.path} is not a file on disk.`, 'Select its text, and add that to the chat.');
  const file = uri.fsPath;
  const project = projectOf(file, shown);
  const label = labelInProject(project, file);
  if ((await stat(file).catch(() => undefined))?.isDirectory())
    return { kind: 'folder', label: `${label}/`, ...project, file };
  harness.attachments.requireShareable(project.root, file, Buffer.alloc(0));
  return { kind: 'file', label, ...project, file };
}

/** With nothing selected, the chip holds the whole document. */
export function selectionChip(harness: Harness, { document, selection }: vscode.TextEditor, shown?: Project): Chip {
  const name = shareableName(harness, document, shown);
  const label = selection.isEmpty ? name : `${name}:${lineSpan(selection)}`;
  const text = document.getText(selection.isEmpty ? undefined : selection).slice(0, KEPT_CHARACTERS);
  return { kind: 'selection', label, text, root: vscode.workspace.getWorkspaceFolder(document.uri)?.uri.fsPath };
}

/** A document's label. Throws if the file is withheld as a secret, even if this is a git or review version of it. */
function shareableName(harness: Harness, document: vscode.TextDocument, shown: Project | undefined): string {
  const { uri } = document;
  const file = shown && addressOf(uri) ? join(shown.root, uri.path) : uri.fsPath;
  const project = projectOf(file, shown);
  harness.attachments.requireShareable(project.root, file, Buffer.from(document.getText().slice(0, KEPT_CHARACTERS)));
  return document.isUntitled ? uri.path : labelInProject(project, file);
}

function lineSpan({ start, end }: vscode.Range): string {
  const last = end.character === 0 && end.line > start.line ? end.line : end.line + 1;
  return last === start.line + 1 ? String(last) : `${start.line + 1}-${last}`;
}

/** A file is named from its workspace folder, unless the agent starts in a subfolder of a repository that holds it. */
function projectOf(file: string, shown: Project | undefined): Project {
  if (shown?.folder && contains(shown.root, file)) return { root: shown.root, folder: shown.folder };
  const folder = vscode.workspace.getWorkspaceFolder(vscode.Uri.file(file)) ?? projectFolders()[0];
  return folderAlone(folder?.uri.fsPath ?? dirname(file));
}

/** The projects that the next message may be for: the shown session's, or else that of each workspace folder. */
export async function projectsInView({ open, sessions }: CurrentSession): Promise<Project[]> {
  if (open) return [{ root: open.session.root, folder: open.session.folder }];
  const harness = await sessions.load();
  return Promise.all(
    projectFolders().map(async ({ uri }) => {
      // A folder that is no project is reported when the message is sent.
      const project = await harness.project(uri.fsPath).catch(() => undefined);
      return project?.folder ? project : folderAlone(uri.fsPath);
    }),
  );
}

/** The project that the next message is for, unless the user has yet to choose among several. */
export function soleProject(projects: Project[]): Project | undefined {
  return projects.length === 1 ? projects[0] : undefined;
}

const KEPT_MS = 14 * 24 * 60 * 60 * 1000;

/** Stores pasted and dropped files on disk. A draft holds only their hashes, because it is saved at every keystroke. */
export class PastedFiles {
  constructor(
    private readonly sessions: OpenSessions,
    private readonly folder: string,
  ) {}

  /** Stores the bytes and returns their chip. Throws now, and not at send time, if they cannot be attached. */
  async add(label: string, bytes: Buffer): Promise<Chip> {
    const { images } = await (await this.sessions.load()).attachments.attachBytes(label, bytes);
    const hash = hashBytes(bytes);
    await mkdir(this.folder, { recursive: true });
    await writeFile(join(this.folder, hash), bytes, { mode: 0o600 });
    await this.dropOld();
    return { kind: images ? 'image' : 'dropped', label, hash };
  }

  read({ label, hash }: { label: string; hash: string }): Promise<Buffer> {
    return readFile(join(this.folder, hash)).catch(() => {
      throw new Problem('usage', `${label} is no longer kept.`, 'Remove it, and paste it again.');
    });
  }

  private async dropOld(): Promise<void> {
    for (const name of await readdir(this.folder)) {
      const file = join(this.folder, name);
      const stats = await stat(file).catch(() => undefined);
      if (stats && Date.now() - stats.mtimeMs > KEPT_MS) await rm(file, { force: true });
    }
  }
}
