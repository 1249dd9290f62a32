import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { gitProject, writeFiles } from '../support/folders';
import { belayOnTerminal, type OnTerminal } from '../support/pty';
import { bash, call, endScenarios, eventsOf, gate, say, scenario } from '../support/scenario';

describe('prompts on a real terminal', () => {
  let screen: OnTerminal;
  afterEach(() => {
    screen.end();
    return endScenarios();
  });

  /** Waits for the next prompt, checks what came with it, and answers. */
  async function answer(shown: RegExp, line: string, prompt = /\?\]\? /) {
    assert.match(await screen.sees(prompt), shown);
    screen.type(`${line}\n`);
  }

  it("streams a reply, and takes a consent, a policy's ask and the agent's question", async () => {
    const config = { setup: 'echo ready >set-up', permissions: { ask: ['bash(touch)'] } };
    const streaming = gate();
    const { root, env, flags, open, model } = await scenario(
      gitProject({ '.belay/config.json': JSON.stringify(config) }),
      {
        script: [
          bash('cat set-up'),
          { ...bash('touch refused'), text: 'Looking \x1b[2J around.', gate: streaming.opened },
          bash('touch allowed'),
          call('ask_user', { question: 'Which colour?', choices: ['Red', 'Blue'] }),
          say('Done.'),
        ],
      },
    );
    screen = belayOnTerminal(['run', 'Go.', ...flags], { cwd: root, env });
    const menu = /\[d\] Deny: /;
    await answer(/echo ready/, 'what?', menu);
    await answer(/\[p\] Allow for This Project/, 'p', menu);
    await screen.sees(/ {4}ready\n[^]*Looking/);
    // Typed before the question is shown, so it is no answer to it.
    screen.type('a\na\n');
    await screen.sees(/a\na\n/);
    streaming.open();
    await answer(/Allow this call\?[^]*touch refused/, 'n', menu);
    await answer(/touch allowed/, 'y', menu);
    await answer(/Which colour\?\n {2}\[1\] Red\n {2}\[2\] Blue\n/, '2', /of your own: /);
    await screen.sees(/Next: belay review /);
    assert.equal(await screen.status, 0);
    assert.ok(screen.text().includes('\\u001b[2J') && !screen.raw().includes('\x1b[2J'));

    const session = await open();
    assert.deepEqual(
      eventsOf(session.events, 'consent_answered').map(({ choice }) => choice),
      ['project', 'deny', 'once'],
    );
    assert.deepEqual(
      eventsOf(session.events, 'question_closed').map(({ answer }) => answer),
      ['Blue'],
    );
    assert.ok((await session.review()).files.some(({ path }) => path === 'allowed'));
    assert.equal(model.requests.length, 5);
  });

  it('reviews every kind of change, and keeps the decisions on Ctrl-C', async () => {
    const letters = [...'abcdefghijklmnopqrst'].map((letter) => `${letter}\r\n`).join('');
    const poem = 'one\ntwo\nthree\nfour\nfive\nsix\n';
    const { root, env, create, act, read, cli } = await scenario(
      gitProject({ both: 'old\n', f: letters, old: poem, z: 'z\n' }),
      { sandbox: 'local' },
    );
    const session = await create();
    await act(
      session,
      bash(
        `mkdir .vscode; echo {} >.vscode/tasks.json; printf 'a\\0b' >bin; echo agent >both; seq 300 >long; rm z
         sed -i 's/^a/A\\r\\nA2/; s/^j/J\\x1b[2J/; s/^t/T/' f; mv old renamed; sed -i s/six/6/ renamed`,
      ),
    );
    writeFiles(root, { both: 'mine\n' });
    const piped = await cli('review', 'last');
    assert.equal(piped.status, 2);
    assert.match(piped.stderr, /no terminal[^]*belay status last/);

    screen = belayOnTerminal(['review'], { cwd: root, env });
    const reason = /Enter for none\): /;
    await answer(/conflict {2}both:1\n.*displaced.*\n-old\n\+agent\n/, 'd');
    await answer(/tasks\.json/, 'u');
    await answer(/Undid the drop of a conflict[^]*conflict {2}both:1/, 't');
    await answer(/tasks\.json.*\nflagged: [^]*Accept this FLAGGED new file/, 'help');
    await answer(/y {2}accept this hunk[^]*q {2}quit/, 'y');
    await answer(/added {2}bin {2}binary\n.*\n\+file of 3 bytes\n/, 's');
    await answer(/-mine\n\+agent\n/, 'y');
    await answer(/lines 1-2, step 1 @@\n-a\n\+A\n\+A2\n b\n c\n d\n\(/, 'n');
    await answer(/Reason/, 'a slip', reason);
    await answer(/ i\n-j\n\+J\\u001b\[2J\n k\n/, 'u');
    await answer(/Undid the reject[^]*\+A2/, 's');
    await answer(/\+J/, 'u');
    await answer(/\+A2/, 'a');
    await answer(/\+200\nThis is cut short\. v shows all 300 lines/, 'u');
    await answer(/Undid the accept[^]*\+A2/, 'y');
    await answer(/\+J/, 'n');
    await answer(/Reason/, 'No escapes.', reason);
    await answer(/-t\n\+T\n/, 'y');
    await answer(/cut short/, 'v');
    await answer(/\+300\n/, 'f');
    await answer(/old -> renamed[^]*Accept this rename/, 'd');
    await answer(/Reason/, '', reason);
    await screen.sees(/-z\n.*Accept this deletion.*\? /);
    screen.type('\x03');
    await screen.sees(/Accepted 4 hunks, rejected 3, left 3 pending/);
    assert.equal(await screen.status, 130);
    assert.ok(screen.raw().includes('\x1b[32m+T\x1b[39m') && !screen.raw().includes('\x1b[2J'));

    assert.deepEqual(['.vscode/tasks.json', 'both', 'f', 'old'].map(read), [
      '{}\n',
      'agent\n',
      letters.replace('a', 'A\r\nA2').replace('t', 'T'),
      poem,
    ]);
    screen = belayOnTerminal(['review', 'last', '--check', 'test -e z -a ! -e bin'], {
      cwd: root,
      env: { ...env, NO_COLOR: '1' },
    });
    await answer(/\(3 left\)/, 'c');
    await answer(/Checks fail/, 's');
    await answer(/added {2}long/, 's');
    await answer(/deleted {2}z/, 'y');
    await answer(/That was the last/, 'u');
    await answer(/deleted {2}z/, 's');
    await answer(/That was the last/, 'c');
    await answer(/Checks pass/, '');
    assert.equal(await screen.status, 0);
    assert.ok(!existsSync(join(root, 'bin')) && read('z') === 'z\n' && !/\x1b\[\d+m/.test(screen.raw()));
    assert.match(
      (await cli('trace', 'last')).stdout,
      /a slip[^]*rejection #\d+ is undone[^]*Rejected 1 change in .*\n +No escapes\./,
    );
  });

  it('asks before half of a change breaks a JSON file', async () => {
    const before = '[\n1,\n2,\n3\n]\n';
    const { root, env, create, act, read } = await scenario(gitProject({ 'a.json': before }), { sandbox: 'local' });
    await act(await create(), bash(`sed -i 's/1/[1/; s/3/3]/' a.json`));
    screen = belayOnTerminal(['review'], { cwd: root, env });
    const anyway = /anyway \[y\/N\]\? /;
    await answer(/\+\[1/, 'y');
    await answer(/a\.json would not be valid JSON/, '', anyway);
    await screen.sees(/Nothing was done[^]*\+\[1[^]*\?\]\? /);
    assert.equal(read('a.json'), before);
    screen.type('y\n');
    await answer(/would not be valid JSON/, 'y', anyway);
    await answer(/no longer valid JSON[^]*\+3\]/, 'q');
    assert.deepEqual([await screen.status, read('a.json')], [0, before.replace('1', '[1')]);
  });
});
