import assert from 'node:assert/strict';
import { closeDesks, desk, save } from './desk';

async function decided(verb: 'accept' | 'reject', base, proposed, texts: string[]) {
  const at = await desk(base === undefined ? {} : { f: base }, proposed === undefined ? {} : { f: proposed });
  const parts = at.parts((await at.hunks())[0]!.id);
  await at[verb]({ hunks: texts.map((text) => parts.find((part) => part.text === text)!.id) });
  return { live: at.live().f, proposed: at.proposed().f, left: (await at.hunks()).map(({ text }) => text) };
}

describe("deciding on some of a hunk's lines", () => {
  afterEach(closeDesks);
  const [base, proposed] = ['top\nlet a = 1\nlet b = 2\nend\n', 'top\nlet a = 10\n// why\nlet b = 20\nend\n'];

  it('pairs each old line with the new line that is most like it', async () => {
    const at = await desk({ f: base }, { f: proposed });
    const parts = at.parts((await at.hunks())[0]!.id);
    assert.deepEqual(
      parts.map(({ text, oldStart, newStart }) => [text, oldStart, newStart]),
      [
        ['-let a = 1\n+let a = 10', 2, 2],
        ['+// why', 3, 3],
        ['-let b = 2\n+let b = 20', 3, 4],
      ],
    );
  });

  it('writes only the accepted lines, and leaves the others pending', async () => {
    assert.deepEqual(await decided('accept', base, proposed, ['+// why']), {
      live: 'top\nlet a = 1\n// why\nlet b = 2\nend\n',
      proposed,
      left: ['-let a = 1\n+let a = 10', '-let b = 2\n+let b = 20'],
    });
  });

  it('makes one hunk of what a rejection leaves side by side', async () => {
    assert.deepEqual(await decided('reject', base, proposed, ['+// why']), {
      live: base,
      proposed: 'top\nlet a = 10\nlet b = 20\nend\n',
      left: ['-let a = 1\n-let b = 2\n+let a = 10\n+let b = 20'],
    });
  });

  it('works on a new file and on a deleted one', async () => {
    assert.equal((await decided('accept', undefined, 'a\nb\n', ['+b'])).live, 'b\n');
    assert.equal((await decided('reject', undefined, 'a\nb\n', ['+b'])).proposed, 'a\n');
    assert.equal((await decided('accept', 'a\nb\n', undefined, ['-b'])).live, 'a\n');
    assert.equal((await decided('accept', 'a\nb\n', undefined, ['-a', '-b'])).live, undefined);
  });

  it('never joins two lines, where the file has no last line end', async () => {
    assert.deepEqual(await decided('accept', 'a\r\nb', 'a\r\nb\r\nc\r\nd', ['+d']), {
      live: 'a\r\nb\r\nd',
      proposed: 'a\r\nb\r\nc\r\nd',
      left: ['+c'],
    });
  });

  it('puts no line before a byte order mark', async () => {
    const at = await desk({ f: '\xEF\xBB\xBFlet a = 1\n' }, { f: '// why\nlet a = 10\n' });
    await at.accept({ hunks: [at.parts((await at.hunks())[0]!.id).at(-1)!.id] });
    assert.equal(at.live().f, '\xEF\xBB\xBFlet a = 1\nlet a = 10\n');
  });

  it('refuses a part that does not exist, and writes nothing', async () => {
    const at = await desk({ f: base }, { f: proposed });
    const { id } = (await at.hunks())[0]!;
    await assert.rejects(at.accept({ hunks: [`${id}.1`, `${id}.4`] }), { code: 'stale_hunk' });
    assert.equal(at.live().f, base);
  });
});

describe('the sides of a conflict', () => {
  afterEach(closeDesks);
  const sides = async (at) => (await at.review()).conflicts.map(({ line, mine, theirs }) => [line, mine, theirs]);

  it("are the user's present lines and the agent's, wherever those have moved", async () => {
    const at = await desk({ f: 'a\nb\nc\n' }, { f: 'a\nagent\nc\n' });
    save(at.root, { f: 'a\nmine\nc\n' });
    await at.sync();
    assert.deepEqual(await sides(at), [[2, 'mine', 'agent']]);
    save(at.root, { f: 'new\na\nmine again\nc\n' });
    await at.sync();
    assert.deepEqual(await sides(at), [[3, 'mine again', 'agent']]);
  });

  it("include the user's edit of a neighbouring line, which the agent's side keeps", async () => {
    const at = await desk({ f: 'a\nb\nc\n' }, { f: 'a\nagent\nc\n' });
    save(at.root, { f: 'a\nb\nmine\n' });
    await at.sync();
    assert.deepEqual(await sides(at), [[2, 'b\nmine', 'agent\nmine']]);
  });

  it('say so where one side has no file', async () => {
    const at = await desk({ f: 'a\n' }, {});
    save(at.root, { f: 'mine\n' });
    await at.sync();
    assert.deepEqual(await sides(at), [[1, 'mine', '(no such file)']]);
  });
});
