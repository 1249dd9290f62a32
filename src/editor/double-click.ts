/** The default interval of a double click on Windows and macOS. VS Code tells a command nothing about clicks. */
const DOUBLE_CLICK_MS = 500;

/**
 * Commands that have both a button and a keyboard shortcut. The shortcut passes no argument, and is never taken for a
 * double click. Each list holds commands whose buttons can replace each other under the pointer after a click.
 */
const BUTTONS_WITH_KEYS = [
  ['acceptHunk', 'acceptFile', 'acceptRow', 'takeConflict', 'dropConflict', 'mergeConflict'],
  ['rejectHunk', 'rejectFile', 'rejectRow', 'takeConflict', 'dropConflict', 'mergeConflict', 'redoConflict'],
  ['toggleViewed'],
  ['rejectHunkWithReason', 'redoConflict'],
];

/** The other commands that decide or create something, and have a button. */
const BUTTONS = [
  ['acceptAll', 'acceptAsCommits', 'acceptToBranch'],
  ['editCommitMessage'],
  ['rejectAll'],
  ['toggleChanges'],
  ['undoAccept'],
  ['checkRow'],
  ['followBranch'],
  ['addComment', 'saveComment'],
  ['commentOnCard'],
  ['acceptCard', 'rejectCard', 'acceptCardLines', 'takeCard', 'dropCard', 'mergeCard', 'finishMerge'],
  ['deleteComment'],
  ['sendComments'],
  ['writeCommitMessage'],
  ['reviewMyChanges'],
  ['reviewMyBranch'],
  ['rebaseMyBranch'],
  ['resolveGitConflicts'],
  ['fixFinding'],
  ['dismissFinding'],
  ['attemptAction'],
];

let previous = { name: '', at: -Infinity };

/** Whether this run of a command is the second half of a double click on one of the editor's own buttons. */
export function isSecondClick(command: string, args: unknown[], now = performance.now()): boolean {
  const name = command.replace(/^belay\./, '');
  const groups = [...BUTTONS, ...(args[0] ? BUTTONS_WITH_KEYS : [])].filter((names) => names.includes(name));
  if (now - previous.at < DOUBLE_CLICK_MS && groups.some((names) => names.includes(previous.name))) return true;
  if (groups.length > 0) previous = { name, at: now };
  return false;
}
