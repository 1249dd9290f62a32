import {
  conversationFold,
  itemsNamed,
  shownItems,
  stepOf,
  type ContextItem,
  type Conversation,
} from '../../agent/context/conversation';
import { textTokens } from '../../agent/context/sizes';
import { TOKENS_PER_IMAGE } from '../../llm/providers/provider';
import { INSTRUCTION_SEPARATOR, textOf, type InputBlock, type ReplyBlock } from '../../protocol/content';
import type { EventOf, SessionEvent } from '../../protocol/events';
import type { Inspection, Part, Removal } from '../../protocol/inspection';
import { blocksText } from '../../protocol/presenter';
import { shortCallTitle } from '../../protocol/tools';

type Remover = Pick<Removal, 'event' | 'how' | 'step'>;

type Block = InputBlock | ReplyBlock;

/** The context just after the event `lastId`, from the same fold that builds requests. Token counts are estimates. */
export function partsAt(branch: readonly SessionEvent[], lastId: number): Pick<Inspection, 'parts' | 'removals'> {
  const conversation = conversationFold.initial();
  const removers = new Map<ContextItem, Remover>();
  let step = 1;
  for (const event of branch) {
    if (event.id > lastId) break;
    conversationFold.apply(conversation, event);
    if (event.type === 'reply') step = event.step + 1;
    if (event.type !== 'masked' && event.type !== 'compacted' && event.type !== 'dropped') continue;
    const remover = { event: event.id, how: event.type, step };
    for (const item of itemsRemoved(conversation, event)) removers.set(item, remover);
  }

  const describe = itemDescriber(branch);
  const awaited = new Set<ContextItem>([...conversation.openCalls.values()].map(({ result }) => result));
  const messages = shownItems(conversation)
    .filter((item) => !awaited.has(item))
    .map((item) => {
      // A changed conversation starts a new epoch with its next request, which drops all reasoning.
      const content = (item.standIn ?? item.content).filter(
        ({ type }) => !conversation.changed || type !== 'reasoning',
      );
      return { ...describe(item, content), ...(item.standIn && { standsIn: true }) };
    });

  const removals = new Map<Remover, Removal>();
  for (const item of [...conversation.items, ...conversation.unsent]) {
    const remover = removers.get(item);
    if (!remover || !(item.leftOut ?? item.standIn)) continue;
    const removal = removals.get(remover) ?? { ...remover, parts: [], summary: summaryOf(conversation, remover) };
    removals.set(remover, removal);
    const standIn = item.standIn && !item.leftOut ? textOf(item.standIn) : undefined;
    const part = describe(item, item.content);
    removal.parts.push({ ...part, key: `was ${part.key}`, standIn });
  }
  return {
    parts: [...(conversation.epoch ? epochParts(conversation.epoch) : []), ...messages],
    removals: [...removals.values()].sort((one, other) => other.event - one.event),
  };
}

function itemsRemoved(conversation: Conversation, event: EventOf<'masked' | 'compacted' | 'dropped'>): ContextItem[] {
  const named = itemsNamed(conversation, event.type === 'dropped' ? [event.item] : event.items);
  return named.flatMap((item) => (item.leftOut ? stepOf(conversation, item) : [item]));
}

function summaryOf(conversation: Conversation, { event }: Remover): string | undefined {
  const [summary] = itemsNamed(conversation, [event]);
  return summary && !summary.leftOut ? textOf(summary.content) : undefined;
}

/** The tools and the system text, which stay the same throughout an epoch. */
function epochParts({
  system,
  tools,
  parts = [{ origin: 'System prompt', length: system.length }],
}: EventOf<'epoch'>): Part[] {
  let start = 0;
  const pieces = parts.map(({ origin, length }, index): Part => {
    const text = system.slice(start, start + length);
    start += length + INSTRUCTION_SEPARATOR.length;
    return { key: `system ${index}`, kind: 'system', origin, ...textAndTokens([{ type: 'text', text }]), actions: [] };
  });
  const specs = tools.map((tool): Part => {
    const { tokens } = textAndTokens([{ type: 'text', text: JSON.stringify(tool) }]);
    const text = `${tool.description}\n\n${JSON.stringify(tool.parameters, null, 2)}`;
    return { key: `tool ${tool.name}`, kind: 'tool', origin: tool.name, text, tokens, actions: [] };
  });
  return [...specs, ...pieces];
}

/** Returns a function that describes an item as a part. Its actions depend on the item's state at the branch's end. */
function itemDescriber(branch: readonly SessionEvent[]): (item: ContextItem, content: Block[]) => Part {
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
    const part = { key: keyOf(item), kind: item.kind, origin: originOf(item, events), ...textAndTokens(content) };
    const current = items.get(part.key);
    if (!current || (item.kind === 'result' && item.event === item.reply)) return { ...part, actions: [] };
    // A teammate's item returns with its speaker.
    const leftOut = current.leftOut === 'private' ? undefined : current.leftOut;
    const isOut = leftOut !== undefined || current.standIn !== undefined;
    const isDropped = leftOut === 'dropped' || (isOut && dropped.has(item.event));
    const summary = isOut ? undefined : summaries.get(item.event);
    const out = isDropped ? 'dropped' : leftOut ? 'compacted' : 'masked';
    const actions: Part['actions'] = [current.pinned ? 'unpin' : 'pin'];
    if (summary !== undefined) actions.unshift('edit');
    if (!leftOut && !isDropped) actions.push('drop');
    const standing = isOut ? out : current.pinned ? 'pinned' : undefined;
    const editedSince = summary !== undefined && textOf(current.content) !== textOf(item.content);
    return { ...part, event: item.event, standing, summary, ...(editedSince && { editedSince }), actions };
  };
}

function textAndTokens(content: Block[]): Pick<Part, 'text' | 'tokens'> {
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
  return call?.type === 'tool_call' ? `Result of ${shortCallTitle(call)}` : 'Result';
}
