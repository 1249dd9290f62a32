import assert from 'node:assert/strict';
import { dayOf, Ledger } from '../../src/harness/llm/budget/ledger';
import { textOf } from '../../src/harness/protocol/content';
import { gitProject, writeFiles } from '../support/folders';
import { bash, endScenarios, eventsOf, outputSeen, say, scenario } from '../support/scenario';

const prices = { 'compat/scripted': { input: 0, output: 100 } };
const never = new Promise(() => {});

describe('limits', () => {
  afterEach(endScenarios);

  it("stops at the day's money, goes on when extended, and keeps count through a kill, a rewind and a fork", async () => {
    const dear = (step: object) => ({ ...step, usage: { outputTokens: 4000 } });
    const script = [dear(bash('echo 1 >one')), dear(bash('echo 2 >two')), { ...say('a b'), gate: never }, say('Done.')];
    const { cli, startCli, flags, model, home, harness, open, settings } = await scenario(gitProject({}), { script });
    writeFiles(home, {
      'config.json': `\ufeff// mine\r\n${JSON.stringify({ prices, limits: { day: { usd: 0.9 } } })}`,
    });

    const run = await cli('run', 'count', ...flags);
    assert.equal(run.status, 3, run.stderr);
    assert.match(run.stderr, /limit of \$0\.90 for today: \$0\.80 used[^]*Extend the limit by \$0\.45/);
    assert.match(run.stderr, /2 files to review[^]*Session cost: \$0\.80[^]*belay resume \w+ --extend/);
    assert.ok(model.requests[1]!.body.max_tokens <= 5000);

    const sent = model.nextRequest();
    const extended = startCli('resume', 'last', '--extend');
    await sent;
    extended.child.kill('SIGKILL');
    await extended.result;
    assert.equal(harness.costToday().total.estimatedRequests, 1);

    const session = await open();
    await session.execute({ type: 'rewind', to: { step: 1 } });
    assert.equal((await session.execute({ type: 'send' })).outcome, 'done');
    const { total } = session.cost;
    assert.deepEqual([total.usd, total.requests, total.estimatedRequests], [0.802, 4, 1]);
    assert.deepEqual([harness.costToday().total, (await harness.list())[0]!.cost], [total, total]);
    const { stdout } = await cli('cost', 'last');
    assert.match(stdout, /compat\/scripted +main +4 .* about \$0\.802\n.*\nToday, all sessions: about \$0\.802/);

    const fork = await harness.fork(session.id, { step: 1 }, settings);
    await fork.close();
    assert.equal(fork.cost.total.requests, 0);
  });

  it('ends a command and a request when time is up, and warns once before the last steps', async () => {
    const { create, model, settings, home } = await scenario(gitProject({}), { sandbox: 'local' });
    const session = await create();
    const send = (limits: object) =>
      session.execute({ type: 'send', text: 'Go.', settings: { ...settings, ...limits } });
    writeFiles(home, { 'config.json': '{ "limits": { "day": { "seconds": 3600 } } }' });

    model.push(bash('echo kept >kept; echo began; sleep 600'));
    const ending = send({});
    await outputSeen(session, 'began');
    new Ledger(home, dayOf(Date.now())).append({ type: 'time', seconds: 3600 });
    const { outcome, problem } = await ending;
    assert.deepEqual([outcome, problem?.message], ['limit', 'The agent reached its limit of 3,600 seconds for today.']);
    await session.execute({ type: 'extend_limit' });
    const result = eventsOf(session.events, 'tool_result').at(-1)!;
    assert.deepEqual([result.status, textOf(result.content).split('\n')[0]], ['interrupted', 'began']);
    assert.equal((await session.review()).files[0]?.path, 'kept');

    model.push(...Array.from({ length: 10 }, (_, step) => bash(`echo ${step}`)));
    assert.equal((await send({ maxSteps: 10 })).outcome, 'limit');
    assert.deepEqual(model.requests.at(-1)!.text.match(/A limit is near: \d+ steps/g), ['A limit is near: 8 steps']);

    model.push(...Array.from({ length: 7 }, () => bash('ls')));
    assert.match((await send({})).problem!.message, /no progress/);

    model.push({ hold: never });
    assert.equal((await send({ maxTime: 0.3 })).outcome, 'limit');
  });
});
