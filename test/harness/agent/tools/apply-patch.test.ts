import assert from 'node:assert/strict';
import { toolsFor } from '../../../../src/harness/agent/tools/core-tools';
import { prepareCall } from '../../../../src/harness/agent/tools/prepare-call';
import { gitProject } from '../../../support/folders';
import { quietStart, testSandbox } from '../../../support/sandbox';
import { call, endScenarios, say, scenario } from '../../../support/scenario';
import { FORMATS } from '../../../support/scripted-model';

const wrap = (...lines) => ['*** Begin Patch', ...lines, '*** End Patch'].join('\n');
const bump = (path, from = 1) => `*** Update File: ${path}\n@@\n-n=${from}\n+n=${from + 1}`;
const move = (path, to) => `*** Update File: ${path}\n*** Move to: ${to}`;

describe('apply_patch in a real sandbox', () => {
  let box;
  before(async () => (box = await testSandbox()));
  after(() => box?.dispose());
  beforeEach(() =>
    box.sh(`rm -rf ./*; mkdir d; for f in u.ts v.ts locked; do echo n=1 >$f; done; chmod 755 u.ts; chmod 444 locked
      ln u.ts hard; ln -s ../u.ts d/link; ln -s d e; ln -s nowhere dangling; printf '\\0' >binary; printf '\\351\\n' >latin`),
  );

  const patch = (...lines) => {
    const input = JSON.stringify({ input: wrap(...lines) });
    const prepared = prepareCall(toolsFor('openai/gpt-5'), {
      type: 'tool_call',
      id: 'c',
      name: 'apply_patch',
      arguments: input,
    });
    assert.ok('run' in prepared);
    return prepared.run({
      sandbox: box.sandbox,
      signal: quietStart.signal,
      onOutput() {},
    });
  };
  const sh = async (command) => (await box.sh(command)).head;
  const everything = () => sh(`find . -printf '%p %y %m %i %l\\n' | sort; find . -type f -exec cksum {} + | sort`);
  const put = (path, bytes) => box.sandbox.writeFile(path, Buffer.from(bytes, 'latin1'));
  const get = async (path) => (await box.sandbox.readFile(path)).bytes.toString('latin1');

  it('changes one byte, whatever the encoding', async () => {
    const files = ['\xEF\xBB\xBFn=1\r\n', '\xFF\xFEn\0=\x001\0\r\0\n\0', '# caf\xE9\nn=1', '# \x95\x5C\nn=1\n\n'];
    for (const [index, bytes] of files.entries()) await put(`f${index}`, bytes);
    assert.deepEqual((await patch(...files.map((_, index) => bump(`f${index}`)))).wrote, ['f0', 'f1', 'f2', 'f3']);
    for (const [index, bytes] of files.entries()) assert.equal(await get(`f${index}`), bytes.replace('1', '2'));
  });

  it('keeps links and modes, and follows a file through several sections', async () => {
    const { text, wrote } = await patch(bump('e/link'), bump('u.ts', 2), move('u.ts', 'new/w.ts'), bump('new/w.ts', 3));
    assert.deepEqual(wrote, ['new/w.ts'], text);
    assert.equal(
      await sh('cat hard; stat -c %a new/w.ts; readlink d/link; ls u.ts 2>/dev/null'),
      'n=4\n755\n../u.ts\n',
    );
  });

  it('deletes a link and not its target, and lets a folder replace a file', async () => {
    await patch('*** Delete File: d/link', '*** Delete File: v.ts', '*** Add File: v.ts/x', '+x');
    assert.equal(await sh('ls -A d; cat u.ts v.ts/x; find . -name ".belay*"'), 'n=1\nx\n');
  });

  it('keeps the format of a file that is deleted and added again', async () => {
    await put('u.ts', '\xEF\xBB\xBFa\r\n');
    await patch('*** Delete File: u.ts', '*** Add File: u.ts', '+b');
    assert.deepEqual([await get('u.ts'), await sh('stat -c %a u.ts')], ['\xEF\xBB\xBFb\r\n', '755\n']);
  });

  it('loses nothing in a move onto the same file', async () => {
    for (const [index, to] of ['./u.ts', 'e/../u.ts', '/workspace/u.ts'].entries()) {
      assert.deepEqual((await patch(move('u.ts', to), `-n=${index + 1}`, `+n=${index + 2}`)).wrote, ['u.ts']);
    }
    assert.equal(await get('u.ts'), 'n=4\n');
  });

  for (const [last, reason] of [
    [bump('hard', 7), /hard: Hunk 1: Its lines are not in the file/],
    [bump('missing'), /ENOENT/],
    [bump('locked'), /EACCES/],
    [bump('binary'), /binary file/],
    ['*** Update File: latin\n+😀', /cannot hold/],
    [move('u.ts', 'locked'), /locked exists already/],
    [move('u.ts', 'd/link'), /exists already/],
    [move('d/link', 'link'), /relative link/],
    ['*** Add File: dangling\n+x', /exists already/],
    ['*** Add File: u.ts/x\n+x', /ENOTDIR/],
    ['*** Delete File: d', /is a folder/],
  ] as const) {
    it(`changes nothing when the last section fails with ${reason}`, async () => {
      const before = await everything();
      const earlier = [bump('u.ts'), '*** Add File: a/b/c\n+c', '*** Delete File: v.ts', move('e', 'moved')];
      const { status, text } = await patch(...earlier, last);
      assert.equal(status, 'error');
      assert.match(text, /^No file was changed\. /);
      assert.match(text, reason);
      assert.equal(await everything(), before);
    });
  }

  it('can be given the lines that search finds in legacy encodings', async () => {
    await put('declared/.editorconfig', '[f0]\ncharset = latin1\n[f1]\ncharset = shift_jis\n');
    await put('declared/f0', '# caf\xE9\n');
    await put('undeclared', '# caf\xE9\n');
    await put('declared/f1', '# \x95\x5C\n');
    const { matches } = await box.sandbox.search({ pattern: 'café|表|caf' }, quietStart.signal);
    assert.deepEqual(matches, [
      { path: 'declared/f0', line: 1, text: '# café' },
      { path: 'declared/f1', line: 1, text: '# 表' },
      { path: 'undeclared', line: 1, text: '# caf\uFFFD' },
    ]);
    await patch(...matches.map(({ path, text }) => `*** Update File: ${path}\n-${text}\n+${text}!`));
    assert.deepEqual(await Promise.all(matches.map(({ path }) => get(path))), [
      '# caf\xE9!\n',
      '# \x95\x5C!\n',
      '# caf\xE9!\n',
    ]);
  });
});

describe('apply_patch in a session', () => {
  after(endScenarios);

  it('reaches the folder over the Responses format', async () => {
    const root = gitProject({ 'a.txt': 'n=1\r\n', 'old.txt': 'old\n' });
    const script = [call('apply_patch', { input: wrap(bump('a.txt'), move('old.txt', 'new.txt')) }), say('Done.')];
    const { cli, flags, read } = await scenario(root, { script, format: FORMATS[1] });
    const { status, stderr } = await cli('run', 'Go.', ...flags, '--model', 'openai/gpt-6.2-sol', '--accept');
    assert.equal(status, 0, stderr);
    assert.match(stderr, /> apply_patch a\.txt, old\.txt, new\.txt\n/);
    assert.deepEqual([read('a.txt'), read('new.txt')], ['n=2\r\n', 'old\n']);
    assert.throws(() => read('old.txt'), /ENOENT/);
  });
});
