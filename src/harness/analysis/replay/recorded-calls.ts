import { shorten } from '../../../base/text/cut';
import type { Tool } from '../../agent/tool';
import { CORE_TOOLS } from '../../agent/tools/core-tools';
import { authorityOf, covers, type HostRule } from '../../environment/network/hosts';
import type { ToolCall } from '../../protocol/content';
import type { EventOf, SessionEvent } from '../../protocol/events';
import { callSubject, toolKind } from '../../protocol/tools';
import { formatList } from '../../protocol/wording';

export const REPLAYED_TOOLS: Tool[] = CORE_TOOLS.filter(({ replayed }) => replayed);

const MAX_TITLE_BYTES = 80;

export interface RecordedCall {
  call: ToolCall;
  result?: EventOf<'tool_result'>;
  started?: boolean;
}

/** The calls of the reply at `index`, each with its result. */
export function callsOf(events: readonly SessionEvent[], index: number): RecordedCall[] {
  const reply = events[index];
  const blocks = reply?.type === 'reply' ? reply.content : [];
  const calls = blocks.flatMap((call): RecordedCall[] => (call.type === 'tool_call' ? [{ call }] : []));
  for (let at = index + 1; at < events.length && events[at]?.type !== 'reply'; at++) {
    const event = events[at];
    const answered = event?.type === 'tool_result' && calls.find(({ call }) => call.id === event.callId);
    if (answered) answered.result ??= event;
  }
  return calls;
}

/** Why a call that may have written must not run again, if so. `traffic` is what the sandbox sent meanwhile. */
export function reasonNotToRun(
  { call, result }: RecordedCall,
  traffic: EventOf<'connection'>[],
  allowed: HostRule[],
): string | undefined {
  if (!REPLAYED_TOOLS.some(({ name }) => name === call.name)) return 'its tool reaches outside';
  if (!result || result.status === 'interrupted') return 'it was interrupted';
  const reached = traffic.filter(
    (to) => ['allowed', 'forwarded'].includes(to.verdict) && !allowed.some((rule) => covers(rule, to)),
  );
  if (toolKind(call.name) !== 'command' || reached.length === 0) return undefined;
  return `it reached ${formatList([...new Set(reached.map(authorityOf))])}`;
}

/** `bash: npm test` */
export function titleOf(call: ToolCall): string {
  const subject = callSubject(call);
  return shorten(subject ? `${call.name}: ${subject}` : call.name, MAX_TITLE_BYTES);
}
