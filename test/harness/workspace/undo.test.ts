import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { openCorrections } from '../../../src/harness/protocol/rules';
import { branchAt, findPoint } from '../../../src/harness/session/history';
import { reject } from '../../../src/harness/workspace/commands/revise';
import { closeDesks, desk, save, type Contents } from './desk';

const text = (letters: string): string => [...letters].map((letter) => `${letter}\n`).join('');
const f = (letters: string): Contents => ({ f: text(letters) });
type Desk = Awaited<ReturnType<typeof desk>>;
const lastNote = ({ workspace }: Desk) => workspace.log.all.findLast((event) => event.type === 'note')!.text;

describe('undo', () => {
  afterEach(closeDesks);

  it('brings rejections back one by one, with their steps, among later changes of both sides', async () => {
    const at = await desk(f('abcdefghi'), f('AbCdefghi'));
    await at.reject({ hunks: [(await at.hunks())[0]!.id] });
    await reject(at.workspace, { type: 'reject', reason: 'A slip.' });
    at.propose(f('abcdefGhi'));
    save(at.root, f('abcdefghI'));
    await at.sync();

    assert.deepEqual(await at.undo({ rejection: true }), { hunks: 1, paths: ['f'], held: [], warnings: [] });
    assert.deepEqual(at.proposed(), f('abCdefGhI'));
    assert.match(lastNote(at), /undid their rejection in f\. Disregard/);
    assert.deepEqual(openCorrections(at.workspace.log.branch), []);
    await at.undo({ rejection: true });
    assert.deepEqual([at.proposed(), at.live()], [f('AbCdefGhI'), f('abcdefghI')]);
    assert.deepEqual(
      (await at.hunks()).map(({ step }) => step),
      [1, 1, 2],
    );
    await assert.rejects(at.undo({ rejection: true }), { code: 'usage', message: /no rejection to undo/ });
  });

  it('brings a rejection back as a conflict where its lines have changed since', async () => {
    const at = await desk(f('abc'), f('aBc'));
    await at.reject();
    save(at.root, f('aXc'));
    await at.sync();
    const { held } = await at.undo({ rejection: true });
    assert.deepEqual([held.map(({ why }) => why), at.proposed()], [['conflicted'], f('aXc')]);
    assert.equal((await at.review()).conflicts[0]!.text, '-b\n+B');
  });

  it('does so too where no sync has seen that change yet', async () => {
    const at = await desk(f('abc'), f('aBc'));
    await at.reject();
    save(at.root, f('aXc'));
    const { held } = await at.undo({ rejection: true });
    assert.deepEqual([held.map(({ why }) => why), at.proposed()], [['conflicted'], f('aXc')]);
    assert.equal((await at.review()).conflicts[0]!.text, '-b\n+B');
  });

  it('brings a rejection back while the folder is gone', async () => {
    const at = await desk(f('abc'), f('aBc'));
    await at.reject();
    rmSync(at.root, { recursive: true });
    await at.undo({ rejection: true });
    assert.deepEqual(at.proposed(), f('aBc'));
  });

  it('does not offer a rejection that a rewind took back', async () => {
    const at = await desk(f('a'), f('A'));
    const { log } = at.workspace;
    log.append({ type: 'user_message', content: [] });
    await at.reject();
    branchAt(log, findPoint(log, { step: 0 }));
    assert.deepEqual([(await at.review()).revisions, at.proposed()], [[], f('A')]);
  });

  describe('of a choice about a conflict', () => {
    async function conflicted() {
      const at = await desk({ ...f('abcde'), g: 'a\n' }, { ...f('aBcdE'), g: 'A\n' });
      save(at.root, { ...f('aXcde'), g: 'X\n' });
      await at.sync();
      const pending = async () => [at.proposed(), new Set((await at.review()).conflicts)];
      return { at, pending, before: await pending(), id: (await at.review()).conflicts[0]!.id };
    }

    for (const choice of ['take', 'drop', 'redo'] as const) {
      it(`restores the conflict after ${choice}`, async () => {
        const { at, pending, before, id } = await conflicted();
        await at.resolve(id, choice);
        await at.undo({ decision: (await at.review()).revisions[0]!.id });
        assert.deepEqual([await pending(), (await at.review()).revisions], [before, []]);
      });
    }

    it('restores in one step all that a rejection dropped', async () => {
      const { at, pending, before } = await conflicted();
      await at.reject();
      assert.equal((await at.undo({ rejection: true })).hunks, 3);
      assert.deepEqual(await pending(), before);
    });

    it('takes back a take only after its accept', async () => {
      const { at, pending, before, id } = await conflicted();
      await at.resolve(id, 'take');
      const decision = (await at.review()).revisions[0]!.id;
      await at.accept();
      await assert.rejects(at.undo({ decision }), { code: 'conflict', nextStep: 'Undo that accept first.' });
      await at.undo();
      await at.undo({ decision });
      assert.deepEqual(await pending(), before);
    });
  });

  for (const [name, base, proposed, reverted] of [
    ['an edit', f('abc'), f('Abc'), f('abc')],
    ['one of two hunks', f('abc'), f('AbC'), f('abC')],
    ['a new file', {}, f('a'), {}],
    ['a deletion', f('a'), {}, f('a')],
    ['a rename', f('abc'), { g: text('abc') }, f('abc')],
  ] as const) {
    it(`leaves an accept pending after the user took ${name} back by themselves`, async () => {
      const at = await desk(base, proposed);
      await at.accept();
      for (const path of Object.keys(proposed)) rmSync(join(at.root, path));
      save(at.root, reverted);
      await at.sync();
      await at.undo();
      assert.deepEqual([at.live(), at.base(), at.proposed()], [base, base, proposed]);
      assert.match(lastNote(at), /undid their accept/);
    });
  }

  it("keeps the agent's later change to the lines of an accept", async () => {
    const at = await desk(f('abc'), f('aBc'));
    await at.accept();
    at.propose(f('aXc'));
    await at.undo();
    assert.deepEqual([at.live(), at.proposed(), (await at.review()).conflicts], [f('abc'), f('aXc'), []]);
  });
});
