import assert from 'node:assert/strict';
import fc from 'fast-check';
import { conversationFold, messagesOf } from '../../src/harness/agent/context/conversation';
import { promptSize } from '../../src/harness/llm/budget/budget';
import { chatFormat } from '../../src/harness/llm/providers/chat';
import { messagesFormat } from '../../src/harness/llm/providers/messages';
import { REASONING_RESET, toPrompt } from '../../src/harness/llm/providers/prompt';
import type { Message } from '../../src/harness/llm/providers/provider';
import { responsesFormat } from '../../src/harness/llm/providers/responses';
import { parseModel } from '../../src/harness/protocol/providers';
import type { EventLog } from '../../src/harness/store/event-log';
import type { Law } from './law';
import { withLogFile } from './log';
import { pick } from './mutate';

const IMAGE = { type: 'image', mediaType: 'image/png', blob: 'a'.repeat(64) } as const;
const text = (words: string) => ({ type: 'text' as const, text: words });
const sizes = { tokensBefore: 2, tokensAfter: 1 };
const itemsOf = (log: EventLog) => log.fold(conversationFold).items.map(({ event }) => event);
const itemAt = (log: EventLog, number: number) => pick([...itemsOf(log), log.all.at(-1)!.id], number);
const EPOCH = { type: 'epoch', reason: 'start', model: 'm', system: 's', tools: [] };

/** The bodies of the events that each move appends. Ids of calls clash on purpose. */
const MOVES: Record<string, (log: EventLog, number: number) => object[]> = {
  say: (_, number) => [{ type: 'user_message', content: [text(`task ${number}`), ...(number % 3 ? [] : [IMAGE])] }],
  note: (_, number) => [{ type: 'note', source: 'progress', text: `note ${number}` }],
  step(log, number) {
    const calls = ['a', 'call00002', 'a', ''].slice(number % 5).map((id) => {
      return { type: 'tool_call', id, name: 'read', arguments: pick(['{}', '{'], number) };
    });
    const reasoning = { type: 'reasoning', text: 'hm', native: { type: 'thinking', signature: 's' } };
    const words = { ...text(pick(['So.', ' '], number >> 1)), native: number % 7 ? {} : { [REASONING_RESET]: true } };
    return [
      ...(log.fold(conversationFold).changed ? [EPOCH] : []),
      { type: 'request', number: 1, keepStart: 0, insert: '', keepEnd: 0 },
      { type: 'reply', step: 1, model: 'm', content: [reasoning, words, ...calls], stop: 'end' },
    ];
  },
  results: (log, number) =>
    [...log.fold(conversationFold).openCalls.keys()].slice(number % 2).map((callId) => {
      return { type: 'tool_result', callId, status: 'ok', content: [text(`output ${number} `.repeat(40)), IMAGE] };
    }),
  mask: (log, number) => [
    { type: 'masked', items: [itemAt(log, number)], keepBytes: pick([undefined, 50], number), ...sizes },
  ],
  compact: (log, number) => [
    { type: 'compacted', items: itemsOf(log).slice(number % 2, number % 9), summary: 'Notes.', kept: '', ...sizes },
  ],
  editSummary: (log) => [
    { type: 'summary_edited', item: log.branch.findLast(({ type }) => type === 'compacted')?.id ?? 1, text: 'Mine.' },
  ],
  pin: (log, number) => [{ type: 'pinned', item: itemAt(log, number), pinned: number % 4 > 0 }],
  drop: (log, number) => [{ type: 'dropped', item: itemAt(log, number) }],
  epoch: () => [EPOCH],
};

const names = [...Object.keys(MOVES), 'rewind', ...Array(3).fill(['step', 'step', 'results']).flat()];
const omissions = fc.constantFrom(...Array(8).fill('nothing'), 'reasoning', 'images');
const moves = fc.array(fc.tuple(fc.constantFrom(...names), fc.nat(200), omissions), { maxLength: 30, size: 'max' });

function newFormats() {
  const endpoint = {
    ...parseModel('compat/m'),
    model: 'm',
    baseUrl: 'http://127.0.0.1',
    key: '',
    howToSetKey: () => '',
  };
  return [chatFormat(endpoint), messagesFormat(endpoint), responsesFormat(endpoint)];
}

function workedOut(messages: Message[], formats: ReturnType<typeof newFormats>, omitted: string) {
  const request = { system: 's', tools: [], messages, cacheKey: 'k', loadImage: () => Buffer.from('pixels') };
  const images = new Set(omitted === 'images' ? [IMAGE.blob] : []);
  const prompt = toPrompt(request, { reasoning: omitted === 'reasoning', images });
  return JSON.stringify([messages, promptSize(request, 'm', []), formats.map((format) => format.body(prompt))]);
}

export const cacheLaws: Law[] = [
  {
    name: 'requests: cached and fresh ones are equal through masking, compaction, pins, drops and rewinds',
    quickRuns: 10,
    property: fc.asyncProperty(moves, (made) =>
      withLogFile('', (open) => {
        const log = open();
        const formats = newFormats();
        log.append({ type: 'turn_started' });
        for (const [name, number, omitted] of made) {
          if (name === 'rewind') log.append({ type: 'turn_started' }, pick(log.all, number).id);
          else for (const body of MOVES[name]!(log, number)) log.append(body as never);
          const fresh = conversationFold.initial();
          for (const event of structuredClone(log.branch)) conversationFold.apply(fresh, event);
          assert.equal(
            workedOut(messagesOf(log.fold(conversationFold)), formats, omitted),
            // A changed conversation is never served from the cache.
            workedOut(messagesOf({ ...fresh, changed: 'pin' }), newFormats(), omitted),
          );
        }
      }),
    ),
  },
];
