import assert from 'node:assert/strict';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import { freePort } from '../../../../scripts/rig/programs.mjs';
import type { EditorModels } from '../../../../src/harness/llm/providers/editor-models';
import { discoverModels, setupServers, tryKey } from '../../../../src/harness/llm/providers/model-catalog';
import { providerNamed } from '../../../../src/harness/protocol/providers';
import { closeServers, listening } from '../../../support/local-server';

async function serving(reply: (path: string, headers: IncomingHttpHeaders) => [number, unknown]) {
  const seen: IncomingHttpHeaders[] = [];
  const server = createServer(({ url = '', headers }, response) => {
    seen.push(headers);
    const [status, body] = reply(url, headers);
    response.writeHead(status).end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  return { url: `http://${(await listening(server, '127.0.0.1')).authority}/v1`, seen };
}

const closedUrl = async () => `http://127.0.0.1:${await freePort()}/v1`;

describe('set-up', () => {
  afterEach(closeServers);

  it('takes its servers from the presets, unless the environment names others', () => {
    assert.equal(setupServers({}).get('ollama'), providerNamed('ollama').baseUrl);
    const named = (list: string) => [...setupServers({ BELAY_SETUP_SERVERS: list })];
    assert.deepEqual([named(''), named(' none ')], [[], []]);
    assert.deepEqual(named('vllm=http://a.test/v1, openai=https://b.test'), [
      ['vllm', 'http://a.test/v1'],
      ['openai', 'https://b.test'],
    ]);
    assert.throws(() => named('http://a.test'), /BELAY_SETUP_SERVERS is not a list/);
    assert.throws(() => named('olama=http://a.test'), /no provider named "olama"/);
  });

  it("finds the editor's models and a local server's, past a closed port and a web page, and asks no hosted one", async () => {
    const local = await serving(() => [200, { data: [{ id: 'coder' }, { id: 'text-embed' }] }]);
    const page = await serving(() => [200, '<html>An app</html>']);
    const hosted = await serving(() => [200, { data: [{ id: 'paid' }] }]);
    const servers = { vllm: local.url, llamacpp: page.url, ollama: await closedUrl(), openai: hosted.url };
    const editor = { list: async () => [{ id: 'copilot/any', facts: {} }] } as unknown as EditorModels;
    const found = await discoverModels(new Map(Object.entries(servers)), editor);
    assert.deepEqual(
      found.map(({ provider, model, baseUrl }) => [provider.id, model.id, baseUrl]),
      [
        ['vscode', 'copilot/any', undefined],
        ['vllm', 'coder', local.url],
      ],
    );
    assert.deepEqual(hosted.seen, []);
  });

  for (const id of ['anthropic', 'openai', 'openrouter', 'azure']) {
    it(`tells a right key for ${id} from a wrong one, and from no answer`, async () => {
      const { url } = await serving((path, headers) => {
        const key = headers['x-api-key'] ?? headers.authorization?.slice('Bearer '.length);
        const isPublic = id === 'openrouter' && path === '/v1/models';
        return isPublic || key === 'sk-right' ? [200, { data: [] }] : [401, { error: `Bad key ${key}` }];
      });
      const provider = providerNamed(id);
      assert.deepEqual(await tryKey(provider, url, 'sk-right'), { outcome: 'passed' });
      assert.deepEqual(await tryKey(provider, url, 'sk-wrong'), {
        outcome: 'rejected',
        reason: `The server at ${new URL(url).host} rejected the API key (HTTP 401: Bad key ***).`,
      });
      assert.equal((await tryKey(provider, await closedUrl(), 'sk-right')).outcome, 'untested');
    });
  }
});
