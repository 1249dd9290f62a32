import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import * as vscode from 'vscode';
import { shorten } from '../../base/text/cut';
import { spellOut, spellOutName } from '../../base/text/hidden';
import { subjectLine } from '../../harness/protocol/git';
import {
  isWithheld,
  type OpenConflict,
  type FileChange,
  type Hunk,
  type ProposedCommit,
  type Review,
  type Skipped,
} from '../../harness/protocol/review';
import { pluralize } from '../../harness/protocol/wording';
import { registerCommand } from '../ui';
import { fenced, isInline } from './cards';
import { commitPlaces, commitRemark, commitTitle, isFlagged } from './commit-labels';
import { headline, inOrder, lineCounts, warningsOf } from './hunks';
import type { PendingReview } from './pending';
import type { ViewedFiles } from './viewed';

/** The Changes view, and the context keys that its buttons and the review keys depend on. */
export function registerChangesView(pending: PendingReview, memory: vscode.Memento): vscode.Disposable {
  const tree = new ChangesTree(pending);
  const view = vscode.window.createTreeView<Row>('belay.changes', {
    treeDataProvider: tree,
    manageCheckboxStateManually: true,
  });
  const ticks = view.onDidChangeCheckboxState(({ items }) => {
    for (const [row, state] of items)
      if (row.kind === 'file') pending.viewed.set(row.sessionId, row.file, state === Checked);
  });
  const listener = pending.onDidChange(() => {
    tree.update();
    const {
      files = [],
      conflicts = [],
      skipped = [],
      undelivered = [],
      undoable = [],
      revisions = [],
      deliveries = [],
      branchSwitch,
      commits,
    } = pending.now?.review ?? {};
    const places = commitPlaces(pending.now?.review ?? {});
    // The welcome text shows only while there are no rows at all.
    const hasOnlyLeftOut = !commits && files.length + conflicts.length === 0 && skipped.length + undelivered.length > 0;
    view.message = pending.failure ?? (hasOnlyLeftOut ? 'Nothing to review.' : undefined);
    const keys = {
      hasChanges: files.length > 0,
      hasConflicts: conflicts.length > 0,
      hasCommits: commits !== undefined,
      canCommitOnHead: places.head,
      canCommitOnBranch: places.branch,
      canPush: deliveries.length > 0,
      canUndo: undoable.length + revisions.length + deliveries.length > 0,
      onOtherBranch: branchSwitch !== undefined,
      // VS Code's `resourcePath` is the `fsPath` in a local window, and the `path` in a remote one.
      inlineFiles: [
        ...files.filter(isInline).map(({ path, oldPath = path }) => oldPath),
        ...conflicts.map(({ path }) => path),
      ].flatMap((path) => {
        const uri = pending.now?.uriOf(path);
        return [uri?.fsPath, uri?.path];
      }),
    };
    for (const [key, value] of Object.entries(keys)) {
      void vscode.commands.executeCommand('setContext', `belay.${key}`, value);
    }
  });
  return vscode.Disposable.from(view, tree, ticks, listener, registerVisibility(view, pending, memory));
}

const IS_OPEN = 'changesViewIsOpen';

/** The view takes no room until the user opens it. From then on it is there whenever something waits, until they close it. */
function registerVisibility(
  view: vscode.TreeView<Row>,
  pending: PendingReview,
  memory: vscode.Memento,
): vscode.Disposable {
  let wasOpenedEmpty = false;
  function update(): Thenable<unknown> {
    const { files = [], conflicts = [], commits, branchSwitch } = pending.now?.review ?? {};
    const waits = Boolean(files.length + conflicts.length > 0 || commits || branchSwitch || pending.failure);
    wasOpenedEmpty &&= !waits;
    const shows = memory.get(IS_OPEN, false) && (waits || wasOpenedEmpty);
    return vscode.commands.executeCommand('setContext', 'belay.showsChanges', shows);
  }
  async function setOpen(isOpen: boolean): Promise<void> {
    wasOpenedEmpty = isOpen;
    await memory.update(IS_OPEN, isOpen);
    await update();
    if (isOpen) await vscode.commands.executeCommand('belay.changes.focus');
  }
  return vscode.Disposable.from(
    pending.onDidChange(update),
    registerCommand('belay.showChanges', () => setOpen(true)),
    registerCommand('belay.hideChanges', () => setOpen(false)),
    registerCommand('belay.toggleChanges', () => setOpen(!view.visible)),
  );
}

/**
 * VS Code loses a click on a row's button while it reloads that row. So the whole tree is reloaded only when top rows
 * come or go, and a top row that changes keeps its object, by which VS Code knows it.
 */
class ChangesTree implements vscode.TreeDataProvider<Row>, vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<Row[] | undefined>();
  readonly onDidChangeTreeData = this.changed.event;
  readonly getTreeItem = itemOf;
  private top: { key: string; row: Row; content: unknown }[] = [];

  constructor(private readonly pending: PendingReview) {}

  getChildren(parent?: Row): Row[] {
    return parent ? this.currentRows(parent) : this.top.map(({ row }) => row);
  }

  update(): void {
    const fresh = this.currentRows(undefined).map((row) => ({
      key: `${this.pending.now?.open.session.id} ${rawItemOf(row).id}`,
      row,
      content: row.kind === 'file' ? { ...row } : [{ ...row }, this.currentRows(row)],
    }));
    if (fresh.length !== this.top.length || fresh.some(({ key }, at) => key !== this.top[at]?.key)) {
      this.top = fresh;
      return this.changed.fire(undefined);
    }
    const updated = this.top.flatMap((shown, at) => {
      const { row, content } = fresh[at] ?? shown;
      if (isDeepStrictEqual(content, shown.content)) return [];
      shown.content = content;
      return Object.assign(shown.row, row);
    });
    if (updated.length > 0) this.changed.fire(updated);
  }

  dispose(): void {
    this.changed.dispose();
  }

  private currentRows(parent: Row | undefined): Row[] {
    const { now } = this.pending;
    return now ? rowsUnder(parent, now.open.session.id, now.review, this.pending.viewed) : [];
  }
}

type Group = 'conflicts' | 'generated' | 'undelivered' | 'skipped';

/** A row of the Changes view. Those of files and hunks are also targets of a decision. */
export type Row =
  | { kind: 'branch'; from: string; to: string }
  | { kind: 'move' }
  | { kind: 'group'; group: Group; count: number }
  | { kind: 'conflict'; conflict: OpenConflict }
  | { kind: 'left out'; sessionId: string; entry: Skipped }
  | { kind: 'more'; count: number }
  | { kind: 'file'; sessionId: string; file: FileChange; viewed: ReturnType<ViewedFiles['stateOf']> }
  | { kind: 'warning'; text: string }
  | { kind: 'hunk'; sessionId: string; file: FileChange; hunk: Hunk; isNew: boolean }
  | { kind: 'commits'; sessionId: string; series: string; count: number }
  | { kind: 'commit'; sessionId: string; key: string; commit: ProposedCommit }
  | { kind: 'differences'; sessionId: string; commit: ProposedCommit }
  | { kind: 'commit file'; sessionId: string; commit: ProposedCommit; file: FileChange; isDifference?: true };

const { Collapsed, Expanded, None } = vscode.TreeItemCollapsibleState;
const { Checked, Unchecked } = vscode.TreeItemCheckboxState;
const MAX_TAB_SUBJECT = 30;
const MAX_LEFT_OUT = 500;
const GROUPS: Record<Group, [label: string, icon: string, tooltip: string]> = {
  conflicts: [
    'Conflicts',
    'git-merge',
    'The agent’s changes to lines that have changed in your files too. Your files still have your lines.',
  ],
  generated: ['Generated files', 'package', 'Lockfiles and generated files. Accept All includes them.'],
  undelivered: ['Left in the sandbox', 'circle-slash', 'The agent wrote these, but they cannot be accepted.'],
  skipped: ['Hidden from the agent', 'eye-closed', 'These are in your folder, but not in the agent’s copy.'],
};

function rowsUnder(parent: Row | undefined, sessionId: string, review: Review, viewed: ViewedFiles): Row[] {
  const { commits: series } = review;
  const warning = (text: string): Row => ({ kind: 'warning', text });
  const fileRows = (isGenerated?: true): Row[] =>
    inOrder(review.files.filter((file) => file.isGenerated === isGenerated)).map((file) => ({
      kind: 'file',
      sessionId,
      file,
      viewed: viewed.stateOf(sessionId, file),
    }));
  if (!parent) {
    const group = (name: Group): Row[] => {
      const count = (name === 'generated' ? fileRows(true) : review[name]).length;
      return count > 0 ? [{ kind: 'group', group: name, count }] : [];
    };
    return [
      ...(review.branchSwitch ? [{ kind: 'branch', ...review.branchSwitch } as const] : []),
      ...group('conflicts'),
      ...(series ? [{ kind: 'commits', sessionId, series: series.id, count: series.commits.length } as const] : []),
      ...fileRows(),
      ...group('generated'),
      ...group('undelivered'),
      ...group('skipped'),
    ];
  }
  if (parent.kind === 'branch') return [{ kind: 'move' }];
  if (parent.kind === 'file') {
    const { file } = parent;
    const news = new Set(parent.viewed === 'changed' ? viewed.unseen(sessionId, file) : []);
    return [
      ...warningsOf(file).map(warning),
      ...file.hunks.map((hunk): Row => ({ kind: 'hunk', sessionId, file, hunk, isNew: news.has(hunk) })),
    ];
  }
  if (parent.kind === 'commits' && series) {
    const { obstacle, warnings, commits } = series;
    return [
      ...[...(obstacle ? [`${obstacle.message} ${obstacle.nextStep}`] : []), ...warnings].map(warning),
      ...commits.map((commit): Row => ({ kind: 'commit', sessionId, key: commit.key, commit })),
    ];
  }
  if (parent.kind === 'commit') {
    const { commit } = parent;
    const { conflicted = [], differences = [] } = commit.original ?? {};
    return [
      ...conflicted.map((path) => warning(`Conflicted in ${path}`)),
      ...(differences.length > 0 ? [{ kind: 'differences', sessionId, commit } as const] : []),
      ...inOrder(commit.files).map((file): Row => ({ kind: 'commit file', sessionId, commit, file })),
    ];
  }
  if (parent.kind === 'differences')
    return inOrder(parent.commit.original?.differences ?? []).map((file) => ({
      ...parent,
      kind: 'commit file',
      file,
      isDifference: true,
    }));
  if (parent.kind === 'commit file') return warningsOf(parent.file).map(warning);
  if (parent.kind !== 'group') return [];
  if (parent.group === 'generated') return fileRows(true);
  if (parent.group === 'conflicts') return review.conflicts.map((conflict) => ({ kind: 'conflict', conflict }));
  const entries = review[parent.group];
  const rows = entries.slice(0, MAX_LEFT_OUT).map((entry): Row => ({ kind: 'left out', sessionId, entry }));
  return entries.length > rows.length ? [...rows, { kind: 'more', count: entries.length - rows.length }] : rows;
}

function itemOf(row: Row): vscode.TreeItem {
  const item = rawItemOf(row);
  if (typeof item.label === 'string') item.label = spellOutName(item.label);
  if (typeof item.description === 'string') item.description = spellOutName(item.description);
  if (typeof item.tooltip === 'string') item.tooltip = spellOut(item.tooltip);
  return item;
}

function rawItemOf(row: Row): vscode.TreeItem {
  switch (row.kind) {
    case 'branch':
      return {
        id: 'branch',
        label: `Paused: conflicts on ${row.to}`,
        tooltip: `The pending changes conflict with ${row.to}. Switch back to ${row.from}, or move the session and resolve the conflicts.`,
        iconPath: warningIcon('git-branch'),
        collapsibleState: Expanded,
      };
    case 'move':
      return { label: 'Move Session to This Branch', iconPath: icon('arrow-right'), command: run('followBranch') };
    case 'group': {
      const [label, name, tooltip] = GROUPS[row.group];
      const isUrgent = row.group === 'conflicts';
      const look = {
        iconPath: (isUrgent ? warningIcon : icon)(name),
        collapsibleState: isUrgent ? Expanded : Collapsed,
      };
      return { id: row.group, label, tooltip, description: String(row.count), ...look };
    }
    case 'conflict': {
      const { id, path, line, mine, theirs } = row.conflict;
      return {
        id: `conflict:${id}`,
        label: posix.basename(path),
        description: `line ${line}`,
        tooltip: new vscode.MarkdownString(
          `Mine:\n${fenced(spellOut(mine), 'text')}\nAgent’s:\n${fenced(spellOut(theirs), 'text')}`,
        ),
        contextValue: 'conflict',
        command: run('showConflict', id),
      };
    }
    case 'left out':
      return {
        label: row.entry.path,
        description: row.entry.reason,
        tooltip: `${row.entry.path}: ${row.entry.reason}`,
        contextValue: isWithheld(row.entry) ? 'withheld' : undefined,
      };
    case 'more':
      return { label: `and ${row.count} more` };
    case 'warning':
      return { label: row.text, tooltip: row.text, iconPath: warningIcon('warning') };
    case 'file':
      return {
        ...fileItem(row.file, row.viewed === 'changed' ? 'changed since viewed' : undefined),
        id: `file:${row.file.path}`,
        checkboxState: {
          state: row.viewed === 'viewed' ? Checked : Unchecked,
          tooltip: 'Viewed',
          accessibilityInformation: { label: 'Viewed' },
        },
        contextValue: 'file',
        command: run('openChange', row),
      };
    case 'commits':
      return {
        id: 'commits',
        label: 'Commits',
        description: row.count > 0 ? String(row.count) : 'none to make',
        tooltip: 'The agent’s commits, oldest first. What you reject is in none of them.',
        iconPath: icon('git-branch'),
        collapsibleState: Expanded,
        contextValue: 'commits',
      };
    case 'commit':
      return commitItem(row.commit);
    case 'differences':
      return {
        id: `differences:${row.commit.key}`,
        label: 'Differences from the original',
        tooltip:
          'What this commit does differently, apart from what its new base brings. A conflict’s resolution is compared with the lines of both sides.',
        iconPath: icon('git-compare'),
        collapsibleState: Expanded,
      };
    case 'commit file': {
      const { sessionId, commit, file, isDifference } = row;
      const source = isDifference ? 'Original ↔ Rebased' : shorten(commitTitle(commit), MAX_TAB_SUBJECT);
      return {
        ...fileItem(file),
        ...(warningsOf(file).length === 0 && { collapsibleState: None }),
        ...(isDifference && { description: `original ↔ rebased · ${file.path}` }),
        id: `${isDifference ? 'difference' : 'commit file'}:${commit.key}:${file.path}`,
        command: run('openCommitFile', sessionId, file, source),
      };
    }
    case 'hunk': {
      const { file, hunk } = row;
      const where = hunk.kind === 'lines' && `line ${hunk.newStart}`;
      const shape = hunk.oldLines === 0 ? 'added' : hunk.newLines === 0 ? 'removed' : 'modified';
      return {
        id: `hunk:${hunk.id}`,
        label: headline(hunk, file),
        description: [row.isNew && 'new', where, hunk.step !== undefined && `step ${hunk.step}`]
          .filter(Boolean)
          .join(' · '),
        tooltip: new vscode.MarkdownString(fenced(spellOut(hunk.text), 'diff')),
        iconPath: icon(
          `diff-${hunk.kind === 'rename' ? 'renamed' : hunk.oldLines + hunk.newLines > 0 ? shape : 'modified'}`,
        ),
        contextValue: hunk.step === undefined ? 'hunk' : 'hunk step',
        command: run('openChange', row),
      };
    }
  }
}

function commitItem(commit: ProposedCommit): vscode.TreeItem {
  const { key, message, files, original } = commit;
  const needsCare = isFlagged(commit) || (original?.conflicted.length ?? 0) > 0;
  const origin = original && `Was ${original.id.slice(0, 7)} by ${original.author}: ${subjectLine(original.message)}`;
  return {
    id: `commit:${key}`,
    label: commitTitle(commit),
    description: commitRemark(commit) || pluralize(files.length, 'file'),
    tooltip: [message || 'What the agent did not commit. Belay drafts its message.', origin]
      .filter(Boolean)
      .join('\n\n'),
    iconPath: (needsCare ? warningIcon : icon)('git-commit'),
    collapsibleState: needsCare ? Expanded : Collapsed,
    contextValue: 'commit',
  };
}

function fileItem(file: FileChange, remark?: string): vscode.TreeItem {
  const { path, oldPath, status, binary, linesAdded, linesRemoved } = file;
  const warnings = warningsOf(file);
  const folder = posix.dirname(path);
  const facts = [remark, binary ? 'binary' : lineCounts(linesAdded, linesRemoved), folder !== '.' && folder];
  return {
    label: posix.basename(path),
    resourceUri: statusUri(file),
    iconPath: warnings.length > 0 ? warningIcon('warning') : vscode.ThemeIcon.File,
    description: facts.filter(Boolean).join(' · '),
    tooltip: [`${path}: ${status}${oldPath ? ` from ${oldPath}` : ''}`, ...warnings].join('\n'),
    collapsibleState: warnings.length > 0 ? Expanded : Collapsed,
  };
}

function run(name: string, ...args: unknown[]): vscode.Command {
  return { title: 'Open', command: `belay.${name}`, arguments: args };
}

function icon(name: string): vscode.ThemeIcon {
  return new vscode.ThemeIcon(name);
}

function warningIcon(name: string): vscode.ThemeIcon {
  return new vscode.ThemeIcon(name, new vscode.ThemeColor('list.warningForeground'));
}

const STATUS_SCHEME = 'belay-status';

/** Marks the user's files that have changes waiting, and gives each row of the Changes view its status letter. */
export function registerFileBadges(pending: PendingReview): vscode.Disposable {
  const changed = new vscode.EventEmitter<vscode.Uri[]>();
  let marked = new Set<string>();
  const listener = pending.onDidChange(() => {
    const [before, { now }] = [marked, pending];
    marked = new Set(
      now && [...now.byLiveFile.keys(), ...now.review.conflicts.map(({ path }) => now.uriOf(path).fsPath)],
    );
    const differing = [...before, ...marked].filter((path) => before.has(path) !== marked.has(path));
    // VS Code drops some of the files of an event that names more than 250.
    for (let at = 0; at < differing.length; at += 250) {
      changed.fire(differing.slice(at, at + 250).map((path) => vscode.Uri.file(path)));
    }
  });
  const provider = vscode.window.registerFileDecorationProvider({
    onDidChangeFileDecorations: changed.event,
    provideFileDecoration(uri) {
      if (uri.scheme === 'file' && marked.has(uri.fsPath))
        return { badge: '◆', tooltip: 'Belay has changes waiting', propagate: true };
      if (uri.scheme !== STATUS_SCHEME) return undefined;
      const color = new vscode.ThemeColor(`gitDecoration.${uri.query}ResourceForeground`);
      return { badge: uri.query.charAt(0).toUpperCase(), color };
    },
  });
  return vscode.Disposable.from(provider, listener, changed);
}

/** A URI that gives a row its file icon and status letter. The review document's own URI could also add a padlock. */
function statusUri({ path, status }: FileChange): vscode.Uri {
  return vscode.Uri.from({ scheme: STATUS_SCHEME, path: `/${path}`, query: status });
}
