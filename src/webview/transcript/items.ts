import type { Action } from '../../harness/protocol/actions';
import type { EventOf, ProblemReport } from '../../harness/protocol/events';
import type { MemoryChange } from '../../harness/protocol/memory';
import { setupOutputId, setupSubject, setupVerdict } from '../../harness/protocol/presenter';
import type { AgentOutcome } from '../../harness/protocol/sessions';
import type { CallSummary } from '../../harness/protocol/tools';
import { formatBytes } from '../../harness/protocol/wording';

/** One entry of the panel's conversation. */
export type Item =
  | { kind: 'user'; key: string; text: string; startsTurn: boolean; sent?: { labels: string[]; images: string[] } }
  /** `step` is set only on the last text of a reply without tool calls, which then shows the step's buttons. */
  | { kind: 'text' | 'reasoning'; key: string; text: string; step?: number }
  /** A member of a team takes the floor. */
  | { kind: 'speaker'; key: string; role: string }
  | { kind: 'summary'; key: string; label: string; text: string }
  | {
      kind: 'remark';
      key: string;
      icon: string;
      text: string;
      quote?: string;
      asked?: string;
      canRemember?: boolean;
      /** The path of the rule that was drafted from this correction. If that is rejected, another can be. */
      rule?: string;
      /** The remark is about an accept, a rejection, a conflict's resolution, or the undo of one. */
      isDecision?: boolean;
      /** The remark is about commits that Belay made, which can be pushed. */
      isDelivery?: boolean;
      /** The buttons for what a notice advises. */
      actions?: Action[];
      link?: { label: string; href: string };
      traffic?: Traffic;
      /** For a verdict, the tree that was checked. */
      tree?: string;
    }
  | { kind: 'problem'; key: string; problem: ProblemReport }
  | RetryItem
  | MemoryItem
  | PlanItem
  | ToolItem;

export interface ToolItem {
  kind: 'tool';
  key: string;
  callId: string;
  name: string;
  arguments: string;
  status: 'waiting' | 'running' | EventOf<'tool_result'>['status'];
  step?: number;
  output?: string;
  /** The blobs of the result's images. */
  images?: string[];
  durationMs?: number;
  /** The id of the event that holds what the call changed, if it changed anything. */
  checkpoint?: number;
  /** For setup, which has a card like a call's though the model did not ask for it. */
  summary?: CallSummary;
  agent?: AgentItem;
  remark?: string;
}

/** The retries of one request. The other fields are those of the last. */
export interface RetryItem extends Pick<EventOf<'retry'>, 'reason' | 'at' | 'delayMs'> {
  kind: 'retry';
  key: string;
  count: number;
}

export function withRetry(items: readonly Item[], { id, reason, at, delayMs }: EventOf<'retry'>): readonly Item[] {
  const last = items.at(-1);
  if (last?.kind === 'retry') return items.with(-1, { ...last, count: last.count + 1, reason, at, delayMs });
  return [...items, { kind: 'retry', key: String(id), count: 1, reason, at, delayMs }];
}

export interface MemoryItem {
  kind: 'memory';
  key: string;
  change: MemoryChange;
  isUndone?: boolean;
}

export interface PlanItem {
  kind: 'plan';
  key: string;
  text: string;
  state: 'open' | 'approved' | 'replaced';
  isEdited?: boolean;
}

export function withTool(items: readonly Item[], callId: string, change: Partial<ToolItem>): readonly Item[] {
  const index = items.findLastIndex((item) => item.kind === 'tool' && item.callId === callId);
  const tool = items[index];
  return tool?.kind === 'tool' ? items.with(index, { ...tool, ...change }) : items;
}

/** A plan's card takes the place of the reply that it was taken from. */
export function withPlan(
  items: readonly Item[],
  event: EventOf<'plan_proposed' | 'plan_edited' | 'plan_approved'>,
): Item[] {
  if (event.type === 'plan_proposed') {
    const reply = items.findLastIndex((item) => item.kind === 'text' && item.text.trim() === event.text);
    const earlier = items
      .filter((_, index) => index !== reply)
      .map((item): Item => (item.kind === 'plan' && item.state === 'open' ? { ...item, state: 'replaced' } : item));
    return [...earlier, { kind: 'plan', key: String(event.id), text: event.text, state: 'open' }];
  }
  const change: Partial<PlanItem> =
    event.type === 'plan_edited' ? { text: event.text, isEdited: true } : { state: 'approved' };
  return items.map((item) => (item.kind === 'plan' && item.key === String(event.plan) ? { ...item, ...change } : item));
}

const statuses: Record<EventOf<'setup_ended'>['outcome'], ToolItem['status']> = {
  ok: 'ok',
  cached: 'ok',
  failed: 'error',
  timed_out: 'error',
  stopped: 'interrupted',
};

export function setupItem(event: EventOf<'setup_started'>): ToolItem {
  const subject = setupSubject(event);
  return {
    kind: 'tool',
    key: String(event.id),
    callId: setupOutputId(event.id),
    name: 'setup',
    arguments: '',
    status: 'running',
    summary: { icon: 'package', verb: 'Set up', subject, input: [{ text: subject }] },
  };
}

export function endedSetup(event: EventOf<'setup_ended'>): Partial<ToolItem> {
  const { outcome, output, durationMs } = event;
  return {
    status: statuses[outcome],
    durationMs,
    output: `${output}\n[Setup ${setupVerdict(event)}]`.trimStart(),
    ...(outcome === 'cached' && { remark: 'cached' }),
  };
}

export interface AgentItem {
  id: string;
  label: string;
  lines: string[];
  outcome?: AgentOutcome;
  summary?: string;
}

/** Adds a subagent's event to the card of the call that started the subagent. */
export function withAgentEvent(
  items: readonly Item[],
  event: EventOf<'agent_started' | 'agent_activity' | 'agent_ended'>,
): readonly Item[] {
  const index = items.findLastIndex(
    (item) =>
      item.kind === 'tool' &&
      (event.type === 'agent_started' ? item.callId === event.callId : item.agent?.id === event.agentId),
  );
  const tool = items[index];
  if (tool?.kind !== 'tool') return items;
  if (event.type === 'agent_started') {
    const label = `Subagent ${event.agentId}${event.role ? ` (${event.role})` : ''}`;
    return items.with(index, { ...tool, agent: { id: event.agentId, label, lines: [] } });
  }
  if (!tool.agent) return items;
  const news =
    event.type === 'agent_ended'
      ? { outcome: event.outcome, summary: event.summary }
      : { lines: [...tool.agent.lines, ...event.lines] };
  return items.with(index, { ...tool, agent: { ...tool.agent, ...news } });
}

const MAX_LINES = 8;
const OUTCOMES = { allowed: '', forwarded: '', denied: ' blocked', private: ' blocked', failed: ' failed' };

/** How many connections, and bytes, for each host and outcome. */
type Traffic = ReadonlyMap<string, { count: number; bytes: number }>;

/** All connections since the user's last message share one remark, with a line for each host. */
export function withConnection(items: readonly Item[], event: EventOf<'connection'>): readonly Item[] {
  const index = items.findLastIndex((item) => item.kind === 'user' || 'traffic' in item);
  const last = items[index];
  const earlier = last?.kind === 'remark' ? last : undefined;
  const name = `${event.host.includes(':') ? `[${event.host}]` : event.host}:${event.port}${OUTCOMES[event.verdict]}`;
  const { count, bytes } = earlier?.traffic?.get(name) ?? { count: 0, bytes: 0 };
  const traffic = new Map(earlier?.traffic).set(name, {
    count: count + (event.open ? 0 : (event.count ?? 1)),
    bytes: bytes + event.sent + event.received,
  });
  const key = earlier?.key ?? String(event.id);
  const item: Item = { kind: 'remark', key, icon: 'globe', text: 'Network', quote: linesOf(traffic), traffic };
  return earlier ? items.with(index, item) : [...items, item];
}

function linesOf(traffic: Traffic): string {
  const lines = [...traffic].slice(0, MAX_LINES).map(([name, { count, bytes }]) => {
    return `${name}${count > 1 ? ` ×${count}` : ''}${bytes > 0 ? `, ${formatBytes(bytes)}` : ''}`;
  });
  return [...lines, ...(traffic.size > MAX_LINES ? [`and ${traffic.size - MAX_LINES} more`] : [])].join('\n');
}
