import assert from 'node:assert/strict';
import { deniedItems, grantLabel } from '../../src/harness/protocol/questions';
import { gitProject, writeFiles } from '../support/folders';
import { answerConsents, bash, call, endScenarios, eventsOf, say, scenario } from '../support/scenario';

const config = (value: object) => ({ '.belay/config.json': JSON.stringify(value) });
const grantsIn = (question) => question.items.map(({ grant }) => grant);

describe("a project's own settings", () => {
  afterEach(endScenarios);

  it('are asked about once, all together, and again only where one changes', async () => {
    const root = gitProject(config({ allowHosts: ['a.test'], env: { PLAIN: '1', TOKEN: '${env:PATH}' } }));
    const { create, act, cli } = await scenario(root, { canAsk: true });
    const first = await create();
    const asked = answerConsents(first, 'project');
    await act(first);
    await act(first);
    assert.deepEqual(asked.map(grantsIn), [['allowHosts a.test', 'env PATH']]);

    writeFiles(root, config({ allowHosts: ['a.test', 'b.test'] }));
    const second = await create();
    const askedAgain = answerConsents(second, 'deny');
    await act(second);
    await act(second);
    assert.deepEqual(askedAgain.map(grantsIn), [['allowHosts b.test']]);

    assert.equal((await cli('consents', '--revoke', '2')).status, 0);
    assert.equal((await cli('consents')).stdout, '1  project  allowHosts a.test\n');

    assert.match((await cli('consents')).stderr, /Denied in the last session.*\n +1 {2}Let the sandbox reach b\.test/);
    assert.equal((await cli('consents', '--allow', '2')).status, 2);
    assert.equal((await cli('consents', '--allow', '1')).stdout, 'Allowed  Let the sandbox reach b.test\n');
    const after = await cli('consents');
    assert.deepEqual(
      [after.stdout, after.stderr],
      ['1  project  allowHosts a.test\n2  project  allowHosts b.test\n', ''],
    );
  });

  it('are one question with its MCP servers, and what was denied can be allowed later, item by item', async () => {
    const mcpServers = { one: { command: 'no-such-program' }, two: { command: 'nor-this-one' } };
    const root = gitProject({
      ...config({ env: { TOKEN: '${env:PATH}' } }),
      '.mcp.json': JSON.stringify({ mcpServers }),
    });
    const { create, act, harness } = await scenario(root, { canAsk: true });
    const session = await create();
    const asked = answerConsents(session, 'deny');
    const denied = async () => deniedItems(session.events, await harness.grants(root)).map(({ grant }) => grant);
    const logged = (type: 'notice' | 'note', pattern: RegExp) =>
      eventsOf(session.events, type).filter(({ text }) => pattern.test(text)).length;
    const probe = bash('echo "${TOKEN:+set}."');
    assert.deepEqual(await act(session, probe), ['.']);
    assert.deepEqual(asked.map(grantsIn), [await denied()]);
    assert.deepEqual((await denied()).map(grantLabel), [
      'Read your environment variable PATH',
      'Use the MCP server one',
      'Use the MCP server two',
    ]);
    assert.equal(logged('notice', /Manage Permissions/), 1);

    await assert.rejects(session.execute({ type: 'allow_denied', grants: ['forward 22'] }), /not denied/);
    await session.execute({ type: 'allow_denied', grants: (await denied()).slice(0, 2) });
    const search = call('mcp_search', { query: 'any' });
    assert.equal((await act(session, probe, search))[0], 'set.');
    assert.match((await act(session, search))[0]!, /one did not start/);
    assert.deepEqual([asked.length, (await denied()).map(grantLabel)], [1, ['Use the MCP server two']]);
    assert.equal(logged('note', /has now allowed this: Read your environment variable PATH/), 1);
    assert.deepEqual([logged('notice', /one did not start/), logged('notice', /two did not start/)], [1, 0]);

    await session.execute({ type: 'rewind', to: { step: 0 } });
    await act(session);
    assert.deepEqual(grantsIn(asked[1]).map(grantLabel), ['Use the MCP server two']);
  });

  it('are refused in a headless run unless it trusts the project, which stores no consent', async () => {
    const { cli, flags } = await scenario(gitProject(config({ allowHosts: ['a.test'] })), {
      script: () => say('Hello.'),
    });
    assert.match((await cli('run', 'go', ...flags)).stderr, /reach a\.test\n.*--trust-project/);
    assert.doesNotMatch((await cli('resume', 'last', '--trust-project')).stderr, /Refused/);
    assert.match((await cli('resume', 'last')).stderr, /Refused/);
  });

  it('leave no question open after Stop', async () => {
    const { create } = await scenario(gitProject(config({ forward: [5432] })), { canAsk: true });
    const session = await create();
    session.subscribe((update) => {
      if (update.type === 'event' && update.event.type === 'consent_requested') void session.execute({ type: 'stop' });
    });
    assert.equal((await session.execute({ type: 'send', text: 'Go.' })).outcome, 'stopped');
    const [{ request, by }] = eventsOf(session.events, 'consent_answered') as any;
    assert.equal(by, 'withdrawn');
    await assert.rejects(session.execute({ type: 'answer_consent', request, choice: 'project' }), /no longer open/);
  });

  it('stop the run, naming the line, when they are wrong', async () => {
    const { cli, flags, model } = await scenario(
      gitProject({ '.belay/config.json': '{\n"baseUrl": "http://127.0.0.1:1"}' }),
    );
    const run = await cli('run', 'go', ...flags);
    assert.deepEqual([run.status, model.requests.length], [2, 0]);
    assert.match(run.stderr, /config\.json:2: "baseUrl" is not a setting here/);
  });
});
