/**
 * The editor's commands that a button in the panel or in a notification can run. The panel names an action, and never a
 * command. A text that names "Belay: LABEL" gets that button.
 */
export const ACTIONS = {
  set_key: { label: 'Set API Key', command: 'belay.setApiKey' },
  choose_model: { label: 'Choose Model', command: 'belay.chooseModel' },
  choose_role: { label: 'Choose Role', command: 'belay.chooseRole' },
  open_folder: { label: 'Open Folder', command: 'workbench.action.files.openFolder' },
  settings: { label: 'Open Settings', command: 'belay.openSettings' },
  open_config: { label: 'Open Your Config File', command: 'belay.openConfig' },
  project_config: { label: 'Open Project Config', command: 'belay.openProjectConfig' },
  without_docker: { label: 'Work Without Docker', command: 'belay.workWithoutDocker' },
  prepare_sandbox: { label: 'Prepare Sandbox', command: 'belay.prepareSandbox' },
  set_up_sandbox: { label: 'Set Up Sandbox', command: 'belay.setUpSandbox' },
  troubleshoot: { label: 'Troubleshoot', command: 'belay.doctor' },
  free_space: { label: 'Free Disk Space', command: 'belay.cleanUp' },
  permissions: { label: 'Manage Permissions', command: 'belay.manageConsents' },
  mcp: { label: 'MCP Servers', command: 'belay.mcp' },
  mcp_login: { label: 'Log In to an MCP Server', command: 'belay.mcpLogin' },
  instructions: { label: 'Show Instructions', command: 'belay.showInstructions' },
  test_rules: { label: 'Test Rules', command: 'belay.testRules' },
  trace: { label: 'Show Trace', command: 'belay.showTrace' },
  open_session: { label: 'Open Session', command: 'belay.openSession' },
  new_session: { label: 'New Session', command: 'belay.newSession' },
  new_task: { label: 'New Task', command: 'belay.newTask' },
  open_in_editor: { label: 'Open Conversation in Editor', command: 'belay.openInEditor' },
  show_conversation: { label: 'Show Conversation', command: 'belay.showConversation' },
  review: { label: 'Review Changes', command: 'belay.reviewChanges' },
  toggle_changes: { label: 'Show or Hide Changes', command: 'belay.toggleChanges' },
  show_changes: { label: 'Show Changes', command: 'belay.showChanges' },
  undo: { label: 'Undo Accept or Rejection', command: 'belay.undoAccept' },
  check_all: { label: 'Check Again', command: 'belay.checkAll' },
  follow_branch: { label: 'Move Session to This Branch', command: 'belay.followBranch' },
  send_comments: { label: 'Send Comments', command: 'belay.sendComments' },
  choose_attempts: { label: 'Choose Number of Attempts', command: 'belay.chooseAttempts' },
  choose_team: { label: 'Choose Team', command: 'belay.chooseTeam' },
  run_evals: { label: 'Run Evals', command: 'belay.runEvals' },
  compare_attempts: { label: 'Compare Attempts', command: 'belay.compareAttempts' },
  mine_cases: { label: 'Make Eval Cases from History', command: 'belay.casesFromHistory' },
  preview: { label: 'Open Preview', command: 'belay.openPreview' },
};

export type Action = keyof typeof ACTIONS;

/** A button for a problem. `retry` and `continue` resume the turn, so only the panel offers them. */
export type Remedy = Action | 'retry' | 'continue';

const BY_CODE: Record<string, Remedy[]> = {
  no_folder: ['open_folder'],
  folder_too_large: ['open_folder', 'retry'],
  no_session: ['open_session', 'new_session'],
  session_busy: ['retry', 'show_conversation'],
  store_failed: ['retry', 'troubleshoot'],
  no_key: ['set_key', 'choose_model'],
  key_rejected: ['set_key', 'retry'],
  login_failed: ['retry', 'choose_model'],
  provider_failed: ['retry', 'choose_model'],
  engine_missing: ['retry', 'without_docker'],
  engine_not_running: ['retry', 'without_docker'],
  engine_denied: ['retry', 'troubleshoot'],
  image_missing: ['settings', 'retry'],
  sandbox_failed: ['retry', 'troubleshoot'],
  mcp_failed: ['retry', 'mcp'],
  limit: ['continue', 'settings'],
  interrupted: ['continue'],
  checks_failed: ['continue', 'check_all'],
  stale_hunk: ['review'],
  conflict: ['review'],
};

/** The next steps that are worded without a command's name. */
const BY_WORDS: [RegExp, Action][] = [
  [/\b(another|a) model\b|model's name|base URL/i, 'choose_model'],
  [/\.belay\/config\.json/, 'project_config'],
  [/\byour config\b|(?<!\.belay)[\\/]config\.json/, 'open_config'],
  [/\bbelay\.(?!sandbox\b)[a-z]\w+/, 'settings'],
  [/move the session to this branch/i, 'follow_branch'],
  [/\bChanges view\b/, 'show_changes'],
];

const MAX_BUTTONS = 3;

/** The buttons that do what a text advises. */
export function actionsIn(text: string): Action[] {
  const advice = withoutTerminalHints(text);
  const named = (Object.keys(ACTIONS) as Action[]).filter((name) => advice.includes(`Belay: ${ACTIONS[name].label}`));
  const worded = BY_WORDS.flatMap(([words, action]) => (words.test(advice) ? action : []));
  return [...new Set([...named, ...worded])].slice(0, MAX_BUTTONS);
}

/** The buttons for a problem, the likeliest first. Its message is not read for advice, since that may quote a server. */
export function remediesFor({
  code,
  message,
  nextStep,
}: {
  code: string;
  message?: string;
  nextStep: string;
}): Remedy[] {
  const advised = actionsIn(nextStep);
  const usual = Object.hasOwn(BY_CODE, code) ? BY_CODE[code] : undefined;
  if (usual) return [...new Set([...usual, ...advised])].slice(0, MAX_BUTTONS);
  const forConfig: Remedy[] = code === 'config' && advised.length === 0 ? [configAtFault(message)] : [];
  return [...[...advised, ...forConfig].slice(0, MAX_BUTTONS - 1), 'retry'];
}

/** Opens the config file that a message names, or else the editor's settings. */
function configAtFault(message = ''): Action {
  if (/\.belay[\\/]config\.json[: ]/.test(message)) return 'project_config';
  return /[\\/]config\.json[: ]/.test(message) ? 'open_config' : 'settings';
}

/** Drops the flags and commands that the harness gives in brackets, after the editor's way to do the same. */
export function withoutTerminalHints(text: string): string {
  return text.replace(/ \((in a terminal: |--)[^)]*\)/g, '');
}
