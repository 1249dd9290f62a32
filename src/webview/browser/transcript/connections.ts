import type { EventOf } from '../../../harness/protocol/events';
import { formatBytes } from '../../../harness/protocol/wording';
import type { Item } from './transcript';

const MAX_LINES = 8;
const OUTCOMES = { allowed: '', forwarded: '', denied: ' blocked', private: ' blocked', failed: ' failed' };

/** How many connections, and bytes, for each host and outcome. */
export type Traffic = ReadonlyMap<string, { count: number; bytes: number }>;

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
