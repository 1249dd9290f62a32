import { decodeText, UNKNOWN_ENCODING } from '../base/files/encoding';
import { Problem, toProblem } from '../base/problem';
import type { Session } from '../harness/harness';
import type { CommandOf, CommandResults } from '../harness/protocol/commands';
import { defaultHome } from '../harness/store/home';
import type { Flags, FlagValues } from './command';
import { consentPrompts } from './consent';
import { EXIT, exitStatusOf } from './exit-status';
import { statusParagraphs } from './output/checks';
import { reportDecision } from './output/decision';
import { imageFiles } from './output/images';
import { liveView } from './output/live-view';
import { reportSummary } from './output/summary';
import type { Terminal } from './output/terminal';
import { visibleJson } from './output/text';
import { questionPrompts } from './question';
import { SETTING_FLAGS } from './settings';

export const TURN_FLAGS = {
  ...SETTING_FLAGS,
  'trust-project': { help: 'Agree, for this run, to the setup, services, hosts and files that the project asks for' },
  preview: { value: 'PORT', multiple: true, help: 'Reach this port of the sandbox on localhost while the turn runs' },
  accept: { help: 'If the turn ends as done, accept all but flagged files, if just that passes the checks' },
  'output-schema': { value: 'FILE', help: 'End in JSON that fits this JSON Schema, alone on stdout' },
  json: { help: "Print the session's events as JSON Lines, and nothing else, on stdout" },
} satisfies Flags;

export const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/** Wrappers such as npx pass on a signal that Belay has already had from the terminal. That is no second Ctrl-C. */
const SIGNAL_ECHO_MS = 500;
const MAX_STDIN_BYTES = 10 * 1024 * 1024;

/** Runs one turn, shows it as it happens, and resolves to the exit status. */
export async function runTurn(
  session: Session,
  send: CommandOf<'send' | 'compact'>,
  { json, accept, preview = [], 'trust-project': trustProject }: FlagValues<typeof TURN_FLAGS>,
  terminal: Terminal,
): Promise<number> {
  const repliesAside = (send.settings ?? session.settings).outputSchema !== undefined;
  const unsubscribe = session.subscribe(
    json ? (update) => update.type === 'event' && terminal.json(update.event) : liveView(terminal, { repliesAside }),
  );
  const stopImages = json ? undefined : session.subscribe(imageFiles(defaultHome(process.env), session.id, terminal));
  const stopPrompting = session.subscribe(consentPrompts(session, terminal));
  const stopAsking = session.subscribe(questionPrompts(session, terminal));
  const interrupted = stopOnSignal(session, terminal);
  try {
    for (const port of preview.map(portNumber)) await session.execute({ type: 'preview', port });
    const ending = await session.execute({ ...send, trustProject });
    const last = session.events.findLast(({ type }) => ['answered', 'reply', 'turn_started'].includes(type));
    if (last?.type === 'answered' && !json) terminal.print(visibleJson(last.json));
    if (ending.problem) terminal.problem(ending.problem);
    let status = interrupted.aborted ? EXIT.interrupted : statusOf(ending);
    if (accept && status === EXIT.done)
      status = await acceptAutomatically(session, trustProject, interrupted, terminal);
    if (!json) await reportSummary(session, ending, terminal);
    return status;
  } finally {
    unsubscribe();
    stopPrompting();
    stopAsking();
    stopImages?.();
  }
}

/** Resolves to the exit status. The session decides whether the work may be accepted. */
async function acceptAutomatically(
  session: Session,
  trustProject: boolean | undefined,
  interrupted: AbortSignal,
  terminal: Terminal,
): Promise<number> {
  const { files, conflicts } = await session.review();
  if (files.length + conflicts.length === 0) return EXIT.done;
  try {
    const before = await session.checks();
    const decision = await session.execute({ type: 'auto_accept', trustProject });
    // The summary gives the verdict on what is still pending, or on what was checked.
    if (before.verdict === 'no_checks' && decision.held.length === 0)
      for (const paragraph of statusParagraphs(session.id, before)) terminal.tell(...paragraph);
    return reportDecision('Accepted', decision, terminal, { quiet: true });
  } catch (error) {
    if (interrupted.aborted) return EXIT.interrupted;
    const problem = toProblem(error);
    terminal.problem(problem);
    return exitStatusOf(problem.code);
  }
}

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

function portNumber(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= 65535) return Number(text);
  throw new Problem('usage', `--preview cannot be "${text}".`, 'Give a port from 1 to 65535.');
}

async function readStdin(): Promise<string> {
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

export function stopOnSignal(session: Session, terminal: Terminal): AbortSignal {
  const signal = abortOnSignal(terminal);
  signal.addEventListener('abort', () => {
    session.execute({ type: 'stop' }).catch((error: unknown) => terminal.problem(toProblem(error)));
  });
  return signal;
}

/** The handlers stay until the process exits, so that a first signal cannot cut short an accept or the clean-up. */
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

function statusOf({ outcome, problem }: CommandResults['send']): number {
  if (outcome === 'failed') return exitStatusOf(problem?.code ?? 'internal');
  return { done: EXIT.done, limit: EXIT.limit, stopped: EXIT.interrupted }[outcome];
}
