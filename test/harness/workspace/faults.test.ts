import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { mock } from 'node:test';
import { reconcileWrite } from '../../../src/harness/workspace/commands/accept';
import { stateOf } from '../../../src/harness/workspace/state/workspace';
import { closeDesks, desk, EXECUTABLE, LINK, save, type Contents } from './desk';

const numbered = (count: number, line: (index: number) => string): string =>
  Array.from({ length: count }, (_, index) => `${line(index)}\n`).join('');
const crash = (): never => {
  throw new Error('crash');
};

/** Makes `fs` find names under `root` whatever their case. A real such file system takes privileges to mount. */
function ignoreCase(root: string): void {
  const list = fs.readdirSync;
  const spelled = (path) => {
    if (typeof path !== 'string' || !path.startsWith(`${root}/`)) return path;
    return path
      .slice(root.length + 1)
      .split('/')
      .reduce((folder, name) => {
        const names = fs.existsSync(`${folder}/`) ? list(folder) : [];
        return join(folder, names.find((other) => other.toLowerCase() === name.toLowerCase()) ?? name);
      }, root);
  };
  for (const name of [
    'lstatSync',
    'readFileSync',
    'readdirSync',
    'openSync',
    'unlinkSync',
    'rmdirSync',
    'mkdirSync',
    'renameSync',
  ]) {
    const real = fs[name];
    mock.method(fs, name as 'lstatSync', (path, second, ...rest) => real(spelled(path), spelled(second), ...rest));
  }
}

const realPlatform = process.platform;
const pretend = (value: NodeJS.Platform) => Object.defineProperty(process, 'platform', { value });
const failure = (code: string) => Object.assign(new Error(code), { code });

describe('review, when things go wrong', () => {
  afterEach(() => {
    pretend(realPlatform);
    mock.restoreAll();
    closeDesks();
  });

  it('keeps an edit that the user saves between the plan and the write', async () => {
    const at = await desk({ f: 'a\nb\nc\n' }, { f: 'a\nb\nC\n' });
    at.before.writeLive = () => save(at.root, { f: 'A\nb\nc\n' });
    await assert.rejects(at.accept(), { code: 'conflict', message: /f changed just as.*Nothing was written/ });
    assert.deepEqual(at.live(), { f: 'A\nb\nc\n' });
    await at.accept();
    assert.deepEqual(at.live(), { f: 'A\nb\nC\n' });
  });

  it('does not say that the user made an overlapping change, since another session may have', async () => {
    const at = await desk({ f: 'a\n' }, { f: 'b\n' });
    save(at.root, { f: 'accepted elsewhere\n' });
    await assert.rejects(at.accept(), { code: 'conflict', message: /f \(the same lines changed in your folder\)/ });
    assert.match((await at.accept()).held[0]!.reason, /^the same lines changed in your folder/);
  });

  for (const [code, method] of [
    ['EROFS', 'openSync'],
    ['ENOSPC', 'writeFileSync'],
    ['EACCES', 'renameSync'],
  ] as const) {
    it(`stops at ${code}, says what was written, and leaves the rest pending`, async () => {
      const at = await desk({ a: '1\n', b: '1\n' }, { a: '2\n', b: '2\n' });
      const real = fs[method] as (...args: unknown[]) => unknown;
      let calls = 0;
      const failing = mock.method(fs, method, (target, ...rest) => {
        const isUsers =
          typeof target === 'number' ? Buffer.from('2\n').equals(rest[0] as Buffer) : /\.belay-/.test(target);
        if (isUsers && ++calls === 2) throw Object.assign(new Error(code), { code });
        return real(target, ...rest);
      });
      await assert.rejects(at.accept(), {
        code: 'write_failed',
        message: new RegExp(`write b: ${code}. Written before it: a`),
      });
      failing.mock.restore();
      assert.deepEqual(
        [at.live(), at.base()],
        [
          { a: '2\n', b: '1\n' },
          { a: '2\n', b: '1\n' },
        ],
      );
      await at.accept();
      assert.deepEqual(at.live(), { a: '2\n', b: '2\n' });
    });
  }

  it('accepts all but the second of two names that differ only in case, where names ignore case', async () => {
    const fitting = { Makefile: '1\n', README: '2\n', build: '1\n', 'src/a': '1\n' };
    const proposal = { ...fitting, makefile: '2\n', readme: '3\n', 'build2/x': '', 'bUILD/x': '1\n' };
    const at = await desk({ README: '1\n', build: '1\n', 'src/a': '1\n' }, proposal);
    ignoreCase(at.root);
    await assert.rejects(at.accept({ tree: stateOf(at.workspace).proposed }), { message: /cannot hold bUILD.x/ });
    const { held } = await at.accept();
    assert.deepEqual(at.live(), { ...fitting, 'build2/x': '' });
    assert.deepEqual(
      held.map(({ path, reason }) => [path, /ignores case.* beside (\w+);/.exec(reason)?.[1]]),
      [
        ['bUILD/x', 'build'],
        ['makefile', 'Makefile'],
        ['readme', 'README'],
      ],
    );
  });

  it('accepts all but a forbidden name and a link on Windows, and undoes that', async () => {
    const at = await desk(
      { a: '1\n' },
      { a: '2\n', 'aux.c': '1\n', link: `${LINK}a`, run: `${EXECUTABLE}x\n`, 'x?': '' },
    );
    pretend('win32');
    mock.method(fs, 'symlinkSync', () => assert.fail(failure('EPERM')));
    const { held } = await at.accept();
    assert.deepEqual(at.live(), { a: '2\n', run: 'x\n' });
    assert.match(
      held.map(({ reason }) => reason).join(),
      /reserves the name "aux.c".*Developer Mode.*not allow the name "x\?"/,
    );
    assert.equal((await at.sync()).changed, 0);
    await at.undo();
    assert.deepEqual(at.live(), { a: '1\n' });
  });

  for (const [method, proposal] of [
    ['renameSync', { a: '2\n' }],
    ['unlinkSync', {}],
  ] as const) {
    it(`tries ${method} again while Windows holds the file, unless it is saved meanwhile`, async () => {
      const at = await desk({ a: '1\n' }, proposal);
      pretend('win32');
      const real = fs[method] as (...args: unknown[]) => unknown;
      let refusals: (() => string)[] = [];
      mock.method(fs, method, (...args) => {
        const refuse = args.includes(join(at.root, 'a')) && refusals.shift();
        if (refuse) throw failure(refuse());
        return real(...args);
      });
      mock.method(Atomics, 'wait', () => 'timed-out');

      refusals = Array(100).fill(() => 'EBUSY');
      await assert.rejects(at.accept(), { code: 'write_failed', nextStep: /Close the program/ });
      refusals = [() => (save(at.root, { a: 'saved\n' }), 'EBUSY')];
      await assert.rejects(at.accept(), { code: 'conflict' });
      assert.deepEqual(at.live(), { a: 'saved\n' });
      save(at.root, { a: '1\n' });
      refusals = [() => 'EPERM', () => 'EBUSY', () => 'EACCES'];
      await at.accept();
      assert.deepEqual([at.live(), refusals], [proposal, []]);
    });
  }

  it("merges though Windows holds git's temporary folder for a moment", async () => {
    const at = await desk({ a: '1\n2\n3\n4\n' }, { a: 'one\n2\n3\n4\n' });
    save(at.root, { a: '1\n2\n3\nfour\n' });
    pretend('win32');
    const { rmSync } = fs;
    const refused = new Set<string>();
    mock.method(fs, 'rmSync', (path: string, options) => {
      if (!path.includes('belay-merge-') || refused.has(path)) return rmSync(path, options);
      refused.add(path);
      throw failure('EBUSY');
    });
    await at.accept();
    assert.deepEqual([at.live(), refused.size > 0], [{ a: 'one\n2\n3\nfour\n' }, true]);
  });

  it('settles a write whose end was not logged before it makes another', async () => {
    const at = await desk({ a: '1\n', b: '1\n' }, { a: '2\n', b: '2\n' });
    at.before.updateTree = crash;
    await assert.rejects(at.accept({ paths: ['a'] }), /crash/);
    await at.accept({ paths: ['b'] });
    await at.undo();
    await at.undo();
    assert.deepEqual(at.live(), { a: '1\n', b: '1\n' });
  });

  it('does not take a missing folder for deletions that were made', async () => {
    const at = await desk({ a: '1\n' }, {});
    at.before.writeLive = crash;
    await assert.rejects(at.accept(), /crash/);
    fs.renameSync(at.root, `${at.root}-away`);
    await assert.rejects(reconcileWrite(at.workspace), { code: 'no_folder' });
    fs.renameSync(`${at.root}-away`, at.root);
    await reconcileWrite(at.workspace);
    assert.equal((await at.hunks()).length, 1);
  });

  for (const [from, to] of [
    ['util.ts', 'Util.ts'],
    ['lib/a.ts', 'Lib/a.ts'],
  ] as const) {
    for (const job of [undefined, 'writeLive', 'updateTree']) {
      it(`renames ${from} to ${to} where names ignore case${job ? `, with a crash before ${job}` : ''}`, async () => {
        const at = await desk({ [from]: 'text\n' }, { [to]: 'text\n' });
        ignoreCase(at.root);
        assert.ok(fs.lstatSync(join(at.root, to)).isFile());
        if (job) {
          at.before[job] = crash;
          await assert.rejects(at.accept(), /crash/);
          await reconcileWrite(at.workspace);
          assert.deepEqual(at.base(), at.live());
        }
        await at.accept();
        assert.deepEqual(at.live(), { [to]: 'text\n' });
        await at.undo();
        assert.deepEqual(at.live(), { [from]: 'text\n' });
      });
    }
  }

  it('refuses a rejection that would put a file where another of its files needs a folder', async () => {
    const text = numbered(9, String);
    const proposed = { 'a/b': `${text}more\n` };
    const at = await desk({ a: 'mine\n', x: text }, proposed);
    const hunks = (await at.hunks()).filter(({ kind }) => kind !== 'rename').map(({ id }) => id);
    await assert.rejects(at.reject({ hunks }), { code: 'conflict' });
    assert.deepEqual(at.proposed(), proposed);
  });

  for (const [name, proposed, live] of [
    ['insert a line that the user has inserted too', 'a\nnew\nb\n', 'a\nnew\nB\n'],
    ['put a byte order mark in the middle of a file', '\xEF\xBB\xBFa\nb\n', 'mine\na\nb\n'],
  ] as const) {
    it(`shows a conflict rather than ${name}`, async () => {
      const at = await desk({ f: 'a\nb\n' }, { f: proposed });
      save(at.root, { f: live });
      await assert.rejects(at.accept(), { code: 'conflict' });
      assert.deepEqual([at.live(), (await at.review()).conflicts.length], [{ f: live }, 1]);
    });
  }

  it("carries the user's edit into a file that the agent has moved", async () => {
    const at = await desk({ old: numbered(9, String) }, { new: `${numbered(9, String)}more\n` });
    save(at.root, { old: `mine\n${numbered(9, String)}` });
    assert.equal((await at.sync()).conflicts, 0);
    await at.accept();
    assert.deepEqual(at.live(), { new: `mine\n${numbered(9, String)}more\n` });
  });

  for (const [later, proposed, conflicts] of [
    ['a\nmine\nlater\n', 'a\nagent\nlater\n', []],
    ['a\nlater\nc\n', 'a\nagent\nc\n', ['-b\n+later']],
  ] as const) {
    it(`keeps the agent's later change ${conflicts.length ? 'to' : 'beside'} a conflict that is taken`, async () => {
      const at = await desk({ f: 'a\nb\nc\n' }, { f: 'a\nagent\nc\n' });
      save(at.root, { f: 'a\nmine\nc\n' });
      await at.sync();
      at.propose({ f: later });
      await at.resolve((await at.review()).conflicts[0]!.id, 'take');
      assert.deepEqual([at.proposed().f, (await at.review()).conflicts.map(({ text }) => text)], [proposed, conflicts]);
    });
  }

  it('names no step for lines that the user typed into the proposal', async () => {
    const at = await desk({ f: 'a\nb\nc\n' }, { f: 'A\nb\nc\n' });
    await at.edit('f', 'A\nb\nmine\n');
    assert.deepEqual(
      (await at.hunks()).map(({ step }) => step),
      [1, undefined],
    );
  });

  for (const [path, head, asks] of [
    ['a.json', '', true],
    ['a.ipynb', '\xEF\xBB\xBF', true],
    ['tsconfig.json', '// a comment\n', true],
    ['template.json', '{{ never valid }}\n', false],
    ['a.txt', '', false],
  ] as const) {
    it(`${asks ? 'needs' : 'does not need'} leave when half of a change unbalances ${path}`, async () => {
      const [base, proposed] = [{ [path]: `${head}[\n1,\n2,\n3\n]\n` }, { [path]: `${head}[\n[1,\n2,\n3]\n]\n` }];
      for (const verb of ['accept', 'reject'] as const) {
        const at = await desk(base, proposed);
        const hunks = [(await at.hunks())[0]!.id];
        if (asks) await assert.rejects(at[verb]({ hunks }), { code: 'invalid_json', nextStep: /all of its changes/ });
        assert.deepEqual([at.live(), at.proposed()], [base, proposed]);
        const { warnings } = await at[verb]({ hunks, allowInvalidJson: asks });
        assert.deepEqual(
          warnings.map((warning) => warning.includes('valid JSON')),
          asks ? [true] : [],
        );
        assert.deepEqual((await at[verb]()).warnings, []);
      }
    });
  }

  it('refuses to break a JSON file with the half of a change that is not in conflict', async () => {
    const at = await desk({ 'a.json': '[\n1,\n2,\n3\n]\n' }, { 'a.json': '[\n[1,\n2,\n3]\n]\n' });
    save(at.root, { 'a.json': '[\n1,\n2,\n4\n]\n' });
    await at.sync();
    await assert.rejects(at.accept(), { code: 'invalid_json' });
    assert.deepEqual(at.live(), { 'a.json': '[\n1,\n2,\n4\n]\n' });
  });

  it('accepts a whole change that leaves a JSON file invalid', async () => {
    const at = await desk({ 'a.json': '{}\n' }, { 'a.json': '{\n' });
    await at.accept();
    assert.deepEqual(at.live(), { 'a.json': '{\n' });
  });

  describe('a file with hard links', () => {
    const both = (text: string) => ({ a: text, b: text });
    async function linked(proposal: Contents) {
      const at = await desk({ a: 'the old text\n' });
      fs.linkSync(join(at.root, 'a'), join(at.root, 'b'));
      await at.sync();
      at.propose(proposal);
      return at;
    }

    for (const b of ['the old text\n', 'new\n']) {
      it(`changes under every name, and back, when ${b === 'new\n' ? 'both are' : 'one is'} accepted`, async () => {
        const at = await linked({ a: 'new\n', b });
        await at.accept();
        assert.deepEqual([at.live(), fs.statSync(join(at.root, 'a')).nlink], [both('new\n'), 2]);
        await at.undo();
        assert.deepEqual(at.live(), both('the old text\n'));
      });
    }

    it('is not given two contents', async () => {
      const at = await linked({ a: 'one\n', b: 'two\n' });
      await assert.rejects(at.accept(), { code: 'conflict', message: /b \(it is a hard link to a/ });
      assert.deepEqual(at.live(), both('the old text\n'));
    });

    it('is the old one again when the write fails halfway', async () => {
      const at = await linked({ a: 'new\n', b: 'the old text\n' });
      mock.method(fs, 'ftruncateSync').mock.mockImplementationOnce(crash);
      await assert.rejects(at.accept(), { code: 'write_failed' });
      assert.deepEqual(at.live(), both('the old text\n'));
    });

    for (const [found, left] of [
      ['NEW old text\n', 'the old text\n'],
      ['saved since\n', 'saved since\n'],
    ] as const) {
      it(`holds ${left.trim()} when a crash left ${found.trim()}`, async () => {
        const at = await linked({ a: 'NEW AND LONGER TEXT\n', b: 'the old text\n' });
        at.before.writeLive = crash;
        await assert.rejects(at.accept(), /crash/);
        save(at.root, { a: found });
        await reconcileWrite(at.workspace);
        assert.deepEqual(at.live(), both(left));
      });
    }
  });
});

describe('review, at size', () => {
  afterEach(closeDesks);

  it('accepts a file of 150,000 hunks', async () => {
    const changed = numbered(300_000, (index) => (index % 2 ? `${index}` : `new ${index}`));
    const at = await desk({ f: numbered(300_000, String) }, { f: changed });
    assert.equal((await at.accept()).hunks, 150_000);
    assert.ok(at.live().f === changed);
  });

  it('gives one hunk for a repetitive file that is too hard to line up', async () => {
    const changed = numbered(200_000, (index) => `${index % 3}`);
    const at = await desk({ f: numbered(200_000, (index) => `${index % 2}`) }, { f: changed });
    assert.equal((await at.accept()).hunks, 1);
    assert.ok(at.live().f === changed);
  });

  it('joins thousands of conflicts in one file into 50, which hold them all', async () => {
    const version = (by: string): string => numbered(4000, (index) => (index % 2 ? `${index}` : `${by} ${index}`));
    const at = await desk({ f: version('base') }, { f: version('agent') });
    save(at.root, { f: version('user') });
    assert.equal((await at.sync()).conflicts, 50);
    for (const { id } of (await at.review()).conflicts) await at.resolve(id, 'take');
    assert.ok(at.proposed().f === version('agent'));
  });
});
