import { dirname } from 'node:path';
import * as vscode from 'vscode';
import { isRepositoryTop } from '../../base/git/folders';
import type { SessionEvent } from '../../harness/protocol/events';
import { planOf } from '../../harness/protocol/modes';
import { openCorrections } from '../../harness/protocol/rules';
import type { CurrentChange, CurrentSession } from '../sessions/current-session';

/** The events after which a key can differ. Computing the keys reads the whole branch, so the others are skipped. */
const TELLING_EVENTS = new Set<SessionEvent['type']>([
  'turn_started',
  'turn_ended',
  'rewound',
  'plan_proposed',
  'plan_approved',
  'rejected',
  'proposal_edited',
  'proposal_restored',
  'rule_drafted',
  'attempt_kept',
]);

/** Keeps the context keys by which package.json offers a command only when it applies. Review sets its own keys. */
export function registerPaletteKeys(current: CurrentSession): vscode.Disposable {
  const known = new Map<string, boolean>();
  function set(keys: Record<string, boolean>): void {
    for (const [key, value] of Object.entries(keys)) {
      if (known.get(key) !== value) void vscode.commands.executeCommand('setContext', `belay.${key}`, value);
      known.set(key, value);
    }
  }

  set({ ...sessionKeys(current), ...folderKeys() });
  return vscode.Disposable.from(
    current.onDidChange((change) => isTelling(change) && set(sessionKeys(current))),
    vscode.workspace.onDidChangeWorkspaceFolders(() => set(folderKeys())),
  );
}

function isTelling(change: CurrentChange): boolean {
  return change.type === 'event' ? TELLING_EVENTS.has(change.event.type) : ['switched', 'status'].includes(change.type);
}

function sessionKeys({ open, activity }: CurrentSession): Record<string, boolean> {
  const events = open?.session.events ?? [];
  return {
    hasSession: open !== undefined,
    isAttempt: open?.session.attempt !== undefined,
    isRunning: activity === 'running',
    hasPlanToApprove: planOf(events)?.approved === false,
    hasCorrections: openCorrections(events).length > 0,
  };
}

/** The Git extension's own key misses a repository above the folder, which it does not open unasked. */
function folderKeys(): Record<string, boolean> {
  const folders = (vscode.workspace.workspaceFolders ?? []).filter(({ uri }) => uri.scheme === 'file');
  return { hasFolder: folders.length > 0, isInRepository: folders.some(({ uri }) => isInRepository(uri.fsPath)) };
}

function isInRepository(folder: string): boolean {
  return isRepositoryTop(folder) || (dirname(folder) !== folder && isInRepository(dirname(folder)));
}
