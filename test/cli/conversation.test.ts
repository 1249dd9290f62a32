import assert from 'node:assert/strict';
import { join } from 'node:path';
import { textOf } from '../../src/harness/protocol/content';
import { gitProject, tempFolder, writeFiles } from '../support/folders';
import { belayOnTerminal, type OnTerminal } from '../support/pty';
import { bash, call, endScenarios, eventsOf, gate, say, scenario, TEST_KEY, type Scenario } from '../support/scenario';

const [ESC, UP, DOWN, SHIFT_TAB, CTRL_C, CTRL_D] = ['\x1b', '\x1b[A', '\x1b[B', '\x1b[Z', '\x03', '\x04'];
const IDLE = /› Say what to do.*\n\n.*$/;
/** Runs Belay in a shell, which then reports the terminal's mode and whatever was left for it to read. */
const inShell = (command: string) =>
  `trap : INT; ${command}; echo "status $?"; stty -a | grep -o -- '-\\?icanon'; stty -icanon min 0 time 0; echo "left [$(cat)]"`;
const CLEAN_END = /\nicanon\nleft \[\]$/;

describe('typing on a real terminal', () => {
  let screen: OnTerminal;
  afterEach(function () {
    // After a timeout, only the screen says what the test was waiting for.
    if (this.currentTest?.isFailed()) process.stdout.write(`${screen.picture()}\n`);
    screen.end();
    return endScenarios();
  });

  function start({ root, env }: Scenario, args: string[], shell?: (command: string) => string, more = {}) {
    screen = belayOnTerminal(args, { cwd: root, env: { ...env, BELAY_SETUP_SERVERS: 'none', ...more } }, shell);
  }

  /** Enters a line, waits for this to be printed, and then for the conversation to be idle. */
  async function enter(line: string, printed: RegExp): Promise<void> {
    screen.type(`${line}\r`);
    await idleAfter(printed);
  }

  async function idleAfter(printed: RegExp): Promise<void> {
    await screen.sees(printed);
    await screen.shows(new RegExp(`${printed.source}[^]*${IDLE.source}`));
  }

  async function messages({ open }: Scenario): Promise<string[]> {
    return eventsOf((await open()).events, 'user_message').map(({ content }) => textOf(content));
  }

  describe('the conversation', () => {
    it('steers, stops, keeps its sandbox, and reviews', async () => {
      const [first, never] = [gate(), gate()];
      const run = await scenario(gitProject({ 'a.txt': 'old\n' }), {
        script: [
          { ...bash('sleep 600 >/dev/null 2>&1 & echo $! >/tmp/job'), text: 'Yawning up.', gate: first.opened },
          say('Noted.'),
          { text: 'Rambling on and on.', gate: never.opened },
          bash('kill -0 $(cat /tmp/job) && echo new >a.txt'),
          say('Changed.'),
        ],
      });
      start(run, run.flags, inShell);
      await screen.shows(IDLE);
      screen.type('Go.\r');
      await screen.shows(/Yawning[^]*Esc stops/);
      screen.type('Use tabs.\r');
      await screen.shows(/Yawning[^]*› Use tabs\./);
      first.open();
      await idleAfter(/Noted\./);
      assert.match(run.model.requests[1]!.text, /Use tabs\./);

      screen.type('Talk.\r');
      await screen.shows(/Rambling/);
      screen.type('/diff\r');
      await screen.shows(/Next: \/diff/);
      screen.type(ESC);
      await screen.shows(/Stopped\.[^]*› \/diff\n\n +Act/);
      screen.type(CTRL_C);
      await enter('/continue', /1 file to \/review:\n +modified +a\.txt/);

      screen.type('/review\r');
      await screen.sees(/\+new\n.*\?\]\? /);
      screen.type(CTRL_C);
      await idleAfter(/left 1 pending/);
      screen.type('/review\r');
      await screen.sees(/\?\]\? /);
      screen.type('y\r');
      await screen.sees(/Finish.*\? /);
      await enter('', /Accepted 1 hunk/);
      assert.equal(run.read('a.txt'), 'new\n');
      await enter('/undo', /Undid 1 hunk/);
      assert.equal(run.read('a.txt'), 'old\n');

      screen.type(CTRL_D);
      await screen.status;
      assert.match(screen.picture(), /Next: belay review \w+\n +belay chat \w+\nstatus 0\nicanon\nleft \[\]$/);
      assert.doesNotMatch(screen.picture(), /Say what to do\. @|Esc stops|Note to the model/);
      assert.equal(screen.emulator.modes.bracketedPasteMode, false);
      assert.deepEqual(await messages(run), ['Go.', 'Use tabs.', 'Talk.']);
    });

    it('takes files, pastes and wide characters, recalls them, and survives a narrow window', async () => {
      const files = { 'src/my cart.js': 'CART\n', '.env': 'TOKEN=hush\n' };
      const run = await scenario(gitProject(files), { sandbox: 'local', script: ['One.', 'Two.', 'Three.'].map(say) });
      start(run, run.flags);
      await screen.shows(IDLE);
      screen.type('Not @.env but @cart');
      await screen.shows(/→ src\/my cart\.js$/);
      screen.type('\r');
      await screen.shows(/› Not @\.env but @"src\/my cart\.js"\n/);
      await enter('', /One\./);
      assert.match(run.model.requests[0]!.text, /CART/);
      assert.doesNotMatch(run.model.requests[0]!.text, /hush/);

      screen.type(`${ESC}[200~/usr/bin fails\r\r\tat once\r${ESC}[201~`);
      await screen.shows(/› \/usr\/bin fails\n\n {2}⇥at once\n/);
      await enter('', /Two\./);

      const wide = '漢字'.repeat(12);
      screen.type(`unmarked\rpaste ${wide}`);
      await screen.shows(new RegExp(`› unmarked\n {2}paste ${wide}\n`));
      assert.equal(screen.emulator.buffer.active.cursorX, 2 + 6 + 48);
      screen.resize(20, 10);
      await screen.shows(/Two\.\n\n› unmarked\n {2}paste 漢.*\n( {2}[漢字]+\n)+\n {2}Act.*…$/);
      screen.resize(80, 24);
      await enter('', /Three\./);
      screen.type(CTRL_C + CTRL_C);
      assert.equal(await screen.status, 0);
      assert.deepEqual((await messages(run)).slice(1), ['/usr/bin fails\n\n\tat once', `unmarked\npaste ${wide}`]);

      start(run, ['chat', 'last']);
      await idleAfter(/Three\./);
      screen.type(UP + UP);
      await screen.shows(/Three\.\n\n› \/usr\/bin fails\n/);
    });

    it('plans, asks, gets consent, and changes the mode and the model', async () => {
      const config = { permissions: { ask: ['bash(touch)'] } };
      const run = await scenario(gitProject({ '.belay/config.json': JSON.stringify(config) }), {
        sandbox: 'local',
        script: [
          call('ask_user', { question: 'Which colour?', choices: ['Red', 'Blue'] }),
          say('1. Paint it red'),
          bash('touch painted'),
          say('Painted.'),
          bash('touch again'),
          say('It is a config.'),
        ],
      });
      start(run, run.flags, undefined, { GIT_EDITOR: 'sed -i s/red/green/' });
      await screen.shows(IDLE);
      screen.type('/mode\r');
      await screen.shows(/→ act/);
      await enter(DOWN, /Plan mode/);
      screen.type('Paint.\r');
      await screen.sees(/of your own: /);
      await enter('2', /\/approve carries out/);
      assert.match(run.model.requests[1]!.text, /Blue/);
      await enter('/plan', /The plan is saved/);
      screen.type('/mo');
      await screen.shows(/→ \/mode /);
      await enter('del compat/other', /from the next turn/);
      screen.type('/approve\r');
      await screen.sees(/touch painted[^]*Deny: /);
      await enter('y', /added +painted/);
      assert.match(run.model.requests[2]!.text, /Paint it green/);
      assert.equal(run.model.requests[2]!.body.model, 'other');

      screen.type('Again.\r');
      await screen.sees(/touch again[^]*Deny: /);
      screen.type(ESC);
      await idleAfter(/Stopped\./);
      screen.type(SHIFT_TAB + SHIFT_TAB);
      await screen.shows(/Ask · compat\/other.*$/);
      await enter('/mode /mode bogus', /\/mode cannot be "bogus"/);
      await enter('/nonsense', /is not a command/);
      await enter('/new', /is saved\.\nNext/);
      screen.type('/expl');
      await screen.shows(/→ \/task explain/);
      screen.type('\r');
      await screen.shows(/› \/task explain\n\n +Ask.*$/);
      screen.type('\r');
      await screen.shows(/Name it with @[^]*› \/task explain\n\n +Ask.*$/);
      await enter('@.belay/config.json:1', /It is a config\./);
      assert.match(run.model.requests[5]!.text, /config\.json[^]*bash\(touch\)/);
      screen.type('/exit\r');
      assert.equal(await screen.status, 0);
      assert.equal((await run.harness.list()).length, 2);
    });

    it('keeps a draft from a queued review, a question and Ctrl-C', async () => {
      const [editing, asking] = [gate(), gate()];
      const run = await scenario(gitProject({ a: 'old\n' }), {
        sandbox: 'local',
        script: [
          { ...bash('echo new >a'), text: 'Editing now.', gate: editing.opened },
          say('Edited.'),
          { ...call('ask_user', { question: 'Which colour?' }), text: 'Thinking now.', gate: asking.opened },
          { text: 'Rambling on and on.', gate: gate().opened },
        ],
      });
      start(run, run.flags);
      await screen.shows(IDLE);
      screen.type('Go.\r');
      await screen.shows(/Editing/);
      screen.type('/review\r');
      await screen.shows(/Next: \/review/);
      screen.type('Now ');
      await screen.shows(/› Now\n/);
      editing.open();
      await screen.shows(/\/review waits\. Send or delete/);
      screen.type('paint.\r');
      await screen.sees(/\+new\n.*\?\]\? /);
      screen.type(`${UP}q\r`);
      await screen.shows(/\?\]\? q\nAccepted 0 hunks[^]*› Now paint\.[^]*Thinking/);

      screen.type('Any will do.');
      await screen.shows(/› Any will do\./);
      asking.open();
      await screen.shows(/Enter sends this in place of an answer/);
      screen.type('\r');
      await screen.shows(/Your message went to the agent in place of an answer\.[^]*Rambling/);
      assert.equal(screen.picture().match(/Which colour/g)?.length, 1);

      screen.type('half');
      await screen.shows(/› half/);
      screen.type(CTRL_C + CTRL_C);
      await idleAfter(/Stopped\./);
      screen.type(CTRL_C);
      await screen.shows(/Ctrl-C again to exit\.$/);
      await screen.shows(/Act · .*$/);
      screen.type(CTRL_C);
      await screen.shows(/Ctrl-C again to exit\.$/);
      screen.type(CTRL_D);
      assert.deepEqual([await screen.status, await messages(run)], [0, ['Go.', 'Now paint.', 'Any will do.']]);

      start(run, ['chat', 'last']);
      await idleAfter(/› Any will do\.[^]*Stopped\. Say what/);
      writeFiles(run.root, { a: 'mine\n' });
      await enter('/diff', /a:1 has a conflict/);
    });

    it('takes no command for an answer, and says what it does not attach or send', async () => {
      const config = JSON.stringify({ permissions: { ask: ['bash'] } });
      const files = { '.belay/config.json': config, '.env': 'A=b\n', 'src/a.js': 'INSIDE\n', 'src/a.json': '{}\n' };
      const run = await scenario(gitProject(files), {
        sandbox: 'local',
        script: [call('ask_user', { question: 'Where?' }), bash('true'), say('Done.')],
      });
      start(run, run.flags);
      await screen.shows(IDLE);
      screen.type('Look @nope.js @.env @src/ @Override @src/a.js');
      await screen.shows(/→ src\/a\.js\n +src\/a\.json$/);
      screen.type('\r');
      assert.match(
        (await screen.sees(/Type your answer: /)).replace(/\s+/g, ' '),
        /Not attached: nope\.js \(no such file\), \.env \(ignored, secret[^)]*\),? (and )?src\/ \(a folder\)\./,
      );
      assert.match(run.model.requests[0]!.text, /INSIDE/);
      screen.type('/help\r');
      await screen.sees(/Ctrl-D +Exit/);
      screen.type('/diff\r');
      await screen.sees(/\/diff cannot run during a question/);
      screen.type('/tmp\r');
      await screen.sees(/The rule "bash" in the project's config says to ask[^]*Deny: /);
      screen.type('Use make\r');
      await screen.sees(/"Use make" is not a choice, and was not sent[^]*Deny: /);
      await enter('d', /Not run: the user has not allowed it\.\n[^]*Done\./);
      const { events } = await run.open();
      assert.deepEqual(
        eventsOf(events, 'question_closed').map(({ answer }) => answer),
        ['/tmp'],
      );

      screen.type(`${ESC}[200~${'line\r'.repeat(200)}${ESC}[201~end`);
      await screen.shows(/› \[paste #1 \+200 lines\]\n {2}end\n/);
    });

    it('says that the key or the engine is missing, and loses no message', async () => {
      const run = await scenario(gitProject({ a: 'a\n' }), { script: () => bash('true') });
      start({ ...run, env: { ...run.env, BELAY_API_KEY: '' } }, [
        '--model',
        'anthropic/x',
        '--base-url',
        run.model.url,
      ]);
      await idleAfter(/ANTHROPIC_API_KEY/);
      screen.type('Hello.\r');
      await screen.shows(/error: [^]*› Hello\.\n\n +Act.*$/);
      screen.type(CTRL_C + CTRL_D);
      assert.deepEqual([await screen.status, await run.harness.list()], [0, []]);

      start(run, run.flags, undefined, { DOCKER_HOST: `unix://${join(tempFolder(), 'none.sock')}` });
      await screen.shows(IDLE);
      await enter('Hello.', /error: [^]*Docker[^]*\/continue tries again/);
    });

    it('restores the terminal when it is killed in a turn, and prints the help off a terminal', async () => {
      const run = await scenario(gitProject({ a: 'a\n' }), {
        sandbox: 'local',
        script: [{ text: 'Rambling on and on.', gate: gate().opened }],
      });
      const pidFile = join(run.root, '.git', 'pid');
      start(run, run.flags, (command) => inShell(`sh -c 'echo $$ >"$0"; exec "$@"' ${pidFile} ${command}`));
      await screen.shows(IDLE);
      screen.type('Go.\r');
      await screen.shows(/Rambling/);
      screen.type('half');
      await screen.shows(/› half/);
      process.kill(Number(run.read('.git/pid')), 'SIGTERM');
      await screen.status;
      assert.match(screen.picture(), /Not sent: half\nstatus 130\nicanon\nleft \[\]$/);
      assert.equal(screen.emulator.modes.bracketedPasteMode, false);
      assert.equal((await run.open()).status, 'stopped');

      const piped = await run.cli();
      assert.deepEqual([piped.status, piped.stdout, piped.stderr.startsWith('Usage: belay')], [2, '', true]);
      assert.match((await run.cli('chat')).stderr, /needs a terminal[^]*belay run/);
      start(run, ['--cwd', '.', 'sessions']);
      await screen.sees(/A command comes before its flags/);
    });

    it('lays out Markdown, and lets a reply hide nothing and control nothing', async () => {
      const hostile = 'A &#27;[8m b \x1b[2J <!-- note -->\n\n[ref]: https://example.test/hidden';
      const code = `\`\`\`\n${Array.from({ length: 40 }, (_, at) => `line ${at}`).join('\n\n')}\n\`\`\``;
      const run = await scenario(gitProject({ a: 'a\n' }), {
        sandbox: 'local',
        script: [say(`## Title\n\nSome **bold** [link](https://example.test).\n\n${code}\n\n${hostile}\n\nEnd.`)],
      });
      start(run, run.flags);
      await screen.shows(IDLE);
      await enter('Go.', /End\./);
      const visible = hostile.replace('\x1b', '\\u001b');
      assert.ok(
        screen.picture().includes(`\nTitle\n\nSome bold link (https://example.test).\n\n${code}\n\n${visible}\n\nEnd.`),
        screen.picture(),
      );
    });
  });

  describe('belay run', () => {
    async function heldRun(shell: (command: string) => string, ...later: string[]) {
      const held = gate();
      const script = [{ text: 'Working on it.', gate: held.opened }, ...later.map(say)];
      const run = await scenario(gitProject({ a: 'a\n' }), { sandbox: 'local', script });
      const requested = run.model.nextRequest();
      start(run, ['run', 'Go.', ...run.flags], shell);
      await requested;
      return { run, release: held.open };
    }

    it('is steered by a typed line, and waits for one that is half typed', async () => {
      const { run, release } = await heldRun(inShell, 'Steered.', 'Finished.');
      screen.type('/exit\r');
      await screen.sees(/\/exit was not sent/);
      screen.type('touch first\r');
      await screen.shows(/› touch first\n[^]*› Type to steer/);
      screen.type('touch sec');
      await screen.shows(/› touch sec/);
      release();
      await screen.shows(/Steered\.[^]*The agent has finished/);
      screen.type('ond\r');
      await screen.status;
      assert.match(screen.picture(), /Finished\.[^]*status 0\nicanon\nleft \[\]$/);
      assert.deepEqual(await messages(run), ['Go.', 'touch first', 'touch second']);
    });

    it('stops on Esc, and keeps a half-typed line from the shell', async () => {
      await heldRun(inShell);
      screen.type('touch half');
      await screen.shows(/› touch half/);
      screen.type(ESC);
      await screen.status;
      assert.match(screen.picture(), /was stopped[^]*Not sent: touch half\nstatus 130\nicanon\nleft \[\]$/);
    });

    it('does both with its output redirected, which has only the replies', async () => {
      const { run, release } = await heldRun((command) => inShell(`${command} >.git/out`), 'Steered.');
      screen.type('touch first\r');
      await screen.sees(/Sent\./);
      screen.type('touch half');
      await screen.sees(/touch half/);
      release();
      await screen.sees(/The run has ended/);
      screen.type(' and more\r');
      await screen.status;
      assert.match(screen.picture(), /Not sent: touch half and more/);
      assert.match(screen.picture(), CLEAN_END);
      assert.equal(run.read('.git/out'), 'Working on it.\nSteered.\n');
      assert.deepEqual(await messages(run), ['Go.', 'touch first']);
    });

    for (const line of [
      'BELAY 2>&1 | tee .git/out',
      'BELAY >.git/out 2>&1',
      'BELAY 2>.git/out',
      'echo Go. | BELAY 2>.git/out',
    ]) {
      it(`keeps what is typed from the shell and from the output in: ${line}`, async () => {
        const { run, release } = await heldRun((command) =>
          inShell(line.replace('BELAY', () => (line.startsWith('echo') ? command.replace("'Go.'", '-') : command))),
        );
        screen.type('touch first\rtouch half');
        await screen.sees(/touch half/);
        release();
        await screen.status;
        assert.match(screen.picture(), /Not sent: touch first\\ntouch half/);
        assert.match(screen.picture(), CLEAN_END);
        assert.doesNotMatch(run.read('.git/out') ?? '', /touch|sent/);
      });
    }

    for (const pipe of ['|', '2>&1 |']) {
      it(`leaves the keys to a pager after ${pipe}`, async () => {
        const pager = '{ cat >/dev/null; echo "pager [$(head -c 2 /dev/tty)]"; }';
        const { release } = await heldRun((command) => `stty -icanon; ${command} ${pipe} ${pager}`);
        screen.type('jq');
        await screen.sees(/jq/);
        release();
        await screen.sees(/pager \[jq\]/);
      });
    }

    it('declines questions once its input has ended', async () => {
      const script = [call('ask_user', { question: 'Which colour?' }), say('No answer.')];
      const run = await scenario(gitProject({ a: 'a\n' }), { sandbox: 'local', script });
      start(run, ['run', 'Go.', ...run.flags]);
      screen.type(CTRL_D);
      await screen.sees(/No answer\./);
      assert.equal(await screen.status, 0);
    });

    it('leaves the terminal alone as a job in the background', async () => {
      const { release } = await heldRun((command) => `set -m; ${command} </dev/tty & ${inShell('wait $!')}`);
      screen.type('for the shell\r');
      await screen.sees(/for the shell/);
      release();
      await screen.status;
      assert.match(screen.picture(), /is done[^]*status 0\nicanon\nleft \[for the shell\]$/);
    });

    it('does not take a password that another program asks for as a message', async () => {
      const { run, release } = await heldRun((command) => `stty -echo; ${command} >/dev/null`);
      screen.type('hunter2\r');
      release();
      assert.equal(await screen.status, 0);
      assert.deepEqual([await messages(run), screen.text().includes('hunter2')], [['Go.'], false]);
    });

    it('lends the terminal to a key command that asks for a passphrase', async () => {
      const run = await scenario(gitProject({ a: 'a\n' }), { sandbox: 'local', script: [say('Unlocked.')] });
      const keyCommand = 'printf "Passphrase: " >/dev/tty; read key </dev/tty; echo $key';
      writeFiles(run.home, { 'config.json': JSON.stringify({ providers: { compat: { keyCommand } } }) });
      start(run, ['run', 'Go.', ...run.flags]);
      await screen.sees(/Passphrase: /);
      screen.type(`${TEST_KEY}\r`);
      await screen.sees(/Unlocked\./);
      assert.deepEqual([await screen.status, await messages(run)], [0, ['Go.']]);
    });
  });
});
