import { shorten } from '../../../base/text/cut';
import type { Tool } from '../../agent/tool';
import { applyPatch } from '../../agent/tools/apply-patch';
import { bash, jobs } from '../../agent/tools/bash';
import { edit } from '../../agent/tools/edit';
import { write } from '../../agent/tools/write';
import { authorityOf } from '../../environment/network/addresses';
import { covers, type HostRule } from '../../environment/network/host-rules';
import type { ToolCall } from '../../protocol/content';
import type { EventOf, SessionEvent } from '../../protocol/events';
import { subjectOf } from '../../protocol/tools';
import { formatList } from '../../protocol/wording';

/** The tools that write, and do so in the sandbox alone. */
export const REPLAYED_TOOLS: Tool[] = [bash, edit, write, applyPatch, jobs];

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
  if (call.name !== bash.name || reached.length === 0) return undefined;
  return `it reached ${formatList([...new Set(reached.map(authorityOf))])}`;
}

/** `bash: npm test` */
export function titleOf(call: ToolCall): string {
  const subject = subjectOf(call);
  return shorten(subject ? `${call.name}: ${subject}` : call.name, MAX_TITLE_BYTES);
}
