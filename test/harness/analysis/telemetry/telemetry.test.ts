import assert from 'node:assert/strict';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { destinationOf } from '../../../../src/harness/analysis/telemetry/feature';
import { createHarness } from '../../../../src/harness/harness';
import { belay } from '../../../support/cli';
import { projectConfigSchema, userConfigSchema } from '../../../support/config';
import { gitProject, writeFiles } from '../../../support/folders';
import { closeServers, listening } from '../../../support/local-server';
import { builtAssets } from '../../../support/sandbox';
import { bash, call, endScenarios, eventsOf, say, scenario, TEST_KEY } from '../../../support/scenario';

const MARKER = 'zebra7731';
const [TRACE, CALLER] = ['0af7651916cd43dd8448eb211c80319c', 'b7ad6b7169203331'];

const flat = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));
const ms = (nanoseconds) => Number(BigInt(nanoseconds) / 1_000_000n);

/** With no status, it never answers. */
async function collector(status: number | undefined) {
  const posts: any[] = [];
  const server = createServer(async (request, response) => {
    posts.push({ url: request.url, headers: request.headers, body: await json(request) });
    if (status) response.writeHead(status).end('{}');
  });
  const url = `http://${(await listening(server, '127.0.0.1')).authority}`;
  const spans = () =>
    posts
      .flatMap(({ body }) => body.resourceSpans[0].scopeSpans[0].spans)
      .map((span) => ({ ...span, attributes: flat(span.attributes) }));
  return { url, posts, spans };
}

function outline(spans, parent, indent = '') {
  return spans
    .filter(({ parentSpanId }) => parentSpanId === parent)
    .flatMap(({ name, spanId, status, attributes }) => [
      `${indent}${name}${status.code === 2 ? ` ! ${attributes['error.type']}` : ''}`,
      ...outline(spans, spanId, `${indent}  `),
    ]);
}

/** A session as the editor has it: in this process, and open for many turns. */
async function inProcess(telemetry: object, env = {}) {
  const world = await scenario(gitProject({ 'a.txt': 'a\n' }), { sandbox: 'local' });
  writeFiles(world.home, { 'config.json': JSON.stringify({ telemetry }) });
  const warnings: string[] = [];
  const keys = { get: () => Promise.resolve(TEST_KEY), howToSet: () => '' };
  const { home, backend, root, settings } = world;
  const harness = createHarness({
    home,
    backend,
    keys,
    env,
    assets: builtAssets(),
    warn: (text) => warnings.push(text),
  });
  return { ...world, warnings, session: await harness.create(root, settings) };
}

describe('OpenTelemetry', () => {
  afterEach(async () => {
    await endScenarios();
    closeServers();
  });

  it("sends an eval's attempts as the user's config says, and warns in Belay's words", async () => {
    const { url, spans } = await collector(400);
    const world = await scenario(
      gitProject({ 'c/case.json': '{"version":1,"task":"t","check":"true"}', 'c/start/a': '' }),
      {
        sandbox: 'local',
        script: [say('Done.')],
      },
    );
    writeFiles(world.home, { 'config.json': JSON.stringify({ telemetry: { enabled: true, endpoint: url } }) });
    const { status, stderr } = await world.cli('eval', 'c', '--runs', '1', ...world.flags);
    assert.equal(status, 0, stderr);
    assert.deepEqual(outline(spans(), undefined), ['invoke_agent belay', '  chat scripted']);
    assert.match(stderr, /^warning: OpenTelemetry spans were not delivered.*status 400/m);
  });

  it('sends a run as a tree with the true times and usage, and none of its content', async () => {
    const { url, posts, spans } = await collector(200);
    const world = await scenario(gitProject({ [`${MARKER}.txt`]: `${MARKER}\n` }), {
      sandbox: 'local',
      script: [
        { status: 429, headers: { 'retry-after': '0' }, body: { error: { message: `Slow down, ${MARKER}` } } },
        bash(`cat ${MARKER}.txt`),
        call(MARKER, {}),
        call('agent', { task: `Read ${MARKER}` }),
        call('read', { path: `${MARKER}.missing` }),
        say(`No ${MARKER}.`),
        say(`Done with ${MARKER}.`),
      ],
    });
    const prices = { 'compat/scripted': { input: 3, output: 15 } };
    writeFiles(world.home, { 'config.json': JSON.stringify({ prices }) });
    const env = {
      ...world.env,
      BELAY_TELEMETRY: 'on',
      OTEL_EXPORTER_OTLP_ENDPOINT: url,
      OTEL_EXPORTER_OTLP_HEADERS: 'x-team=blue',
      TRACEPARENT: `00-${TRACE}-${CALLER}-01`,
    };
    const args = ['run', `Find ${MARKER}`, '--subagents', '--json', '--check', `echo ${MARKER}`, ...world.flags];
    const { status, stdout, stderr } = await belay(args, { cwd: world.root, env });
    assert.deepEqual([status, stderr], [0, '']);

    assert.deepEqual(outline(spans(), CALLER), [
      'invoke_agent belay',
      '  chat scripted ! request_failed',
      '  chat scripted',
      '  execute_tool bash',
      '  chat scripted',
      '  execute_tool unknown ! tool_error',
      '  chat scripted',
      '  execute_tool agent',
      '    invoke_agent subagent',
      '      chat scripted',
      '      execute_tool read ! tool_error',
      '      chat scripted',
      '  chat scripted',
      '  checks',
    ]);
    assert.deepEqual(new Set(spans().map(({ traceId }) => traceId)), new Set([TRACE]));
    assert.deepEqual([posts.length, posts[0].url, posts[0].headers['x-team']], [1, '/v1/traces', 'blue']);
    assert.match(world.model.requests[2].lastToolResult!, new RegExp(MARKER));
    for (const text of [MARKER, world.root, TEST_KEY]) assert.ok(!JSON.stringify(posts).includes(text), text);

    const events = stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    const times = (span) => [ms(span.startTimeUnixNano), ms(span.endTimeUnixNano)];
    const firstAt = (...types) => types.map((type) => eventsOf(events, type)[0].at);
    const [turn, , chat, tool] = spans();
    assert.deepEqual(times(turn), firstAt('turn_started', 'turn_ended'));
    assert.deepEqual(times(tool), firstAt('tool_started', 'tool_result'));
    const { usage, usd } = eventsOf(events, 'spend').find(({ unfinished }) => !unfinished)!;
    assert.ok(usd! > 0);
    assert.deepEqual(chat.attributes, {
      'gen_ai.conversation.id': events[0].sessionId,
      'gen_ai.operation.name': 'chat',
      'gen_ai.provider.name': 'compat',
      'gen_ai.request.model': 'scripted',
      'gen_ai.response.finish_reasons': { values: [{ stringValue: 'tool_call' }] },
      'gen_ai.usage.input_tokens': usage.inputTokens,
      'gen_ai.usage.output_tokens': usage.outputTokens,
      'gen_ai.usage.cache_read.input_tokens': 0,
      'gen_ai.usage.cache_write.input_tokens': 0,
      'belay.cost.usd': usd,
      'belay.step': 1,
    });
    const tokens = spans().map(({ attributes }) => attributes['gen_ai.usage.input_tokens'] ?? 0);
    assert.equal(
      tokens[0],
      tokens.slice(1).reduce((sum, count) => sum + count),
    );
  });

  it('sends each turn once, with redacted content when the user asks for it', async () => {
    const { url, posts, spans } = await collector(200);
    const { session, model, warnings } = await inProcess({ enabled: true, content: true, endpoint: url });
    model.push(bash(`echo ${MARKER} ${TEST_KEY} > b.txt; cat b.txt`), say(`It is ${TEST_KEY}.`));
    await session.execute({ type: 'send', text: 'First.', settings: { ...session.settings, checks: ['true'] } });
    model.push({ status: 400, body: { error: { message: `No ${MARKER}` } } });
    await session.execute({ type: 'send', text: 'Second.' });
    await session.close();

    const [first, second, ...more] = spans().filter(({ name }) => name === 'invoke_agent belay');
    assert.deepEqual([warnings, more], [[], []]);
    assert.notEqual(first.traceId, second.traceId);
    assert.ok(outline(spans(), first.spanId).includes('checks'));
    assert.deepEqual(JSON.parse(second.attributes['gen_ai.input.messages']), [
      { role: 'user', parts: [{ type: 'text', content: 'Second.' }] },
    ]);
    assert.match(second.status.message, new RegExp(`No ${MARKER}`));
    assert.match(first.attributes['gen_ai.output.messages'], /It is \[redacted:/);
    const { attributes } = spans().find(({ name }) => name === 'execute_tool bash');
    assert.match(attributes['gen_ai.tool.call.arguments'], new RegExp(`echo ${MARKER} \\[redacted:`));
    assert.ok(!JSON.stringify(posts).includes(TEST_KEY));
  });

  it('warns once of a collector that refuses, and the turns end as ever', async () => {
    const { url, posts } = await collector(401);
    const { session, act, warnings } = await inProcess({ enabled: true, endpoint: `${url}/private-token` });
    await act(session);
    await act(session);
    await session.close();
    assert.deepEqual([posts.length, warnings.length], [2, 1]);
    assert.ok(
      warnings[0].startsWith(`OpenTelemetry spans were not delivered. The collector at ${url} failed: status 401.`),
    );
  });

  it('lets the CLI exit with 0 and one warning when the collector never answers', async () => {
    const { url } = await collector(undefined);
    const { root, env, flags } = await scenario(gitProject({}), { sandbox: 'local', script: [say('Hello.')] });
    const on = { ...env, BELAY_TELEMETRY: 'on', OTEL_EXPORTER_OTLP_ENDPOINT: url };
    const { status, stderr } = await belay(['run', 'Go.', ...flags], { cwd: root, env: on });
    assert.deepEqual([status, stderr.match(/^warning: OpenTelemetry/gm)?.length], [0, 1]);
  });

  it('is turned on only by the user, for Belay', () => {
    const base = 'http://127.0.0.1:1';
    const ambient = { OTEL_EXPORTER_OTLP_ENDPOINT: `${base}/`, OTEL_TRACES_EXPORTER: 'otlp' };
    const of = (telemetry, env) => destinationOf(userConfigSchema.parse({ telemetry }).telemetry, env);
    const plain = { url: `${base}/v1/traces`, withContent: false };
    assert.equal(of(undefined, ambient), undefined);
    assert.equal(of({ endpoint: base, content: true }, ambient), undefined);
    assert.equal(of({ enabled: true }, { ...ambient, BELAY_TELEMETRY: 'off' }), undefined);
    assert.equal(of({ enabled: true }, { ...ambient, OTEL_SDK_DISABLED: 'true' }), undefined);
    assert.deepEqual(of({ enabled: true }, ambient), plain);
    assert.deepEqual(
      of({ enabled: true, endpoint: plain.url }, { OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${base}/x` }),
      plain,
    );
    assert.deepEqual(
      of({}, { ...ambient, BELAY_TELEMETRY: 'content', OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${base}/x` }),
      {
        url: `${base}/x`,
        withContent: true,
      },
    );
    assert.throws(() => of({}, { BELAY_TELEMETRY: 'on' }), /No collector is named/);
    assert.throws(() => of({ enabled: true }, { OTEL_EXPORTER_OTLP_ENDPOINT: 'collector:4318' }), /not an http/);
    assert.throws(() => of({}, { ...ambient, BELAY_TELEMETRY: 'maybe' }), /cannot be "maybe"/);
    assert.match(projectConfigSchema.safeParse({ telemetry: { enabled: true } }).error!.message, /your own config/);
  });
});
