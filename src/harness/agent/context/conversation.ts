import type { Message } from '../../llm/providers/provider';
import type { InputBlock, ReplyBlock } from '../../protocol/content';
import type { EventOf } from '../../protocol/events';
import { ASK_USER } from '../../protocol/questions';
import type { Fold } from '../../store/event-log';
import {
  asHarnessText,
  attachmentBlock,
  maskedContent,
  summaryContent,
  type ContextItem,
  type ResultItem,
} from './items';

/** What the model sees of a branch. Within an epoch, items are only ever added at the end. */
export interface Conversation {
  epoch?: EventOf<'epoch'>;
  /** Why the next request must start an epoch: something that the model has seen was changed. */
  changed?: string;
  /** Something has been masked or compacted. */
  shortened?: boolean;
  /** In the model's order, with those that are left out. A reply's results follow it directly. */
  items: ContextItem[];
  /** What was said since the last request. It waits, so that it never comes between a call and its result. */
  unsent: ContextItem[];
  /** The last reply's calls that have no result yet, and whether each was started. */
  openCalls: Map<string, { started: boolean; result: ResultItem }>;
}

export const conversationFold: Fold<Conversation> = {
  followsBranch: true,
  initial: () => ({ items: [], unsent: [], openCalls: new Map() }),
  apply(conversation, event) {
    switch (event.type) {
      case 'epoch':
        conversation.epoch = event;
        conversation.changed = undefined;
        for (const item of conversation.items) if (item.kind === 'reply') item.content = withoutReasoning(item.content);
        break;
      case 'user_message':
        conversation.unsent.push({
          kind: 'user',
          event: event.id,
          content: [...(event.attachments ?? []).map(attachmentBlock), ...event.content],
          ...(event.attachments && { attached: event.attachments.map(({ label }) => label) }),
        });
        break;
      case 'note':
        conversation.unsent.push({ kind: 'note', event: event.id, content: asHarnessText(event.text) });
        break;
      case 'request':
        if (event.purpose) break;
        if (conversation.unsent[0]) conversation.unsent[0].startsMessage = true;
        conversation.items.push(...conversation.unsent);
        conversation.unsent = [];
        break;
      case 'reply':
        addReply(conversation, event);
        break;
      case 'tool_started': {
        const call = conversation.openCalls.get(event.callId);
        if (call) call.started = true;
        break;
      }
      case 'tool_result': {
        const result = { event: event.id, content: event.content, isError: event.status !== 'ok' };
        Object.assign(conversation.openCalls.get(event.callId)?.result ?? {}, result);
        conversation.openCalls.delete(event.callId);
        break;
      }
      case 'masked':
        for (const item of itemsNamed(conversation, event.items))
          if (item.kind !== 'reply') item.standIn = maskedContent(item, event.keepBytes);
        Object.assign(conversation, { changed: 'masking', shortened: true });
        break;
      case 'compacted':
        addSummary(conversation, event);
        break;
      case 'summary_edited':
        for (const item of itemsNamed(conversation, [event.item]))
          if (item.kind === 'summary') item.content = summaryContent(event.text, item.kept);
        conversation.changed = 'summary edited';
        break;
      case 'pinned':
        for (const item of itemsNamed(conversation, [event.item])) setPin(conversation, item, event.pinned);
        break;
      case 'dropped':
        for (const item of itemsNamed(conversation, [event.item])) drop(conversation, item);
        break;
      default:
    }
  },
};

/** The items of the next request. */
export function shownItems({ items, unsent }: Readonly<Conversation>): ContextItem[] {
  return [...items, ...unsent].filter(({ leftOut }) => !leftOut);
}

/** The messages of the first `count` items of an epoch. */
const settledMessages = new WeakMap<
  Conversation,
  { epoch: Conversation['epoch']; count: number; messages: Message[] }
>();

/**
 * The messages of the next request. Within an epoch, those before the last reply are the same objects each time, so
 * that what is worked out from one can be kept.
 */
export function messagesOf(conversation: Readonly<Conversation>): Message[] {
  const { epoch, changed, items, unsent } = conversation;
  if (changed) return grouped([...items, ...unsent], unsent[0]);
  let settled = settledMessages.get(conversation);
  if (!settled || settled.epoch !== epoch)
    settledMessages.set(conversation, (settled = { epoch, count: 0, messages: [] }));
  const lastReply = items.findLastIndex(({ kind, leftOut }) => kind === 'reply' && !leftOut);
  const count = Math.max(settled.count, lastReply);
  for (const message of grouped(items.slice(settled.count, count))) settled.messages.push(message);
  settled.count = count;
  return settled.messages.concat(grouped([...items.slice(count), ...unsent], unsent[0]));
}

function grouped(items: ContextItem[], firstUnsent?: ContextItem): Message[] {
  const messages: Message[] = [];
  for (const item of items) {
    if (item.leftOut) continue;
    const last = messages.at(-1);
    if (item.kind === 'reply') messages.push({ role: 'assistant', content: item.content });
    else if (item.kind === 'result') {
      const result = { callId: item.callId, content: item.standIn ?? item.content, isError: item.isError };
      if (last?.role === 'results') last.results.push(result);
      else messages.push({ role: 'results', results: [result] });
    } else {
      const content = item.standIn ?? item.content;
      if (last?.role === 'user' && !item.startsMessage && item !== firstUnsent) last.content.push(...content);
      else messages.push({ role: 'user', content: [...content] });
    }
  }
  return messages;
}

export function itemsNamed({ items, unsent }: Readonly<Conversation>, events: number[]): ContextItem[] {
  const named = new Set(events);
  return [...items, ...unsent].filter(({ event }) => named.has(event));
}

/** A reply and its results come and go together. Any other item is alone. */
export function stepOf({ items }: Readonly<Conversation>, item: ContextItem): ContextItem[] {
  const replyOf = (each: ContextItem): number => (each.kind === 'result' ? each.reply : each.event);
  return item.kind === 'reply' || item.kind === 'result'
    ? items.filter((each) => replyOf(each) === replyOf(item))
    : [item];
}

/** Each call gets its place among the results at once, so that even a damaged log gives a valid request. */
function addReply(conversation: Conversation, { id: event, content }: EventOf<'reply'>): void {
  conversation.openCalls.clear();
  if (!saysSomething(content)) return;
  conversation.items.push({ kind: 'reply', event, content });
  for (const block of content) {
    if (block.type !== 'tool_call') continue;
    const lost: InputBlock[] = [{ type: 'text', text: 'This result was lost.' }];
    const result: ResultItem = { kind: 'result', event, reply: event, callId: block.id, content: lost, isError: true };
    if (block.name === ASK_USER) result.isAnswer = true;
    conversation.items.push(result);
    conversation.openCalls.set(block.id, { started: false, result });
  }
}

function addSummary(conversation: Conversation, { id: event, items, summary, kept }: EventOf<'compacted'>): void {
  const named = new Set(itemsNamed(conversation, items).flatMap((item) => stepOf(conversation, item)));
  const position = conversation.items.findLastIndex((item) => named.has(item)) + 1;
  for (const item of named) item.leftOut = 'compacted';
  // A pin that came while the summary was being written still holds.
  for (const item of named) if (item.pinned) setPin(conversation, item, true);
  conversation.items.splice(position, 0, { kind: 'summary', event, content: summaryContent(summary, kept), kept });
  Object.assign(conversation, { changed: 'compaction', shortened: true });
}

/** A pin brings back what was masked, compacted or dropped. */
function setPin(conversation: Conversation, item: ContextItem, pinned: boolean): void {
  item.pinned = pinned;
  if (!pinned || !(item.leftOut ?? item.standIn)) return;
  for (const other of stepOf(conversation, item)) {
    if (other.leftOut && other.kind === 'result' && !other.removed && !other.pinned && !other.isAnswer)
      other.standIn = maskedContent(other);
    other.leftOut = undefined;
  }
  Object.assign(item, { standIn: undefined, removed: false });
  conversation.changed = 'pin';
}

function drop(conversation: Conversation, item: ContextItem): void {
  if (item.kind === 'result')
    Object.assign(item, {
      pinned: false,
      removed: true,
      standIn: [{ type: 'text', text: '[The user removed this result.]' }],
    });
  else for (const each of stepOf(conversation, item)) Object.assign(each, { pinned: false, leftOut: 'dropped' });
  conversation.changed = 'drop';
}

/** Reasoning and a provider's own fields are bound to the prefix and the model that they were made with. */
function withoutReasoning(content: ReplyBlock[]): ReplyBlock[] {
  return content.flatMap((block) => (block.type === 'reasoning' ? [] : [{ ...block, native: undefined }]));
}

function saysSomething(content: ReplyBlock[]): boolean {
  return content.some((block) => block.type === 'tool_call' || (block.type === 'text' && block.text.trim() !== ''));
}
