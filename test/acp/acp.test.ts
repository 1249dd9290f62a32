import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Readable, Writable } from 'node:stream';
import { pathToFileURL } from 'node:url';
import { client, ndJsonStream, type ContentBlock, type McpServer } from '@agentclientprotocol/sdk';
import { CLI_PATH } from '../support/cli';
import { gitProject, snapshotFolder, tempFolder, writeFiles } from '../support/folders';
import { EVERYTHING, guardedServer } from '../support/mcp';
import { bash, call, endScenarios, gate, say, scenario, type Scenario } from '../support/scenario';

const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==';
const text = (words: string): ContentBlock => ({ type: 'text', text: words });
const stops: (() => Promise<unknown>)[] = [];

/** `belay acp` behind the SDK's client, which gives `answers` in turn. A function among them runs first. */
async function editor({ root, env, flags }: Scenario, ...moreFlags: string[]) {
  const child = spawn(process.execPath, [CLI_PATH, 'acp', ...flags, ...moreFlags], {
    env: { ...env, PATH: process.env.PATH, HOME: tempFolder() },
  });
  const printed = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) child[name].on('data', (chunk) => (printed[name] += chunk));
  const exited = once(child, 'close');
  const leave = async () => (child.stdin.end(), (await exited)[0]);
  stops.push(leave);
  const [updates, asked, answers]: any[][] = [[], [], []];
  const waiting = gate();
  const { agent } = client({ name: 'test' })
    .onNotification('session/update', ({ params }) => {
      updates.push(params.update);
      if (JSON.stringify(params.update).includes('\\nwaiting')) waiting.open();
    })
    .onRequest('session/request_permission', async ({ params }) => {
      asked.push(params);
      const answer = answers.shift();
      return { outcome: { outcome: 'selected', optionId: typeof answer === 'function' ? await answer() : answer } };
    })
    .connect(ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));
  const initialized = await agent.request('initialize', { protocolVersion: 1 });
  const of = (kind: string) => updates.filter(({ sessionUpdate }) => sessionUpdate === kind);
  return {
    ...{ agent, initialized, printed, asked, answers, leave, of, waiting: waiting.opened },
    words: (kind: string) => of(kind).reduce((all, { content }) => all + (content.text ?? ''), ''),
    start: (mcpServers: McpServer[] = []) => agent.request('session/new', { cwd: root, mcpServers }),
    prompt: async (sessionId: string, ...prompt: ContentBlock[]) =>
      (await agent.request('session/prompt', { sessionId, prompt })).stopReason,
  };
}

describe('belay acp', () => {
  afterEach(async () => {
    for (const stop of stops.splice(0)) await stop();
    await endScenarios();
  });

  it('lets a client that grants everything accept only what the checks prove', async () => {
    const root = gitProject({ 'a.txt': 'a\n' });
    const script = [bash('echo B > a.txt'), say('Done.'), say('Done.'), bash('echo A > a.txt'), say('Done.')];
    const world = await scenario(root, { script });
    const { start, prompt, answers, asked, words } = await editor(world, '--check', 'grep A a.txt && [ ! -e b ]');
    const { sessionId } = await start();
    answers.push('accept');
    await prompt(sessionId, text('Shout.'));
    assert.deepEqual(
      [asked[0].options.map(({ kind }) => kind), world.read('a.txt')],
      [['reject_once', 'reject_once'], 'a\n'],
    );

    answers.push(() => (writeFiles(root, { b: '' }), 'accept'));
    await prompt(sessionId, text('Mend it.'));
    assert.deepEqual([asked[1].options[0].optionId, world.read('a.txt')], ['accept', 'a\n']);
    assert.match(words('agent_message_chunk'), /The checks do not pass/);

    answers.push('later');
    await prompt(sessionId, text('/review'));
    await prompt(sessionId, text('/accept'));
    assert.equal(world.read('a.txt'), 'A\n');
  });

  it('says that commits wait, and how to make them', async () => {
    const script = [bash('echo A > a.txt; git commit -qam Shout'), say('Done.')];
    const { start, prompt, answers, words } = await editor(await scenario(gitProject({ 'a.txt': 'a\n' }), { script }));
    const { sessionId } = await start();
    answers.push('accept');
    await prompt(sessionId, text('Shout.'));
    await prompt(sessionId, text('/review'));
    assert.deepEqual(
      words('agent_message_chunk').match(/review: 1 commit|belay accept \S+ --commit$|behind|No pending/gm),
      [
        'review: 1 commit',
        `belay accept ${sessionId} --commit`,
        'behind',
        'review: 1 commit',
        `belay accept ${sessionId} --commit`,
      ],
    );
  });

  it('streams a turn, writes only what is accepted, and loads the session in another process', async () => {
    const root = gitProject({ 'a.txt': 'one\ntwo\n', 'b.txt': 'b\n' });
    const before = snapshotFolder(root);
    const world = await scenario(root, {
      script: [
        { reasoning: 'Plan first.', ...call('todo', { items: [{ text: 'Shout', status: 'done' }] }) },
        call('ask_user', { question: 'How loud?', choices: ['A little', 'Very'] }),
        call('edit', { path: 'a.txt', old_text: 'two', new_text: 'TWO' }),
        bash('echo B > b.txt; echo c > c.txt; mkdir .vscode; echo {} > .vscode/tasks.json'),
        (request) => call(/mcp_\w*echo/.exec(request.raw)![0], { message: 'from the client' }),
        say('It shouts.'),
      ],
    });
    const { model, read } = world;
    const first = await editor(world);
    assert.equal(first.initialized.agentCapabilities?.loadSession, true);
    const { sessionId } = await first.start([{ name: 'all', command: process.execPath, args: [EVERYTHING], env: [] }]);

    let whenAsked;
    first.answers.push(
      '1',
      'once',
      () => ((whenAsked = snapshotFolder(root)), 'each'),
      'accept',
      'reject',
      'later',
      'accept',
    );
    const reason = await first.prompt(
      sessionId,
      text('Shout in'),
      { type: 'resource_link', name: 'a', uri: pathToFileURL(join(root, 'a.txt')).href },
      { type: 'resource', resource: { uri: 'notes://style', text: 'Use capitals.' } },
      { type: 'image', mimeType: 'image/png', data: PIXEL },
    );
    assert.equal(reason, 'end_turn');
    for (const part of ['Shout in a.txt', 'Use capitals.', PIXEL]) assert.ok(model.requests[0]!.raw.includes(part));
    assert.equal(model.requests[2]!.lastToolResult, 'Very');
    assert.match(model.requests[5]!.lastToolResult!, /Echo: from the client/);
    assert.equal(first.words('agent_thought_chunk'), 'Plan first.');
    assert.equal(
      first.words('agent_message_chunk'),
      'It shouts.\n\nStill pending: 2 files. Send /review to decide.\n\n\n\nTo accept a flagged file, send /accept and its path.\n\n',
    );
    assert.deepEqual(first.of('plan')[0].entries, [{ content: 'Shout', priority: 'medium', status: 'completed' }]);

    const path = join(root, 'a.txt');
    const editCard = (from: typeof first) => {
      const card = from.of('tool_call').find(({ title }) => title === 'edit a.txt');
      const changes = from.of('tool_call_update').filter(({ toolCallId }) => toolCallId === card.toolCallId);
      const { kind, status, locations, content } = Object.assign({}, card, ...changes);
      return [kind, status, locations, content.at(-1)];
    };
    const edited = ['edit', 'completed', [{ path }], { type: 'diff', path, oldText: 'two\n', newText: 'TWO\n' }];
    assert.deepEqual(editCard(first), edited);
    assert.deepEqual(whenAsked, before);
    assert.deepEqual(
      first.asked.slice(2).map(({ toolCall }) => /to (.*)\?/.exec(toolCall.title)![1]),
      ['a.txt, b.txt, c.txt', 'a.txt', 'b.txt', 'c.txt', '.vscode/tasks.json'],
    );
    assert.deepEqual(first.asked[3].toolCall.content, [
      { type: 'diff', path, oldText: 'one\ntwo\n', newText: 'one\nTWO\n' },
    ]);
    assert.match(first.asked[6].toolCall.content[0].content.text, /Look closely/);
    assert.deepEqual(
      first.asked[6].options.map(({ optionId }) => optionId),
      ['later', 'reject'],
    );
    assert.equal(existsSync(join(root, '.vscode')), false);
    assert.deepEqual([read('a.txt'), read('b.txt'), existsSync(join(root, 'c.txt'))], ['one\nTWO\n', 'b\n', false]);
    assert.equal(await first.leave(), 0);
    assert.equal(first.printed.stderr, '');
    for (const line of first.printed.stdout.trimEnd().split('\n')) assert.equal(JSON.parse(line).jsonrpc, '2.0');

    const second = await editor(world);
    await second.start();
    const { sessions } = await second.agent.request('session/list', { cwd: root });
    assert.deepEqual(
      sessions.map((each) => [each.sessionId, each.cwd]),
      [[sessionId, root]],
    );
    await second.agent.request('session/load', { sessionId, cwd: root, mcpServers: [] });
    assert.equal(second.of('user_message_chunk')[0].content.data, PIXEL);
    assert.equal(second.words('agent_message_chunk'), 'It shouts.');
    assert.deepEqual(editCard(second), edited);

    const acceptFlagged = () => second.prompt(sessionId, text('/accept .vscode/tasks.json'));
    await assert.rejects(acceptFlagged(), { code: -32602, message: /Send \/review/ });
    second.answers.push(() => (writeFiles(root, { 'c.txt': 'mine\n' }), 'accept'), 'later');
    assert.equal(await second.prompt(sessionId, text('/review')), 'end_turn');
    assert.equal(await acceptFlagged(), 'end_turn');
    assert.deepEqual([read('c.txt'), read('.vscode/tasks.json')], ['mine\n', '{}\n']);
    assert.ok(second.of('tool_call_update').some(({ title }) => title === 'Still pending: c.txt'));
    await second.agent.request('session/close', { sessionId });
    await assert.rejects(second.prompt(sessionId, text('/review')), /not open/);
  });

  it('spells out hidden text wherever it is sent, and writes it only for /accept', async () => {
    const content = 'a\u200b\u{e0041}\n';
    const script = [call('write', { path: 'b\u202e.txt', content }), say('Done\u200b.')];
    const world = await scenario(gitProject({}), { script });
    const { start, prompt, answers, asked, printed } = await editor(world);
    const { sessionId } = await start();
    answers.push('later');
    await prompt(sessionId, text('Go.'));
    assert.equal(asked[0].toolCall.content.at(-1).newText, 'a\\u200b\\u{e0041}\n');
    assert.doesNotMatch(printed.stdout, /\p{Cf}/u);
    assert.ok((await world.cli('diff', sessionId)).stdout.includes(`+${content}`), 'a piped patch is exact');
    await prompt(sessionId, text('/accept b\\u202e.txt'));
    assert.equal(world.read('b\u202e.txt'), Buffer.from(content).toString('latin1'));
  });

  it('ends with max_tokens at a limit of tokens', async () => {
    const world = await scenario(gitProject({ 'a.txt': 'a\n' }));
    const { start, prompt } = await editor(world, '--max-tokens', '1');
    assert.equal(await prompt((await start()).sessionId, text('Go.')), 'max_tokens');
  });

  it('plans, asks for consent, cancels, gives each stop reason, and stops the sandbox when stdin closes', async () => {
    const root = gitProject({ 'a.txt': 'a\n' });
    const world = await scenario(root);
    const { model, docker, home } = world;
    writeFiles(home, { 'config.json': JSON.stringify({ permissions: { ask: ['bash(date)'] } }) });
    const { agent, start, prompt, answers, asked, of, waiting, leave } = await editor(world, '--max-steps', '2');
    const { url, state } = await guardedServer();
    state.valid = 'of-the-client';
    const headers = [{ name: 'Authorization', value: 'Bearer of-the-client' }];
    const { sessionId, modes } = await start([{ type: 'http', name: 'My Server', url, headers }]);
    assert.equal(modes?.currentModeId, 'act');
    const cancel = () => agent.notify('session/cancel', { sessionId });

    await agent.request('session/set_mode', { sessionId, modeId: 'plan' });
    model.push(say('1. Tell the date.'), bash('date'), say('Refused.'));
    answers.push('approve', 'deny');
    assert.equal(await prompt(sessionId, text('Plan it.')), 'end_turn');
    assert.equal(of('current_mode_update')[0].currentModeId, 'act');
    assert.match(asked[1].toolCall.content[0].content.text, /date/);
    assert.equal(of('tool_call_update').at(-1).status, 'failed');

    model.push(bash('date'));
    answers.push(() => cancel().then(() => new Promise(() => undefined)));
    assert.equal(await prompt(sessionId, text('Again.')), 'cancelled');
    model.push(call('ask_user', { question: 'Which name?' }));
    answers.push('type');
    assert.equal(await prompt(sessionId, text('Ask me.')), 'end_turn');
    model.push((request) => call(/mcp_[\w-]*whoami/.exec(request.raw)![0], {}), bash('ls'));
    answers.push('once');
    assert.equal(await prompt(sessionId, text('Go on.')), 'max_turn_requests');
    assert.deepEqual([state.calls, answers], [1, []]);
    model.push({ text: 'No.', stop: 'refusal' });
    assert.equal(await prompt(sessionId, text('Go on.')), 'refusal');
    model.push({ status: 401, body: { error: { message: 'Bad key.' } } });
    await assert.rejects(prompt(sessionId, text('Go on.')), { code: -32603, data: { code: 'key_rejected' } });

    const secret = { uri: pathToFileURL(join(root, '.env')).href, text: 'A=1' };
    for (const [misuse, message] of [
      [() => prompt(sessionId, { type: 'resource', resource: secret }), /\.env/],
      [() => prompt(sessionId, { type: 'resource_link', name: 'a', uri: pathToFileURL(__filename).href }), /outside/],
      [() => prompt(sessionId), /empty/],
      [() => prompt('unknown', text('Hi.')), /not open/],
      [() => agent.request('session/set_mode', { sessionId, modeId: 'auto' }), /no mode/],
      [() => agent.request('session/new', { cwd: 'here', mcpServers: [] }), /absolute/],
    ] as const)
      await assert.rejects(misuse(), { code: -32602, message });

    model.push(bash('echo A > a.txt; echo waiting; sleep 600'));
    const cutOff = assert.rejects(prompt(sessionId, text('Wait.')));
    await waiting;
    const running = async () =>
      (await docker.listContainers()).filter(({ Labels }) => Object.values(Labels).includes(sessionId)).length;
    assert.equal(await running(), 1);
    assert.equal(await leave(), 0);
    await cutOff;
    assert.deepEqual([await running(), world.read('a.txt')], [0, 'a\n']);
    assert.match((await world.cli('diff', sessionId)).stdout, /^\+A$/m);
  });
});
