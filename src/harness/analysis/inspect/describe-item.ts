import { conversationFold, type ContextItem } from '../../agent/context/conversation';
import { textTokens } from '../../agent/context/sizes';
import { TOKENS_PER_IMAGE } from '../../llm/providers/provider';
import { textOf, type InputBlock, type ReplyBlock } from '../../protocol/content';
import type { SessionEvent } from '../../protocol/events';
import type { Part } from '../../protocol/inspection';
import { blocksText } from '../../protocol/presenter';
import { callText } from '../../protocol/tools';

type Block = InputBlock | ReplyBlock;

/** Gives the function that makes a part of an item. What the user can do with it goes by the end of the branch. */
export function itemDescriber(branch: readonly SessionEvent[]): (item: ContextItem, content: Block[]) => Part {
  const latest = conversationFold.initial();
  const summaries = new Map<number, string>();
  const dropped = new Set<number>();
  for (const event of branch) {
    conversationFold.apply(latest, event);
    if (event.type === 'compacted') summaries.set(event.id, event.summary);
    if (event.type === 'summary_edited') summaries.set(event.item, event.text);
    if (event.type === 'dropped') dropped.add(event.item);
  }
  const events = new Map(branch.map((event) => [event.id, event]));
  const items = new Map([...latest.items, ...latest.unsent].map((item) => [keyOf(item), item]));

  return (item, content) => {
    const part = { key: keyOf(item), kind: item.kind, origin: originOf(item, events), ...measured(content) };
    const current = items.get(part.key);
    if (!current || (item.kind === 'result' && item.event === item.reply)) return { ...part, actions: [] };
    const isOut = current.leftOut !== undefined || current.standIn !== undefined;
    const isDropped = current.leftOut === 'dropped' || (isOut && dropped.has(item.event));
    const summary = isOut ? undefined : summaries.get(item.event);
    const out = isDropped ? 'dropped' : current.leftOut ? 'compacted' : 'masked';
    const actions: Part['actions'] = [current.pinned ? 'unpin' : 'pin'];
    if (summary !== undefined) actions.unshift('edit');
    if (!current.leftOut && !isDropped) actions.push('drop');
    const standing = isOut ? out : current.pinned ? 'pinned' : undefined;
    const editedSince = summary !== undefined && textOf(current.content) !== textOf(item.content);
    return { ...part, event: item.event, standing, summary, ...(editedSince && { editedSince }), actions };
  };
}

export function measured(content: Block[]): Pick<Part, 'text' | 'tokens'> {
  const text = blocksText(content);
  const images = content.filter(({ type }) => type === 'image').length;
  return { text, tokens: textTokens(text) + images * TOKENS_PER_IMAGE };
}

function keyOf(item: ContextItem): string {
  return item.kind === 'result' ? `${item.reply} ${item.callId}` : String(item.event);
}

function originOf(item: ContextItem, events: Map<number, SessionEvent>): string {
  const event = events.get(item.kind === 'result' ? item.reply : item.event);
  if (event?.type === 'note') return `Note from Belay: ${event.source}`;
  if (event?.type !== 'reply') return item.kind === 'summary' ? 'Summary' : 'Your message';
  if (item.kind !== 'result') return `Reply, step ${event.step}`;
  const call = event.content.find((block) => block.type === 'tool_call' && block.id === item.callId);
  return call?.type === 'tool_call' ? `Result of ${callText(call)}` : 'Result';
}
