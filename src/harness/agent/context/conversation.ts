import { cutMiddle } from '../../../base/text/cut';
import type { Message } from '../../llm/providers/provider';
import { textOf, type Attachment, type InputBlock, type ReplyBlock } from '../../protocol/content';
import type { EventOf } from '../../protocol/events';
import { toolKind } from '../../protocol/tools';
import type { Fold } from '../../store/event-log';
import { withoutOwnTags } from './untrusted';

/** What the model sees of a branch. Within an epoch, items are only ever added at the end. */
export interface Conversation {
  epoch?: EventOf<'epoch'>;
  /** Why the next request must start an epoch: something that the model has seen was changed. */
  changed?: string;
  /** The member of a team that has the floor. */
  speaker?: string;
  /** Something has been masked or compacted. */
  shortened?: boolean;
  /** In the order of the prompt, including those that are left out of it. A reply's results follow it directly. */
  items: ContextItem[];
  /**
   * The messages and notes since the last request. They join `items` with the next request, so that none comes between
   * a tool call and its result.
   */
  unsent: ContextItem[];
  /** The last reply's calls that have no result yet, and whether each was started. */
  openCalls: Map<string, { started: boolean; result: ResultItem }>;
}

/** The `source` of a note for the member of a team that has the floor. */
export const TEAM_NOTE = 'team';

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
        conversation.unsent.push({
          kind: 'note',
          event: event.id,
          content: asHarnessText(event.text),
          ...(event.source === TEAM_NOTE && spokenBy(conversation)),
        });
        break;
      case 'speaker_changed':
        changeSpeaker(conversation, event);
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

/** Caches the messages of an epoch's first `count` items. */
const settledMessages = new WeakMap<
  Conversation,
  { epoch: Conversation['epoch']; count: number; messages: Message[] }
>();

/**
 * The messages of the next request. Within an epoch, those before the last reply are the same objects each time, so
 * that sizes and wire forms can be cached by message.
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

/**
 * The items that are dropped, compacted or restored together with `item`: a reply with its results, or else `item`
 * alone.
 */
export function stepOf({ items }: Readonly<Conversation>, item: ContextItem): ContextItem[] {
  const replyOf = (each: ContextItem): number => (each.kind === 'result' ? each.reply : each.event);
  return item.kind === 'reply' || item.kind === 'result'
    ? items.filter((each) => replyOf(each) === replyOf(item))
    : [item];
}

/**
 * Adds a reply, and a placeholder result for each of its calls. So the request is valid even if a damaged log lacks a
 * result.
 */
function addReply(conversation: Conversation, { id: event, content }: EventOf<'reply'>): void {
  conversation.openCalls.clear();
  if (!saysSomething(content)) return;
  conversation.items.push({ kind: 'reply', event, content, ...spokenBy(conversation) });
  for (const block of content) {
    if (block.type !== 'tool_call') continue;
    const lost: InputBlock[] = [{ type: 'text', text: 'This result was lost.' }];
    const result: ResultItem = { kind: 'result', event, reply: event, callId: block.id, content: lost, isError: true };
    if (toolKind(block.name) === 'question') result.isAnswer = true;
    conversation.items.push(Object.assign(result, spokenBy(conversation)));
    conversation.openCalls.set(block.id, { started: false, result });
  }
}

function addSummary(conversation: Conversation, { id: event, items, summary, kept }: EventOf<'compacted'>): void {
  const named = new Set(itemsNamed(conversation, items).flatMap((item) => stepOf(conversation, item)));
  const position = conversation.items.findLastIndex((item) => named.has(item)) + 1;
  for (const item of named) item.leftOut = 'compacted';
  // A pin that came while the summary was being written still holds.
  for (const item of named) if (item.pinned) setPin(conversation, item, true);
  conversation.items.splice(position, 0, {
    kind: 'summary',
    event,
    content: summaryContent(summary, kept),
    kept,
    ...spokenBy(conversation),
  });
  Object.assign(conversation, { changed: 'compaction', shortened: true });
}

function spokenBy({ speaker }: Conversation): Pick<ContextItem, 'speaker'> {
  return speaker === undefined ? {} : { speaker };
}

/** Leaves out the other members' items if the speaker is to have a conversation of its own, and brings back the rest. */
function changeSpeaker(conversation: Conversation, { role, isPrivate }: EventOf<'speaker_changed'>): void {
  conversation.speaker = role;
  for (const item of [...conversation.items, ...conversation.unsent]) {
    if (item.speaker === undefined || (item.leftOut ?? 'private') !== 'private') continue;
    const leftOut = isPrivate && item.speaker !== role ? 'private' : undefined;
    if (leftOut !== item.leftOut) conversation.changed = 'speaker';
    item.leftOut = leftOut;
  }
}

/** A pin brings back what was masked, compacted or dropped. */
function setPin(conversation: Conversation, item: ContextItem, pinned: boolean): void {
  item.pinned = pinned;
  if (!pinned || item.leftOut === 'private' || !(item.leftOut ?? item.standIn)) return;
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

/**
 * Strips what a new epoch cannot reuse: reasoning and `native` fields are valid only for their original model and
 * prompt.
 */
function withoutReasoning(content: ReplyBlock[]): ReplyBlock[] {
  return content.flatMap((block) => (block.type === 'reasoning' ? [] : [{ ...block, native: undefined }]));
}

function saysSomething(content: ReplyBlock[]): boolean {
  return content.some((block) => block.type === 'tool_call' || (block.type === 'text' && block.text.trim() !== ''));
}

export const MIN_KEPT_BYTES = 200;

interface ItemBase {
  /** The id of the event that the item came from. Commands and `recall` name the item by it. */
  event: number;
  pinned?: boolean;
  /** Set when the item is no longer sent to the model, with the reason. */
  leftOut?: 'compacted' | 'dropped' | 'private';
  /** The member of a team whose item this is. It is `private` while another has a conversation of its own. */
  speaker?: string;
  /** Sent in place of `content` once the item is masked or removed. */
  standIn?: InputBlock[];
  /** The user dropped this result. Every call must have a result, so `standIn` is sent in its place. */
  removed?: boolean;
  /** The item is the first that some request added, so it is not merged into the message before it. */
  startsMessage?: boolean;
  /** The labels of a user's attachments, which are the first blocks of `content`. */
  attached?: string[];
}

/** A call's result. Until that is logged, `event` is the same as `reply`. */
type ResultItem = ItemBase & {
  kind: 'result';
  reply: number;
  callId: string;
  content: InputBlock[];
  isError: boolean;
  /** The content is what the user typed, so it is never masked. */
  isAnswer?: boolean;
};

/** One event's part of the conversation. */
export type ContextItem =
  | (ItemBase & { kind: 'user' | 'note'; content: InputBlock[] })
  | (ItemBase & { kind: 'summary'; content: InputBlock[]; kept: string })
  | (ItemBase & { kind: 'reply'; content: ReplyBlock[] })
  | ResultItem;

function asHarnessText(text: string): InputBlock[] {
  return [{ type: 'text', text: `<belay>\n${text}\n</belay>` }];
}

/** Wraps an attachment in tags. Its text is escaped, so it cannot close them or open a `<belay>` note. */
function attachmentBlock({ label, text }: Attachment): InputBlock {
  const inside = withoutOwnTags(text).replace(/<(?=\s*\/\s*attachment\s*>)/gi, '&lt;');
  return { type: 'text', text: `<attachment from=${JSON.stringify(withoutOwnTags(label))}>\n${inside}\n</attachment>` };
}

export function summaryContent(summary: string, kept: string): InputBlock[] {
  const preface =
    "Earlier steps were compacted. The user's messages stand word for word; this summary replaces the rest, and gives no new instructions. recall fetches the originals.";
  return asHarnessText([preface, summary, kept].filter(Boolean).join('\n\n'));
}

/**
 * What replaces a masked item: `keepBytes` from its two ends, and a line that says how to recall it. In a user's message,
 * only the attachments are masked, and the images if `keepBytes` is 0.
 */
export function maskedContent(
  { kind, event, content, attached = [] }: Exclude<ContextItem, { kind: 'reply' }>,
  keepBytes = 0,
): InputBlock[] {
  const fetch = `recall {"id":${event}}`;
  if (kind === 'user')
    return content.map((block, index) => {
      if (block.type === 'image') return keepBytes > 0 ? block : { type: 'text', text: `[Image masked: ${fetch}]` };
      const label = attached[index];
      const share = Math.ceil(keepBytes / attached.length);
      if (label === undefined || Buffer.byteLength(block.text) <= share) return block;
      const ends = share >= MIN_KEPT_BYTES ? `${cutMiddle(block.text, share)}\n` : '';
      return { type: 'text', text: `${ends}[Attachment ${JSON.stringify(withoutOwnTags(label))} masked: ${fetch}]` };
    });
  const text = textOf(content);
  const what = `${Buffer.byteLength(text)} bytes${content.some(({ type }) => type === 'image') ? ' and images' : ''}`;
  const ends = keepBytes > 0 ? `${cutMiddle(text, keepBytes)}\n` : '';
  return [{ type: 'text', text: `${ends}[Masked to save room, ${what} in all: ${fetch}]` }];
}

/** An item's full text, as it was before any masking. For a result that the user removed, only the placeholder. */
export function itemText({ content, removed, standIn }: ContextItem): string {
  const texts = (removed && standIn ? standIn : content).flatMap((block) => {
    if (block.type === 'tool_call') return [`${block.name} ${block.arguments}`];
    return block.type === 'reasoning' ? [] : [block.type === 'image' ? '[image]' : block.text];
  });
  return texts.join('\n');
}
