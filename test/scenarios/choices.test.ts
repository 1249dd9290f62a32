import assert from 'node:assert/strict';
import { planOf } from '../../src/harness/protocol/modes';
import { gitProject, tempFolder, writeFiles } from '../support/folders';
import { png } from '../support/images';
import { belayOnTerminal } from '../support/pty';
import { call, endScenarios, eventsOf, say, scenario } from '../support/scenario';

const write = call('write', { path: 'new.txt', content: 'new\n' });
const failure = { status: 400, body: { error: { message: 'Not now.' } } };

describe('what the user said or chose, in a terminal', () => {
  afterEach(endScenarios);

  it('resumes a failed task in its mode, unless --mode says otherwise', async () => {
    const { cli, flags, model } = await scenario(gitProject({ a: 'a\n' }));
    model.push(failure, write, failure, write, say('Done.'));
    assert.equal((await cli('task', 'explain', '--file', 'a', ...flags)).status, 1);
    assert.equal((await cli('resume', 'last')).status, 1);
    assert.match(model.requests.at(-1)!.text, /write is not available in Ask mode/);
    assert.equal((await cli('resume', 'last', '--mode', 'act')).status, 0);
    assert.match((await cli('diff', 'last')).stdout, /\+new/);
  });

  it('gives the message that replaces another its mode and all that was attached, once', async () => {
    const { cli, flags, model, open } = await scenario(gitProject({ a: 'a\n' }), { script: () => say('Done.') });
    const own = tempFolder();
    writeFiles(own, { 'shot.png': png(40, 30), 'long.txt': 'word '.repeat(12_000) });
    await cli('run', 'One', ...flags, '--mode', 'ask', '--attach', `${own}/shot.png`, '--attach', `${own}/long.txt`);
    await cli('resume', 'last', 'Two', '--mode', 'act');
    const source = await open();
    const [first] = eventsOf(source.events, 'user_message');
    const messagesOf = async (id: string) =>
      eventsOf((await open(id)).events, 'user_message').map(({ content, attachments }) => [
        content.slice(0, -1),
        attachments,
      ]);
    const whole = [first!.content.slice(0, 1), first!.attachments];

    const fork = (await cli('fork', source.id, '--before-message', '1')).stdout.trim();
    const { stderr } = await cli('rewind', source.id, '--before-message', '1');
    assert.match(stderr, /runs in ask mode\.\nIt is sent with \S+long\.txt \(cut\), 1 image, unless/);
    for (const id of [source.id, fork]) {
      await cli('resume', id, 'Other words');
      assert.match(model.requests.at(-1)!.text, /Other words[^]*You are in Ask mode/);
      assert.deepEqual(await messagesOf(id), [whole]);
    }
    await cli('resume', fork, 'And more');
    assert.deepEqual(await messagesOf(fork), [whole, [[], undefined]]);
    await cli('rewind', source.id, '--before-message', '1');
    await cli('resume', source.id, 'Words alone', '--no-attach');
    assert.deepEqual(await messagesOf(source.id), [[[], undefined]]);
  });

  it('has the model take in an edit of the plan that was saved while it wrote the next', async () => {
    const { create, model, settings } = await scenario(gitProject({ a: 'a\n' }));
    const session = await create();
    const editMeanwhile = async () => {
      await session.execute({ type: 'edit_plan', plan: planOf(session.events)!.id, text: '1. Mine' });
      return say('1. Theirs\n2. Test');
    };
    model.push(say('1. Theirs'), editMeanwhile, say('1. Mine\n2. Test'));
    await session.execute({ type: 'send', text: 'Plan it', settings: { ...settings, mode: 'plan' } });
    await session.execute({ type: 'send', text: 'Add a test' });
    assert.match(model.requests.at(-1)!.text, /edited your plan[^]*1\. Mine/);
    assert.equal(planOf(session.events)!.text, '1. Mine\n2. Test');
  });

  it('starts no turn after Stop for a message that came before it', async () => {
    const { create } = await scenario(gitProject({ a: 'a\n' }));
    const session = await create();
    const sent = ['One', 'Two'].map((text) => session.execute({ type: 'send', text }));
    await session.execute({ type: 'stop' });
    assert.deepEqual(
      (await Promise.all(sent)).map(({ outcome }) => outcome),
      ['stopped', 'stopped'],
    );
    assert.deepEqual(
      [eventsOf(session.events, 'turn_started').length, eventsOf(session.events, 'user_message').length],
      [1, 2],
    );
  });

  it('holds the limits of config.json as they are now: during a turn, on resume, and for a program', async () => {
    const { cli, create, home, model, settings } = await scenario(gitProject({ a: 'a\n' }));
    const prices = { 'compat/scripted': { input: 1, output: 1 } };
    const setLimits = (limits: object) => writeFiles(home, { 'config.json': JSON.stringify({ prices, limits }) });
    const read = call('read', { path: 'a' });
    const session = await create();
    const send = async (maxDailyCost: number) =>
      (
        await session.execute({
          type: 'send',
          text: 'Go.',
          settings: { ...settings, maxSteps: undefined, maxDailyCost },
        })
      ).problem?.message;

    setLimits({ turn: { steps: 1 } });
    model.push(
      () => (setLimits({ turn: { steps: 9 } }), read),
      () => (writeFiles(home, { 'config.json': '{ "limits": { "tu' }), read),
      () => (setLimits({ turn: { steps: 3 } }), read),
    );
    assert.match((await send(100))!, /3 steps for one turn/);
    setLimits({ day: { usd: 0.0001 } });
    assert.match((await send(100))!, /for today/);
    assert.equal((await cli('resume', 'last')).status, 3);
    setLimits({});
    assert.match((await send(0.0001))!, /for today/);
    assert.equal(model.requests.length, 3);
    model.push(say('Done.'));
    assert.equal((await cli('resume', 'last')).status, 0);
  });

  it('shows a long consent a screen at a time, and takes no yes before its end', async () => {
    const allowHosts = Array.from({ length: 50 }, (_, at) => `host-${at}.invalid`);
    const { root, env, flags, open } = await scenario(
      gitProject({ '.belay/config.json': JSON.stringify({ allowHosts }) }),
      { script: [say('Done.')] },
    );
    const screen = belayOnTerminal(['run', 'Go.', ...flags], { cwd: root, env });
    try {
      await screen.sees(/(?=Set up the sandbox)/);
      const pages: string[] = [];
      while (!pages.at(-1)?.includes('Allow for This Project')) {
        if (pages.length > 0) screen.type('p\n');
        pages.push(await screen.sees(/\[d\] Deny: /));
      }
      screen.type('d\n');
      assert.equal(await screen.status, 0);
      assert.deepEqual(
        pages.map((page) => page.split('\n').length <= 24),
        [true, true, true],
      );
      assert.deepEqual(pages.join().match(/host-\d+\.invalid/g), allowHosts);
      assert.deepEqual(
        eventsOf((await open()).events, 'consent_answered').map(({ choice }) => choice),
        ['deny'],
      );
    } finally {
      screen.end();
    }
  });
});
