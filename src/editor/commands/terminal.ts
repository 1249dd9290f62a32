import * as vscode from 'vscode';
import { Problem, toProblem } from '../../base/problem';
import type { Session, Terminal } from '../../harness/harness';
import type { Settings } from '../../harness/protocol/settings';
import type { CurrentSession } from '../sessions/current-session';
import { withoutTerminalHints } from '../ui';

/** Opens a terminal tab on a shell in the current session's sandbox. */
export async function openSandboxTerminal(current: CurrentSession): Promise<void> {
  await current.restore();
  if (!current.open) {
    throw new Problem('no_session', 'No session is open, so there is no sandbox.', 'Start a task, or open a session.');
  }
  const pty = sandboxPty(current.open.session, current.settings());
  vscode.window.createTerminal({ name: 'Belay Sandbox', iconPath: new vscode.ThemeIcon('shield'), pty }).show();
}

function sandboxPty(session: Session, settings: Settings): vscode.Pseudoterminal {
  const written = new vscode.EventEmitter<string>();
  const closed = new vscode.EventEmitter<void>();
  const stop = new AbortController();
  let size = { columns: 80, rows: 24 };
  let terminal: Terminal | undefined;
  let typedAhead = '';
  let hasFailed = false;
  const say = (text: string): void => written.fire(`\x1b[2m${text.replace(/\p{Cc}+/gu, ' ')}\x1b[0m\r\n`);

  async function run(): Promise<void> {
    say("This is the agent's copy of your project. What you change here waits for review too.");
    let shown: string | undefined;
    const unsubscribe = session.subscribe((update) => {
      if (update.type === 'event' && update.event.type === 'consent_requested')
        say('Belay has a question in its panel.');
      if (update.type === 'progress' && update.progress && update.progress.label !== shown)
        say((shown = update.progress.label));
    });
    const request = { size, settings, signal: stop.signal, onOutput: (text: string) => written.fire(text) };
    terminal = await session.openTerminal(request).finally(unsubscribe);
    if (size !== request.size) terminal.resize(size);
    terminal.write(typedAhead);
    await terminal.ended;
    closed.fire();
  }

  function fail(error: unknown): void {
    const { message, nextStep } = toProblem(error);
    hasFailed = true;
    written.fire('\r\n');
    say(`${message} ${terminal ? '' : `${withoutTerminalHints(nextStep)} `}Press any key to close this terminal.`);
  }

  return {
    onDidWrite: written.event,
    onDidClose: closed.event,
    open(dimensions) {
      if (dimensions) size = { columns: dimensions.columns, rows: dimensions.rows };
      run().catch(fail);
    },
    close: () => stop.abort(),
    handleInput(text) {
      if (hasFailed) closed.fire();
      else if (terminal) terminal.write(text);
      else typedAhead += text;
    },
    setDimensions({ columns, rows }) {
      size = { columns, rows };
      terminal?.resize(size);
    },
  };
}
