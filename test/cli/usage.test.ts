import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { version } from '../../package.json';
import { belay, CLI_PATH, startBelay } from '../support/cli';
import { tempFolder } from '../support/folders';

describe('the belay command', () => {
  const cwd = tempFolder();

  it('is executable, and knows its version', () => {
    assert.equal(execFileSync(CLI_PATH, ['--version'], { encoding: 'utf8' }), `${version}\n`);
  });

  it('explains itself and each command', async () => {
    const [overview, reject] = await Promise.all([belay(['--help'], { cwd }), belay(['reject', '-h'], { cwd })]);
    assert.deepEqual([overview.status, reject.status], [0, 0]);
    assert.match(overview.stdout, /Examples:[^]*Work:\n {2}chat [^]* {2}run [^]*Review:[^]*Exit status:/);
    assert.match(reject.stdout, /^Usage: belay reject <session> \[PATH\.\.\.\][^]*--reason TEXT[^]*--cwd DIR/);
  });

  for (const [args, message, stdin] of [
    [[], /Usage: belay/],
    [['fix\x1b[2J'], /"fix\\u001b\[2J" is not a command/],
    [['help', 'reveiw'], /is not a command\. Did you mean review\?\nSee: belay --help/],
    [['chat', 'fix the bug'], /is not a session\. .* belay run "task"/],
    [['--mode', 'plan'], /needs a terminal/, 'hi'],
    [['run'], /run needs <"task">/],
    [['run', 'fix', 'it'], /did not expect "it"\. Put a text of several words in quotes/],
    [['run', 'fix', '--modle', 'x'], /run has no flag --modle/],
    [['run', '- a list'], /Put -- before/],
    [['run', 'fix', '--model', '--json'], /--model needs a value/],
    [['run', 'fix', '--model'], /--model needs a value: --model=PROVIDER\/NAME\nSee: belay run --help/],
    [['run', 'fix', '--accept=false'], /--accept takes no value/],
    [['run', 'fix', '--max-steps', '-1'], /--max-steps cannot be "-1"/],
    [['run', 'fix', '--max-cost', '$5'], /--max-cost cannot be "\$5"/],
    [['run', 'fix', '--cwd', 'absent'], /Cannot work in absent: it does not exist/],
    [['run', 'fix', '--model', 'gpt'], /not a model name/],
    [['run', 'fix'], /Set the environment variable ANTHROPIC_API_KEY/],
    [['run', '-'], /text on stdin is empty/, ' \n'],
    [['run', '-'], /binary data/, 'a\0b'],
    [['accept', 'last', ''], /is empty/],
    [['reject', 'last', '--hunk', ''], /--hunk needs a value/],
    [['diff', 'last'], /^error: .*session/],
  ]) {
    it(`exits with 2 for ${JSON.stringify(args)}${stdin ? ` on ${JSON.stringify(stdin)}` : ''}`, async () => {
      const { status, stdout, stderr } = await belay(args, { cwd, stdin });
      assert.match(stderr, message);
      assert.deepEqual({ status, stdout }, { status: 2, stdout: '' });
    });
  }

  it('lists no sessions for a new folder', async () => {
    const [plain, json] = await Promise.all([belay(['sessions'], { cwd }), belay(['sessions', '--json'], { cwd })]);
    assert.deepEqual([plain.status, plain.stdout, json.status, json.stdout], [0, '', 0, '[]\n']);
    assert.match(plain.stderr, /No sessions/);
  });

  it('ends quietly when its reader has gone', async () => {
    const { child, result } = startBelay(['--help'], { cwd });
    child.stdout.destroy();
    const { status, stderr } = await result;
    assert.deepEqual({ status, stderr }, { status: 0, stderr: '' });
  });
});
