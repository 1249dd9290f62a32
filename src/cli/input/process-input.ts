import { decodeText, UNKNOWN_ENCODING } from '../../base/files/encoding';
import { Problem, toProblem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import { EXIT } from '../output/exit-status';
import type { Terminal } from '../output/terminal';

/* What reaches the process besides its arguments: text on stdin, and signals. */

export const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/**
 * Wrappers such as npx forward a signal that the terminal has already sent to Belay. So a repeat within this time does
 * not count as a second Ctrl-C.
 */
export const SIGNAL_ECHO_MS = 500;
const MAX_STDIN_BYTES = 10 * 1024 * 1024;

/** The text of a task or message: the operand itself, or stdin for `-`. */
export async function messageText(operand: string): Promise<string> {
  const text = operand === '-' ? await readStdin() : operand;
  if (text.trim() !== '') return text;
  throw new Problem(
    'usage',
    `The text${operand === '-' ? ' on stdin' : ''} is empty.`,
    'Say what the agent should do.',
  );
}

export async function readStdin(): Promise<string> {
  const nextStep = 'Save it as a file in the project, and name that file in the task.';
  if (process.stdin.isTTY) process.stderr.write('Type the text, then press Ctrl-D on a line of its own.\n');
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > MAX_STDIN_BYTES) throw new Problem('usage', 'Stdin holds more than 10 MiB.', nextStep);
    chunks.push(chunk);
  }
  const decoded = await decodeText(Buffer.concat(chunks));
  if (!decoded) throw new Problem('usage', 'Stdin holds binary data, not text.', nextStep);
  if (decoded.encoding === UNKNOWN_ENCODING)
    throw new Problem('usage', 'Stdin is not in UTF-8.', 'Convert it, such as with: iconv -f latin1 -t utf-8');
  return decoded.text;
}

/** Stops the session's turn or check on Ctrl-C. The returned signal aborts when that happens. */
export function stopOnSignal(session: Session, terminal: Terminal): AbortSignal {
  const signal = abortOnSignal(terminal);
  signal.addEventListener('abort', () => {
    session.execute({ type: 'stop' }).catch((error: unknown) => terminal.problem(toProblem(error)));
  });
  return signal;
}

/**
 * Aborts on the first stop signal, and exits on a second. The handlers stay until the process exits, so that a first
 * signal cannot cut short an accept or the clean-up.
 */
export function abortOnSignal(terminal: Terminal): AbortSignal {
  const interruption = new AbortController();
  let firstSignalAt = Infinity;
  for (const signal of STOP_SIGNALS) {
    process.on(signal, () => {
      if (performance.now() - firstSignalAt > SIGNAL_ECHO_MS) process.exit(EXIT.interrupted);
      if (interruption.signal.aborted) return;
      firstSignalAt = performance.now();
      terminal.tell('Stopping. Press Ctrl-C again to quit without waiting.', 'yellow');
      interruption.abort();
    });
  }
  return interruption.signal;
}

/** Awaits `work`. If it fails after the user has interrupted it, sets the exit status and returns undefined. */
export async function unlessInterrupted<Result>(
  interrupted: AbortSignal,
  work: Promise<Result>,
): Promise<Result | undefined> {
  try {
    return await work;
  } catch (error) {
    if (!interrupted.aborted) throw error;
    process.exitCode = EXIT.interrupted;
    return undefined;
  }
}

/** Like `unlessInterrupted`, for a command whose Problem also says what became of the work that was stopped. */
export function reportingInterruption(
  interrupted: AbortSignal,
  terminal: Terminal,
  work: Promise<void>,
): Promise<void> {
  return work.catch((error: unknown) => {
    if (!interrupted.aborted) throw error;
    if (error instanceof Problem) terminal.tell(`${error.message} ${error.nextStep}`);
    process.exitCode = EXIT.interrupted;
  });
}
