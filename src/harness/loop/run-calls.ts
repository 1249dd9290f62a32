import { Problem } from '../../problem';
import type { Sandbox } from '../../sandbox/sandbox';
import { conversationFold } from '../context/conversation';
import type { EventLog } from '../log/event-log';
import type { InputBlock, ToolCall } from '../protocol/content';
import type { BodyOf } from '../protocol/events';
import type { ToolOutput } from '../tools/tool';
import { prepareCall } from '../tools/toolbox';
import type { TurnContext } from './turn-context';

type Runnable = { id: string } & Exclude<ReturnType<typeof prepareCall>, { refusal: string }>;

/** Runs a reply's calls in order. Read-only calls that follow each other run together. */
export async function runCalls(turn: TurnContext, calls: ToolCall[]): Promise<void> {
  const groups: Runnable[][] = [];
  for (const call of calls) {
    const prepared = prepareCall(turn.tools, call);
    if ('refusal' in prepared) logResult(turn.log, call.id, { status: 'error', text: prepared.refusal }, 0);
    else if (prepared.readOnly && groups.at(-1)?.[0]?.readOnly) groups.at(-1)?.push({ id: call.id, ...prepared });
    else groups.push([{ id: call.id, ...prepared }]);
  }
  for (const group of groups) {
    const sandbox = await turn.sandbox();
    turn.signal.throwIfAborted();
    const outcomes = await Promise.allSettled(group.map((call) => runCall(turn, sandbox, call)));
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    turn.signal.throwIfAborted();
  }
}

/** Gives each call of the last reply that has no result its result. None of them is ever run again. */
export function closeOpenCalls(log: EventLog, cause: string): void {
  for (const [callId, { started }] of [...log.fold(conversationFold).openCalls]) {
    const text = started ? `Interrupted: it may have done part of its work. ${cause}` : `Not run. ${cause}`;
    logResult(log, callId, { status: started ? 'interrupted' : 'not_run', text }, 0);
  }
}

async function runCall(turn: TurnContext, sandbox: Sandbox, call: Runnable): Promise<void> {
  const { log, signal } = turn;
  const startedAt = Date.now();
  log.append({ type: 'tool_started', callId: call.id, readOnly: call.readOnly });
  let output: ToolOutput;
  try {
    output = await call.run({
      sandbox,
      signal,
      onOutput: (text) => turn.show({ type: 'tool_output', callId: call.id, text }),
    });
  } catch (error) {
    if (signal.aborted || !(error instanceof Problem) || error.code !== 'sandbox_failed') throw error;
    const text = `${error.message} The sandbox restarts with your files for the next call; running processes are gone.`;
    output = { status: 'interrupted', text };
  }
  const images = output.images?.map(({ mediaType, bytes }): InputBlock => ({
    type: 'image',
    mediaType,
    blob: turn.blobs.put(bytes),
  }));
  logResult(log, call.id, output, Date.now() - startedAt, images);
  if (!call.readOnly) turn.checkpoint(output.wrote ?? []);
}

function logResult(
  log: EventLog,
  callId: string,
  {
    status,
    text,
    truncated,
    startedJob,
    endedJobs,
  }: Omit<ToolOutput, 'status'> & Pick<BodyOf<'tool_result'>, 'status'>,
  durationMs: number,
  images: InputBlock[] = [],
): void {
  log.append({
    type: 'tool_result',
    callId,
    status,
    content: [{ type: 'text', text }, ...images],
    truncated: truncated || undefined,
    startedJob,
    endedJobs,
    durationMs,
  });
}
