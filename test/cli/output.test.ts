import assert from 'node:assert/strict';
import { Writable } from 'node:stream';
import fc from 'fast-check';
import { forTerminal } from '../../src/cli/output/advice';
import { liveView } from '../../src/cli/output/live-view';
import { reportDecision } from '../../src/cli/output/review';
import { Terminal } from '../../src/cli/output/terminal';

function screen({ isTTY = false, env = {}, failWith = undefined } = {}) {
  const chunks = { stdout: [], stderr: [] };
  const stream = (name, error) => {
    const write = (chunk, _encoding, done) => void (chunks[name].push(chunk), done(error));
    return Object.assign(new Writable({ write }), { isTTY });
  };
  const bytes = (name) => Buffer.concat(chunks[name]);
  const terminal = new Terminal(stream('stdout', failWith), stream('stderr'), env);
  return { terminal, bytes, stdout: () => bytes('stdout').toString(), stderr: () => bytes('stderr').toString() };
}

describe('the terminal', () => {
  it('lets no control character through, and keeps JSON the same', () => {
    const law = fc.property(fc.string({ unit: 'binary-ascii' }), (ascii) => {
      const text = `${ascii}\x1b]52;c;eA==\x07\x9b2J\u202e\u200b\u{e0041}`;
      const { terminal, stdout, stderr } = screen({ isTTY: true, env: { NO_COLOR: '1' } });
      terminal.json({ text });
      assert.deepEqual(JSON.parse(stdout()), { text });
      terminal.print(text, 'bold');
      terminal.reply(text);
      terminal.exact(Buffer.from(text));
      terminal.problem({ message: text, nextStep: text });
      terminal.status(text);
      assert.doesNotMatch((stdout() + stderr()).replace(/[\n\t]/g, ''), /[\p{Cc}\p{Cf}]/u);
    });
    fc.assert(law, { seed: 1 });
  });

  it('pipes exact bytes, and colours only a terminal', () => {
    const patch = Buffer.from('+caf\xE9\x1b\r\n', 'latin1');
    const piped = screen();
    piped.terminal.exact(patch, () => 'green');
    piped.terminal.warn('w');
    assert.deepEqual([piped.bytes('stdout'), piped.stderr()], [patch, 'warning: w\n']);
    const shown = screen({ isTTY: true });
    shown.terminal.exact(patch, () => 'green');
    assert.equal(shown.stdout(), '\x1b[32m+caf\uFFFD\\u001b\\r\x1b[39m\n');
  });

  it('obeys NO_COLOR and FORCE_COLOR, and colours a piped patch only when told to', () => {
    const isColoured = (isTTY, env) => {
      const { terminal, stdout } = screen({ isTTY, env });
      terminal.print('a', 'red');
      return stdout() !== 'a\n';
    };
    const envs = [
      {},
      { NO_COLOR: '1' },
      { NO_COLOR: '' },
      { TERM: 'dumb' },
      { FORCE_COLOR: '1' },
      { FORCE_COLOR: '0' },
    ];
    assert.deepEqual(
      envs.map((env) => isColoured(true, env)),
      [true, false, true, false, true, false],
    );
    assert.deepEqual(
      envs.map((env) => isColoured(false, env)),
      [false, false, false, false, true, false],
    );

    const { terminal, stdout } = screen({ env: { FORCE_COLOR: '1' } });
    terminal.exact(Buffer.from('+a\n'), () => 'green');
    terminal.forceColour();
    terminal.exact(Buffer.from('+\x1b\n'), () => 'green');
    assert.equal(stdout(), '+a\n\x1b[32m+\\u001b\x1b[39m\n');
  });

  it('forgives a reader that left, but not a full disk', async () => {
    const flushAfter = (code) => {
      const { terminal } = screen({ failWith: Object.assign(new Error(code), { code }) });
      terminal.print('a');
      return terminal.flush();
    };
    await assert.doesNotReject(flushAfter('EPIPE'));
    await assert.rejects(flushAfter('ENOSPC'), /The output is incomplete: ENOSPC/);
  });
});

describe('advice in a terminal', () => {
  for (const [text, plain, inConversation = plain] of [
    ['Run "Belay: Set Up" (in a terminal: belay task set-up).', 'Run "belay task set-up".', 'Run "/task set-up".'],
    ['Allow it in "Belay: MCP Servers" (in a terminal: belay mcp allow a).', 'Allow it with "belay mcp allow a".'],
    [
      'To add one, click Include in the Changes view (in a terminal: belay include PATH).',
      'To add one, run "belay include PATH".',
    ],
    ['Select them in the editor (in a terminal: --file and --lines).', 'Pass --file and --lines.'],
    ['Or: set belay.sandbox to "local" (in a terminal: --sandbox local).', 'Or: pass --sandbox local.'],
    [
      'Or choose another model (in a terminal: --model).',
      'Or choose another model (--model).',
      'Or choose another model (/model).',
    ],
  ]) {
    it(plain, () => assert.deepEqual([forTerminal(text), forTerminal(text, true)], [plain, inConversation]));
  }
});

describe('the live view of a turn', () => {
  const delta = (text) => ({ type: 'delta', delta: { kind: 'text', text } });
  const event = (type, fields) => ({ type: 'event', event: { type, ...fields } });
  const text = (value) => [{ type: 'text', text: value }];

  it('puts the reply on stdout once, and the rest on stderr', () => {
    const { terminal, stdout, stderr } = screen();
    const calls = [
      { type: 'tool_call', id: 'a', name: 'bash', arguments: '{"command":"npm test\\necho"}' },
      { type: 'tool_call', id: 'b', name: 'read', arguments: '{"path' },
    ];
    [
      { type: 'progress', progress: { label: 'Pulling', done: 1, total: 9 } },
      { type: 'progress', progress: { label: 'Pulling', done: 2, total: 9 } },
      event('retry', { attempt: 1, delayMs: 500, reason: 'Overloaded' }),
      ...['Hi \uD83D', '\uDE00\r', '\nthere'].map(delta),
      event('reply', { content: [...text('Hi 😀\r\nthere'), ...calls] }),
      event('tool_started', { callId: 'a' }),
      event('tool_result', { callId: 'a', status: 'error', content: text('1 failing\n\n\n\n\n[Exit status 1]') }),
      event('tool_result', { callId: 'b', status: 'not_run', content: text('Nothing was run.') }),
      event('reply', { content: text('Not streamed.') }),
    ].forEach(liveView(terminal));
    assert.equal(stdout(), 'Hi 😀\nthere\nNot streamed.\n');
    assert.deepEqual(stderr().split('\n'), [
      'Pulling',
      'warning: Retry 1 in 500 ms: Overloaded',
      '> bash npm test\\necho',
      '    1 failing',
      '    [Exit status 1]',
      '> read {"path',
      '    Nothing was run.',
      '',
    ]);
  });

  it('warns once of a series of retries on a terminal', () => {
    const { terminal, stderr } = screen({ isTTY: true });
    [1, 2, 3]
      .map((attempt) => event('retry', { attempt, delayMs: 500, reason: 'Overloaded' }))
      .forEach(liveView(terminal));
    terminal.status('');
    assert.deepEqual(stderr().match(/(warning: )?Retry \d/g), ['warning: Retry 1', 'Retry 2', 'Retry 3']);
  });

  it('puts an error under the call that it belongs to', () => {
    const { terminal, stderr } = screen();
    const content = ['a', 'b'].map((id) => ({ type: 'tool_call', id, name: 'read', arguments: `{"path":"${id}"}` }));
    [
      event('reply', { content }),
      event('tool_started', { callId: 'a' }),
      event('tool_started', { callId: 'b' }),
      event('tool_result', { callId: 'a', status: 'error', content: [{ type: 'text', text: 'No such file.' }] }),
      event('tool_result', { callId: 'b', status: 'ok', content: [] }),
    ].forEach(liveView(terminal));
    assert.equal(stderr(), '> read a\n> read b\n> read a\n    No such file.\n');
  });

  it('shows the start and the end of a long note', () => {
    const { terminal, stderr } = screen();
    const lines = Array.from({ length: 100 }, (_, index) => `line ${index}`);
    liveView(terminal)(event('note', { source: 'checks', text: lines.join('\n') }));
    const shown = [...lines.slice(0, 5), '[76 more lines; "belay trace" has all.]', ...lines.slice(81)];
    assert.equal(stderr(), `Note to the model (checks):\n${shown.map((line) => `    ${line}\n`).join('')}`);
  });
});

describe('the passing line', () => {
  it('shows a call that follows text, and then what the call waits for', async () => {
    const { terminal, stdout, stderr } = screen({ isTTY: true, env: { NO_COLOR: '1' } });
    [
      { type: 'progress', progress: { label: 'Starting' } },
      { type: 'delta', delta: { kind: 'text', text: 'I will.' } },
      { type: 'delta', delta: { kind: 'tool_call', name: 'write' } },
      { type: 'event', event: { type: 'reply', content: [] } },
    ].forEach(liveView(terminal));
    await terminal.flush();
    assert.equal(stdout(), 'I will.\n');
    assert.deepEqual(stderr().split('\r\x1b[K'), ['Starting', 'Preparing write', 'Starting', '']);
  });
});

describe('the report of a decision', () => {
  it('gives status 5 for a conflicted file, but not for a flagged one', () => {
    const { terminal, stdout, stderr } = screen();
    const holding = (why) => ({ hunks: 1, paths: ['a\nb'], held: [{ path: 'c', why, reason: why }], warnings: [] });
    assert.equal(reportDecision('Accepted', holding('flagged'), terminal), 0);
    assert.equal(stdout(), 'Accepted 1 hunk in 1 file:\n  a\\nb\n');
    assert.match(stderr(), /c is still pending: flagged\nTo accept a flagged file/);
    assert.equal(reportDecision('Accepted', holding('conflicted'), terminal), 5);
  });
});
