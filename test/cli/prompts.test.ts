import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gitProject, tempFolder, writeFiles } from '../support/folders';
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
    await screen.shows(/ {4}ready\n[^]*Looking/);
    // Typed before the question is shown, so it is no answer to it.
    screen.type('a');
    await screen.shows(/› a\n/);
    streaming.open();
    await screen.shows(/Deny:[^]*› a\n+ +A question waits/);
    screen.type('\r');
    await screen.shows(/Deny:\n+› a\n+\? Answer/);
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
    await answer(/conflict {2}both:1\n.*\nMine {2}│ {2}Agent's\nmine {2}│ {2}agent\n\[k\] Keep Mine/, 'd');
    await answer(/tasks\.json/, 'u');
    await answer(/Undid the [^]*conflict {2}both:1/, 'a');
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

  it('splits a hunk, and accepts, rejects and skips its lines apart', async () => {
    const { root, env, create, act, read, cli } = await scenario(gitProject({ f: 'a\n-\nb\nc\nd\ne\n-\nz\n' }), {
      sandbox: 'local',
    });
    await act(await create(), bash(String.raw`printf 'A\n-\nB\nC\nD\nE\nnew\n-\nZ\n' >f`));
    screen = belayOnTerminal(['review'], { cwd: root, env });
    await answer(/\+A\n[^]*\[y,n,s,a,d,f,e,/, 's');
    await answer(/-e\n\+B/, 'l');
    await answer(/step 1 @@[^]*-b\n\+B\n c[^]*5 left of the hunk/, 'u');
    await answer(/Undid the split[^]*-e\n\+B/, 'l');
    await answer(/-b\n\+B/, 's');
    await answer(/-c\n\+C/, 'y');
    await answer(/-d\n\+D/, 'y');
    await answer(/-e\n\+E/, 'u');
    await answer(/Undid the accept[^]*-d\n\+D/, 'n');
    await answer(/Reason/, '', /Enter for none\): /);
    await answer(/-e\n\+E\n -[^]*2 left of the hunk/, 'a');
    await answer(/-z\n\+Z/, 'q');
    assert.deepEqual([await screen.status, read('f')], [0, 'a\n-\nb\nC\nd\nE\nnew\n-\nz\n']);
    assert.deepEqual((await cli('diff', 'last')).stdout.match(/^\+\w+/gm), ['+A', '+B', '+Z']);
  });

  /** An editor that runs these sed scripts, one each time that it opens, and saves what it was given in `seen`. */
  function editor(...scripts: string[]) {
    const folder = tempFolder();
    writeFiles(folder, Object.fromEntries(scripts.map((script, at) => [`${at}.sed`, script])));
    const GIT_EDITOR = `edit() { cd '${folder}'; cp "$1" seen; next=$(ls *.sed | head -1); sed -i -f $next "$1"; rm $next; }; edit`;
    return { GIT_EDITOR, seen: () => readFileSync(join(folder, 'seen'), 'utf8') };
  }

  it('edits a hunk as a patch, keeps line ends, and lets a bad edit be corrected', async () => {
    const { root, env, create, act, read } = await scenario(gitProject({ f: 'a\r\n\r\nb\r\nc' }), { sandbox: 'local' });
    await act(await create(), bash(String.raw`printf 'a\r\n\r\nB\r\nC' >f; echo one >new`));
    const { GIT_EDITOR, seen } = editor(
      'd',
      's/^+B/+undone/',
      's/^ a/ oops/; s/^+C/+mine é\\n+#more/',
      's/^ oops/ a/; s/^ $//; s/^-b/ b/; /^+B/d',
      's/^+one/+one\\n+two/',
    );
    screen = belayOnTerminal(['review'], { cwd: root, env: { ...env, GIT_EDITOR } });
    await answer(/\+B/, 'e');
    await answer(/Nothing was changed[^]*\+B/, 'e');
    assert.match(seen(), /^# .*\n a\n \n-b\n-c\n\+B\n\+C\n# /);
    await answer(/\+undone/, 'u');
    await answer(/Undid the edit[^]*\+B\n\+C/, 'e');
    await answer(/no longer fits at: {2}oops/, 'y', /Edit again \[y\/N\]\? /);
    await screen.sees(/ b\n-c\n.*\n\+mine é\n\+#more\n[^]*\?\]\? /);
    assert.equal(read('f'), 'a\r\n\r\nb\r\nc');
    screen.type('y\n');
    await answer(/\+one/, 'e');
    await answer(/\+one\n\+two/, 'y');
    await answer(/That was the last/, '');
    assert.equal(await screen.status, 0);
    assert.deepEqual(
      ['f', 'new'].map((path) => readFileSync(join(root, path), 'utf8')),
      ['a\r\n\r\nb\r\nmine é\r\n#more', 'one\ntwo\n'],
    );
  });

  it('shows both sides of a conflict, and merges them by hand', async () => {
    const wide = 'w'.repeat(75);
    const { root, env, create, act, read } = await scenario(gitProject({ f: 'a\nold\n-\n-\nz\n', g: 'old\n' }), {
      sandbox: 'local',
    });
    await act(await create(), bash(`sed -i 's/old/agent/; s/z/Z/' f; echo ${wide} >g`));
    writeFiles(root, { f: 'a\n漢字\n-\n-\nz\n', g: 'mine\n' });
    const { GIT_EDITOR, seen } = editor('/^[<=>]/d', '/^<<</d', '/^[=>]/d');
    screen = belayOnTerminal(['review'], { cwd: root, env: { ...env, GIT_EDITOR } });
    await answer(/q quits[^]*f:2/, 'e');
    await answer(/conflict {2}g:1/, 'u');
    await answer(/Undid the merge[^]*f:2\n.*\nMine {2}│ {2}Agent's\n漢字 {2}│ {2}agent\n.*\[e\] Merge by Hand/, 'e');
    await screen.sees(/marker is left: =======\nEdit again.*\? /);
    assert.equal(seen(), "a\n<<<<<<< Mine\n漢字\n=======\nagent\n>>>>>>> Agent's\n-\n-\nz\n");
    screen.type('y\n');
    await answer(new RegExp(`Mine\n {4}mine\nAgent's\n {4}${wide}\n`), 'k');
    await answer(/y accepts[^]* 漢字\n\+agent\n/, 'y');
    await answer(/-z\n\+Z\n/, 'q');
    assert.equal(await screen.status, 0);
    assert.deepEqual([readFileSync(join(root, 'f'), 'utf8'), read('g')], ['a\n漢字\nagent\n-\n-\nz\n', 'mine\n']);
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
