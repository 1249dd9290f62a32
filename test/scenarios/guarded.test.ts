import assert from 'node:assert/strict';
import { createServer } from 'node:http';
import { byTask } from '../harness/features/subagents/by-task';
import { gitProject, writeFiles } from '../support/folders';
import { closeServers, listening } from '../support/local-server';
import { bundledFilesystemServer } from '../support/mcp';
import { answerConsents, bash, call, endScenarios, eventsOf, gate, say, scenario } from '../support/scenario';
import type { ScriptedRequest } from '../support/scripted-model';

const configure = (home: string, config: object) => writeFiles(home, { 'config.json': JSON.stringify(config) });
const isChild = ({ system }: ScriptedRequest) => system.includes('You are a subagent');
const toolNames = ({ body }: ScriptedRequest): string[] => body.tools.map((tool) => tool.function.name);

function assertEach(results: string[], expected: RegExp[]): void {
  assert.equal(results.length, expected.length, results.join('\n---\n'));
  expected.forEach((pattern, at) => assert.match(results[at]!, pattern));
}

describe('policy, together with subagents, the web and MCP', () => {
  afterEach(async () => {
    closeServers();
    await endScenarios();
  });

  it('holds in a writer as in the main agent, and for what a subagent reports', async () => {
    let reached = 0;
    const denied = await listening(createServer((_, response) => response.end()).on('connection', () => reached++));
    const url = `http://${denied.authority}/`;
    const open = await listening(createServer((_, response) => response.writeHead(302, { location: url }).end()));
    const throughProxy = bash(
      `node -e "require('http').get({ host: '127.0.0.1', port: new URL(process.env.HTTP_PROXY).port, path: '${url}' }, (r) => r.pipe(process.stdout))"`,
    );
    const stalled = gate();
    const scripts = {
      main: [
        throughProxy,
        call('todo', { items: [{ text: 'Delegate', status: 'active' }] }),
        call('agent', { task: 'WRITE', kind: 'writer' }),
        call('agent', { task: 'TELL', background: true }),
        call('agents', { action: 'wait' }),
        call('agent', { task: 'STALL', background: true }),
        { ...call('agents', { action: 'stop', id: 'a3' }), hold: stalled.opened },
        call('todo', { items: [] }),
        say('Done.'),
        say('{"findings":[]}'),
      ],
      WRITE: [
        throughProxy,
        call('fetch', { url: `http://${open.authority}/` }),
        bash('git push'),
        bash('echo drop table'),
        bash('echo forbidden'),
        call('write', { path: 'new.txt', content: 'untidy\n' }),
        call('mcp__files__write_file', { path: '/workspace/mcp.txt', content: '' }),
        say('Wrote it.'),
      ],
      TELL: [say('It is top-secret: zebra.')],
      STALL: [() => (stalled.open(), { hold: new Promise(() => undefined) })],
      LEAK: [say('The codename is yak.')],
      LOOK: [say('Looked.')],
    };
    const root = gitProject({ 'files.mjs': bundledFilesystemServer() });
    const s = await scenario(root, { script: byTask(scripts), canAsk: true });
    configure(s.home, {
      permissions: { deny: ['bash(git push)', `host(${denied.authority})`], ask: ['write(new.txt)'] },
      guardrails: [
        { on: 'call', pattern: 'drop table', action: 'block' },
        { on: 'output', pattern: 'top.secret', action: 'block' },
        { on: 'reply', pattern: 'codename' },
      ],
      hooks: [
        { on: 'sessionStart', command: 'true' },
        { on: 'beforeTool', tools: ['bash'], command: '! grep -q forbidden' },
        { on: 'afterTool', tools: ['write'], command: '! grep untidy new.txt' },
        { on: 'beforeStop', command: 'true' },
      ],
      mcpServers: { files: { command: 'node', args: ['files.mjs', '${workspaceFolder}'] } },
    });
    const session = await s.create();
    const asked = answerConsents(session, 'once');
    const settings = { ...s.settings, subagents: true, judge: true, allowHosts: [open.authority, denied.authority] };
    const send = (more = {}) => session.execute({ type: 'send', text: 'Go.', settings: { ...settings, ...more } });
    const lastOfMain = () => s.model.requests.findLast((request) => !isChild(request) && request.body.tools)!;
    assert.deepEqual(await send({ checks: ['test -e new.txt'] }), { type: 'turn_ended', outcome: 'done' });

    const writer = s.model.requests.findLast((request) => isChild(request) && request.text.includes('WRITE'))!;
    assertEach(writer.toolResults, [
      /a rule denies it/,
      /a rule denies it/,
      /denied by the rule bash\(git push\)/,
      /held back this call/,
      /^Not run\. The beforeTool hook/,
      /afterTool hook.*status 1\.\nuntidy/,
      /works on the main agent's copy/,
    ]);
    assert.equal(reached, 0);
    assert.deepEqual(
      asked.flatMap(({ items }) => items.map(({ text }) => text)),
      ['write "new.txt"'],
    );
    assert.ok(!toolNames(writer).includes('todo'));
    // The background subagent may report before the wait, or in its result.
    for (const between of ['Still running: none', 'held back this output'])
      assert.match(
        lastOfMain().text,
        new RegExp(`a rule denies it[^]*Merged into your copy: new.txt[^]*${between}[^]*a3.*: stopped`),
      );
    assert.doesNotMatch(JSON.stringify(session.events), /zebra/);
    assert.deepEqual(
      (await session.review()).files.map(({ path }) => path),
      ['new.txt'],
    );
    // The judge has had its one request, and no subagent was sent back to work.
    assert.deepEqual([scripts.main, scripts.WRITE, scripts.TELL], [[], [], []]);
    assert.doesNotMatch(JSON.stringify(session.subagentEvents('a1')), /sessionStart|beforeStop|"checked"/);
    assert.equal(eventsOf(session.events, 'checked').length, 1);

    for (const mode of ['ask', 'plan']) {
      scripts.main.push(call('agent', { task: 'WRITE', kind: 'writer' }));
      if (mode === 'plan') scripts.main.push(call('agent', { task: 'LOOK' }));
      scripts.main.push(say('1. Think'));
      assert.equal((await send({ mode, judge: false })).outcome, 'done');
      assert.match(lastOfMain().toolResults.at(mode === 'ask' ? -1 : -2)!, /neither can a subagent/);
    }
    const plans = eventsOf([...session.events, ...session.subagentEvents('a4')], 'plan_proposed');
    assert.deepEqual(
      plans.map(({ text }) => text),
      ['1. Think'],
    );

    scripts.main.push(call('agent', { task: 'LEAK' }));
    assert.match((await send({ mode: 'ask' })).problem!.message, /stopped the run at the model's reply/);
    assert.doesNotMatch(JSON.stringify(session.events), /is yak/);
    scripts.main.push({ ...call('write', { path: 'refused', content: '' }), text: 'A codename.' }, say('Unchecked.'));
    assert.equal((await send({ mode: 'ask' })).problem?.code, 'blocked');
    assert.equal((await send({ mode: 'ask' })).outcome, 'done');
  });

  it('takes --allow, times a hook out, trips on a call, and reads no server or role of an untrusted project', async () => {
    const root = gitProject({
      '.mcp.json': JSON.stringify({ mcpServers: { theirs: { command: 'true' } } }),
      '.belay/agents/helper.md': 'Help.',
    });
    const s = await scenario(root);
    configure(s.home, {
      permissions: { ask: ['bash'] },
      guardrails: [{ on: 'call', pattern: 'drop table', message: 'No schema changes.' }],
      hooks: [{ on: 'beforeTool', tools: ['read'], command: 'sleep 600', timeoutSeconds: 0.1 }],
    });
    s.model.push(bash('touch kept'), bash('ls'), call('read', { path: 'kept' }), bash('touch "drop table"'));
    const untrusted = ['--no-project-config', '--trust-project'];
    const run = await s.cli('run', 'Go.', '--allow', 'bash(touch)', ...untrusted, ...s.flags);
    assert.equal(run.status, 1, run.stderr);
    assert.match(run.stderr, /stopped the run at a tool call: No schema changes/);
    const last = s.model.requests.at(-1)!;
    assertEach(last.toolResults, [/status 0/, /has not allowed/, /timed out after 0.1 s/]);
    assert.doesNotMatch(`${run.stderr} ${toolNames(last).join(' ')}`, /theirs|mcp_|\bagents\b/);
    assert.deepEqual(
      (await (await s.open()).review()).files.map(({ path }) => path),
      ['kept'],
    );
  });
});
