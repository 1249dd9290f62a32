import { createInterface } from 'node:readline';
import { setImmediate } from 'node:timers/promises';
import type { Terminal } from './output/terminal';

/** Whether a person is there to answer. Otherwise every question is answered with a no. */
export function canAsk(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY && !process.stdin.readableEnded;
}

/**
 * Shows a prompt and reads one line, trimmed; there is none at the end of input or once `signal` aborts. Lines that
 * were typed before the prompt are dropped, since they answer something that the user has not seen.
 */
export async function readAnswer(terminal: Terminal, prompt: string, signal: AbortSignal): Promise<string | undefined> {
  if (process.stdin.readableEnded || signal.aborted) return undefined;
  // Not raw, so that Ctrl-C stays a signal.
  const lines = createInterface({ input: process.stdin, terminal: false, signal });
  const closed = new Promise<undefined>((resolve) => lines.once('close', () => resolve(undefined)));
  // A terminal that was closed fails the read, which is the end of input too.
  lines.on('error', () => lines.close());
  const release = terminal.holdStatus();
  try {
    let early = 0;
    lines.on('line', () => early++);
    // A terminal hands over one line each time that the event loop polls, which two immediates are sure to span.
    for (let seen = -1; seen < early;) {
      seen = early;
      await setImmediate();
      await setImmediate();
    }
    const answered = terminal.prompt(prompt);
    const line = await Promise.race([new Promise<string>((resolve) => lines.once('line', resolve)), closed]);
    if (line !== undefined) answered();
    return line?.trim();
  } finally {
    lines.close();
    release();
  }
}
