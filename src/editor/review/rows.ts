import { posix } from 'node:path';
import * as vscode from 'vscode';
import { spellOut, spellOutName } from '../../base/text/hidden';
import type { Conflict, FileChange, Hunk, Review, Skipped } from '../../harness/protocol/review';
import { statusUri } from './file-badges';
import { headline, lineCounts } from './hunk-words';
import { inOrder } from './places';

type Group = 'conflicts' | 'undelivered' | 'skipped';

/** A row of the Changes view. Those of files and hunks are also targets of a decision. */
export type Row =
  | { kind: 'branch'; from: string; to: string }
  | { kind: 'move' }
  | { kind: 'group'; group: Group; count: number }
  | { kind: 'conflict'; conflict: Conflict }
  | { kind: 'left out'; entry: Skipped }
  | { kind: 'more'; count: number }
  | { kind: 'file'; sessionId: string; file: FileChange }
  | { kind: 'warning'; text: string }
  | { kind: 'hunk'; sessionId: string; file: FileChange; hunk: Hunk };

const { Collapsed, Expanded } = vscode.TreeItemCollapsibleState;
const MAX_LEFT_OUT = 500;
const GROUPS: Record<Group, [label: string, icon: string, tooltip: string]> = {
  conflicts: ['Conflicts', 'git-merge', 'The same lines changed in your folder, and your folder’s were kept.'],
  undelivered: ['Not delivered', 'circle-slash', 'Written in the sandbox, but not offered for review.'],
  skipped: ['Skipped', 'eye-closed', 'In your folder, but left out of the agent’s copy.'],
};

export function rowsUnder(parent: Row | undefined, sessionId: string, review: Review): Row[] {
  if (!parent) {
    const group = (name: Group): Row[] =>
      review[name].length > 0 ? [{ kind: 'group', group: name, count: review[name].length }] : [];
    return [
      ...(review.branchSwitch ? [{ kind: 'branch', ...review.branchSwitch } as const] : []),
      ...group('conflicts'),
      ...inOrder(review.files).map((file): Row => ({ kind: 'file', sessionId, file })),
      ...group('undelivered'),
      ...group('skipped'),
    ];
  }
  if (parent.kind === 'branch') return [{ kind: 'move' }];
  if (parent.kind === 'file') {
    const { file } = parent;
    return [
      ...warningsOf(file).map((text): Row => ({ kind: 'warning', text })),
      ...file.hunks.map((hunk): Row => ({ kind: 'hunk', sessionId, file, hunk })),
    ];
  }
  if (parent.kind !== 'group') return [];
  if (parent.group === 'conflicts') return review.conflicts.map((conflict) => ({ kind: 'conflict', conflict }));
  const entries = review[parent.group];
  const rows = entries.slice(0, MAX_LEFT_OUT).map((entry): Row => ({ kind: 'left out', entry }));
  return entries.length > rows.length ? [...rows, { kind: 'more', count: entries.length - rows.length }] : rows;
}

export function itemOf(row: Row): vscode.TreeItem {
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
        label: `Paused: now on ${row.to}`,
        tooltip: `This session is on ${row.from}. Switch back to go on accepting, or move it to ${row.to}.`,
        iconPath: warningIcon('git-branch'),
        collapsibleState: Expanded,
      };
    case 'move':
      return { label: 'Move session to this branch', iconPath: icon('arrow-right'), command: run('followBranch') };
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
      const { id, path, line, text } = row.conflict;
      return {
        id: `conflict:${id}`,
        label: posix.basename(path),
        description: `line ${line}`,
        tooltip: diffTooltip(text),
        contextValue: 'conflict',
        command: run('showConflict', id),
      };
    }
    case 'left out':
      return {
        label: row.entry.path,
        description: row.entry.reason,
        tooltip: `${row.entry.path}: ${row.entry.reason}`,
      };
    case 'more':
      return { label: `and ${row.count} more` };
    case 'warning':
      return { label: row.text, tooltip: row.text, iconPath: warningIcon('warning') };
    case 'file':
      return fileItem(row);
    case 'hunk': {
      const { file, hunk } = row;
      const where = hunk.kind === 'lines' && `line ${hunk.newStart}`;
      const shape = hunk.oldLines === 0 ? 'added' : hunk.newLines === 0 ? 'removed' : 'modified';
      return {
        id: `hunk:${hunk.id}`,
        label: headline(hunk, file),
        description: [where, hunk.step !== undefined && `step ${hunk.step}`].filter(Boolean).join(' · '),
        tooltip: diffTooltip(hunk.text),
        iconPath: icon(
          `diff-${hunk.kind === 'rename' ? 'renamed' : hunk.oldLines + hunk.newLines > 0 ? shape : 'modified'}`,
        ),
        contextValue: hunk.step === undefined ? 'hunk' : 'hunk step',
        command: run('openChange', row),
      };
    }
  }
}

export function warningsOf({ flag, clash }: FileChange): string[] {
  return [flag, clash].flatMap((text) => (text ? [text.charAt(0).toUpperCase() + text.slice(1)] : []));
}

function fileItem(row: Extract<Row, { kind: 'file' }>): vscode.TreeItem {
  const { path, oldPath, status, binary, linesAdded, linesRemoved } = row.file;
  const warnings = warningsOf(row.file);
  const folder = posix.dirname(path);
  const facts = [binary ? 'binary' : lineCounts(linesAdded, linesRemoved), folder !== '.' && folder];
  return {
    id: `file:${path}`,
    label: posix.basename(path),
    resourceUri: statusUri(row.file),
    iconPath: warnings.length > 0 ? warningIcon('warning') : vscode.ThemeIcon.File,
    description: facts.filter(Boolean).join(' · '),
    tooltip: [`${path}: ${status}${oldPath ? ` from ${oldPath}` : ''}`, ...warnings].join('\n'),
    collapsibleState: warnings.length > 0 ? Expanded : Collapsed,
    contextValue: 'file',
    command: run('openChange', row),
  };
}

/** Indented, so that no line of the text can end the block. */
function diffTooltip(text: string): vscode.MarkdownString {
  return new vscode.MarkdownString(spellOut(text).replace(/^/gm, '    '));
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
