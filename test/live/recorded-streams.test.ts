import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { openProvider } from '../../src/harness/llm/providers/open-provider';
import { keysOf, user } from '../harness/llm/providers/conversation';
import { closeServers, listening } from '../support/local-server';
import { speaks, WIRE_FORMATS } from './formats';

const FOLDER = join(__dirname, '../fixtures/streams');

/** What each stream holds: its blocks, why it ends, and its input, cached and output tokens. */
const EXPECTED = {
  'chat-call.sse': [[['write', '{"path": "/greeting.txt", "content": "good morning"}']], 'end', 1246, 1245, 40],
  'responses-call.sse': [[['write', '{"path": "/greeting.txt", "content": "good morning"}']], 'end', 1246, 1245, 40],
  'messages-call.sse': [[['write', '{"path": "/greeting.txt", "content": "good morning"}']], 'end', 1246, 1245, 40],
  'chat-ollama-withheld.sse': [[], 'invalid', 1176, 0, 106],
  'messages-ollama-call.sse': [
    [['write', '{"path":"/home/user/greeting.txt","content":"good morning"}']],
    'end',
    1112,
    0,
    44,
  ],
  'responses-ollama-calls.sse': [
    [
      ['write', '{"path":"/greeting","content":"good morning"}'],
      ['jobs', '{"id":1}'],
    ],
    'end',
    1203,
    0,
    50,
  ],
};

async function serverOf(path: string, stream: Buffer): Promise<string> {
  const server = createServer((request, response) => {
    request.resume();
    if (request.url === `/v1${path}`) response.writeHead(200, { 'content-type': 'text/event-stream' }).end(stream);
    else response.writeHead(404).end();
  });
  return `http://${(await listening(server, '127.0.0.1')).authority}/v1`;
}

describe('streams recorded from llama.cpp and Ollama', () => {
  afterEach(closeServers);

  it('are all listed here', () => assert.deepEqual(readdirSync(FOLDER).sort(), Object.keys(EXPECTED).sort()));

  for (const [file, expected] of Object.entries(EXPECTED)) {
    it(`${file} is read as the server meant it`, async () => {
      const format = WIRE_FORMATS.find(({ name }) => file.startsWith(name))!;
      const baseUrl = await serverOf(format.path, readFileSync(join(FOLDER, file)));
      const provider = await openProvider({ model: `${format.provider}/recorded`, baseUrl }, keysOf('none'));
      const { content, stop, usage } = await provider.reply(
        { system: '', tools: [], messages: [user('hi')], cacheKey: 'key', loadImage: () => assert.fail() },
        { signal: new AbortController().signal, onRequest() {}, onDelta() {} },
      );
      const blocks = content.map((block) => (block.type === 'tool_call' ? [block.name, block.arguments] : block.text));
      assert.deepEqual([blocks, stop, usage.inputTokens, usage.cacheReadTokens, usage.outputTokens], expected);
    });
  }

  it('tell which formats a server speaks', async () => {
    const baseUrl = await serverOf('/messages', Buffer.alloc(0));
    assert.deepEqual(await Promise.all(WIRE_FORMATS.map((format) => speaks(baseUrl, format))), [false, true, false]);
  });
});
