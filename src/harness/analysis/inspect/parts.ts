import {
  conversationFold,
  itemsNamed,
  shownItems,
  stepOf,
  type ContextItem,
  type Conversation,
} from '../../agent/context/conversation';
import { INSTRUCTION_SEPARATOR, textOf } from '../../protocol/content';
import type { EventOf, SessionEvent } from '../../protocol/events';
import type { Inspection, Part, Removal } from '../../protocol/inspection';
import { itemDescriber, measured } from './describe-item';

type Remover = Pick<Removal, 'event' | 'how' | 'step'>;

/** The context once the event `lastId` is in, from the fold that makes the requests. Tokens are not scaled yet. */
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
  const said = shownItems(conversation)
    .filter((item) => !awaited.has(item))
    .map((item) => {
      // The epoch that a change is about to start drops all reasoning.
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
    parts: [...(conversation.epoch ? frozenParts(conversation.epoch) : []), ...said],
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

function frozenParts({
  system,
  tools,
  parts = [{ origin: 'System prompt', length: system.length }],
}: EventOf<'epoch'>): Part[] {
  let start = 0;
  const pieces = parts.map(({ origin, length }, index): Part => {
    const text = system.slice(start, start + length);
    start += length + INSTRUCTION_SEPARATOR.length;
    return { key: `system ${index}`, kind: 'system', origin, ...measured([{ type: 'text', text }]), actions: [] };
  });
  const specs = tools.map((tool): Part => {
    const { tokens } = measured([{ type: 'text', text: JSON.stringify(tool) }]);
    const text = `${tool.description}\n\n${JSON.stringify(tool.parameters, null, 2)}`;
    return { key: `tool ${tool.name}`, kind: 'tool', origin: tool.name, text, tokens, actions: [] };
  });
  return [...specs, ...pieces];
}
