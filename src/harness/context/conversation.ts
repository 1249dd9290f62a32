import type { Fold } from '../log/event-log';
import type { InputBlock, ReplyBlock } from '../protocol/content';
import type { EventOf } from '../protocol/events';
import type { Message } from '../providers/provider';

type Results = Extract<Message, { role: 'results' }>['results'];

/** What the model sees of a branch. Within an epoch, messages are only ever added at the end. */
export interface Conversation {
  epoch?: EventOf<'epoch'>;
  messages: Message[];
  /** What was said since the last request. It waits, so that it never comes between a call and its result. */
  unsent: InputBlock[];
  /** The last reply's calls that have no result yet, and whether each was started. */
  openCalls: Map<string, { started: boolean; result: Results[number] }>;
}

export const conversationFold: Fold<Conversation> = {
  followsBranch: true,
  initial: () => ({ messages: [], unsent: [], openCalls: new Map() }),
  apply(conversation, event) {
    switch (event.type) {
      case 'epoch':
        conversation.epoch = event;
        conversation.messages = conversation.messages.flatMap(withoutReasoning);
        break;
      case 'user_message':
        conversation.unsent.push(...event.content);
        break;
      case 'note':
        conversation.unsent.push({ type: 'text', text: `<belay>\n${event.text}\n</belay>` });
        break;
      case 'request':
        conversation.messages = messagesOf(conversation);
        conversation.unsent = [];
        break;
      case 'reply':
        addReply(conversation, event.content);
        break;
      case 'tool_started': {
        const call = conversation.openCalls.get(event.callId);
        if (call) call.started = true;
        break;
      }
      case 'tool_result': {
        const call = conversation.openCalls.get(event.callId);
        if (call) Object.assign(call.result, { content: event.content, isError: event.status !== 'ok' });
        conversation.openCalls.delete(event.callId);
        break;
      }
      default:
    }
  },
};

/** The messages of the next request. */
export function messagesOf({ messages, unsent }: Readonly<Conversation>): Message[] {
  return unsent.length > 0 ? [...messages, { role: 'user', content: [...unsent] }] : messages;
}

/** Each call gets its place among the results at once, so that even a damaged log gives a valid request. */
function addReply(conversation: Conversation, content: ReplyBlock[]): void {
  conversation.openCalls.clear();
  if (!saysSomething(content)) return;
  conversation.messages.push({ role: 'assistant', content });
  const results: Results = [];
  for (const block of content) {
    if (block.type !== 'tool_call') continue;
    const result: Results[number] = {
      callId: block.id,
      content: [{ type: 'text', text: 'This result was lost.' }],
      isError: true,
    };
    results.push(result);
    conversation.openCalls.set(block.id, { started: false, result });
  }
  if (results.length > 0) conversation.messages.push({ role: 'results', results });
}

/** Reasoning and a provider's own fields are bound to the prefix and the model that they were made with. */
function withoutReasoning(message: Message): Message[] {
  if (message.role !== 'assistant') return [message];
  const content = message.content.flatMap((block) =>
    block.type === 'reasoning' ? [] : [{ ...block, native: undefined }],
  );
  return [{ role: 'assistant', content }];
}

function saysSomething(content: ReplyBlock[]): boolean {
  return content.some((block) => block.type === 'tool_call' || (block.type === 'text' && block.text.trim() !== ''));
}
