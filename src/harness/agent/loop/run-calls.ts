import { Problem } from '../../../base/problem';
import type { Sandbox } from '../../../sandbox/sandbox';
import type { InputBlock, ToolCall } from '../../protocol/content';
import type { BodyOf } from '../../protocol/events';
import type { EventLog } from '../../store/event-log';
import { conversationFold } from '../context/conversation';
import { markUntrusted } from '../context/untrusted';
import type { Tool, ToolContext, ToolOutput } from '../tool';
import { prepareCall, type RunnableCall } from '../tools/prepare-call';
import type { TurnContext } from '../turn-context';

/**
 * Runs a reply's tool calls in order: validates each, lets the features refuse it, executes it and logs its result.
 * Adjacent read-only calls run in parallel.
 */
export async function runCalls(turn: TurnContext, calls: ToolCall[]): Promise<void> {
  const refuse = (id: string, text: string): void => logResult(turn.log, id, { status: 'error', text }, 0);
  const groups: RunnableCall[][] = [];
  for (const call of calls) {
    const prepared = prepareCall(turn.tools, call);
    if ('refusal' in prepared) refuse(call.id, prepared.refusal);
    else if (prepared.tool.readOnly && groups.at(-1)?.[0]?.tool.readOnly) groups.at(-1)?.push(prepared);
    else groups.push([prepared]);
  }
  for (const group of groups) {
    const allowed: RunnableCall[] = [];
    for (const call of group) {
      const refusal = await decide(turn, call);
      if (refusal === undefined) allowed.push(call);
      else refuse(call.id, refusal);
    }
    if (allowed.length === 0) continue;
    const sandbox = await turn.sandbox();
    turn.signal.throwIfAborted();
    const outcomes = await Promise.allSettled(allowed.map((call) => runCall(turn, sandbox, call)));
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    turn.signal.throwIfAborted();
  }
}

/**
 * For a tool that calls another tool, as `mcp_call` does. The inner call is validated, and can be refused, like any
 * other. It is not logged, so return its output as the outer tool's. If the inner tool can write, the outer tool must
 * not be `readOnly`.
 */
export async function runInnerCall(context: ToolContext, tool: Tool, args: unknown): Promise<ToolOutput> {
  const call = prepareCall([tool], { id: context.callId, name: tool.name, arguments: JSON.stringify(args ?? {}) });
  if ('refusal' in call) return { status: 'error', text: call.refusal };
  const refusal = await decide(context.turn, call);
  return refusal === undefined ? execute(call, context) : { status: 'error', text: refusal };
}

async function decide(turn: TurnContext, call: RunnableCall): Promise<string | undefined> {
  for (const feature of turn.features) {
    const refusal = await feature.beforeCall?.(call, turn);
    if (refusal !== undefined) return refusal;
  }
  return undefined;
}

async function execute(call: RunnableCall, context: ToolContext): Promise<ToolOutput> {
  let output = await call.run(context);
  for (const feature of context.turn.features)
    output = (await feature.afterCall?.(call, output, context.turn)) ?? output;
  return output;
}

/** Logs a result for each call of the last reply that has none. Such a call is never run again. */
export function closeOpenCalls(log: EventLog, cause: string): void {
  for (const [callId, { started }] of [...log.fold(conversationFold).openCalls]) {
    const text = started ? `Interrupted: it may have done part of its work. ${cause}` : `Not run. ${cause}`;
    logResult(log, callId, { status: started ? 'interrupted' : 'not_run', text }, 0);
  }
}

async function runCall(turn: TurnContext, sandbox: Sandbox, call: RunnableCall): Promise<void> {
  const { log, signal } = turn;
  const [first] = log.all;
  const startedAt = Date.now();
  log.append({ type: 'tool_started', callId: call.id, readOnly: call.tool.readOnly });
  let output: ToolOutput;
  try {
    output = await execute(call, {
      callId: call.id,
      settings: turn.settings,
      turn,
      sandbox,
      redactor: turn.redactor,
      encodingHints: { root: first?.type === 'session' ? first.root : undefined, encoding: turn.settings.encoding },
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
  if (!call.tool.readOnly) turn.checkpoint(output.wrote ?? []);
}

function logResult(
  log: EventLog,
  callId: string,
  {
    status,
    text,
    untrusted,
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
    content: [{ type: 'text', text: untrusted === undefined ? text : markUntrusted(untrusted, text) }, ...images],
    truncated: truncated || undefined,
    startedJob,
    endedJobs,
    durationMs,
  });
}
