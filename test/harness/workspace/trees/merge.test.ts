import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fc from 'fast-check';
import { openStore } from '../../../../src/harness/store/home';
import { mergeVersions } from '../../../../src/harness/workspace/trees/merge';
import { bytesOf, openStores, storeVersion } from '../../../../src/harness/workspace/trees/trees';
import { tempFolder } from '../../../support/folders';
import { closeDesks, desk, save } from '../desk';

/** LAW_RUNS=20000 LAW_SEED=7 searches further than the suite has time for. */
const runs = { numRuns: Number(process.env.LAW_RUNS ?? 300), seed: Number(process.env.LAW_SEED ?? 1) };

/** Few different lines, so that a diff can line them up in many ways. */
const line = fc.constantFrom('a\n', 'a\n', 'b\n', 'b\r\n', '\n', '\n', '}\n', 'caf\xE9\n', 'c\r');
const newLine = fc.oneof(
  line,
  fc.nat(99).map((number) => `new ${number}\n`),
);
const splices = fc.array(fc.tuple(fc.nat(40), fc.nat(3), fc.array(newLine, { maxLength: 4 })), {
  minLength: 1,
  maxLength: 3,
});
const seldom = (text: string) => fc.constantFrom('', '', '', '', '', text);
const side = fc.tuple(splices, seldom('end'));
const triples = fc
  .tuple(fc.array(line, { maxLength: 40, size: 'max' }), seldom('\xEF\xBB\xBF'), seldom('end'), side, side)
  .map(([lines, mark, end, ...sides]) => {
    const [ours = '', theirs = ''] = sides.map(([changes, ownEnd]) => {
      const changed = changes.reduce((all, [at, count, added]) => all.toSpliced(at, count, ...added), lines);
      return mark + changed.join('') + (end === ownEnd ? '' : 'end');
    });
    return { base: mark + lines.join('') + end, ours, theirs };
  });

describe('merging', () => {
  afterEach(closeDesks);

  it('has a conflict wherever git merge-file has, and otherwise the same bytes', () => {
    const [folder, home] = [tempFolder(), tempFolder()];
    openStore(home);
    const stores = openStores(home);
    const seen = { clean: 0, conflict: 0, stricter: 0 };
    fc.assert(
      fc.property(triples, (files) => {
        save(folder, files);
        const git = spawnSync('git', ['merge-file', '-p', 'ours', 'base', 'theirs'], {
          cwd: folder,
          encoding: 'latin1',
        });
        assert.equal(git.stderr, '');
        const stored = (text: string) => storeVersion(stores, 'file', Buffer.from(text, 'latin1'));
        const sides = { base: stored(files.base), ours: stored(files.ours), theirs: stored(files.theirs) };
        const { merged, conflicts } = mergeVersions(stores, sides);
        seen[git.status !== 0 ? 'conflict' : conflicts.length > 0 ? 'stricter' : 'clean']++;
        if (conflicts.length === 0)
          assert.deepEqual([bytesOf(stores, merged).toString('latin1'), 0], [git.stdout, git.status]);
      }),
      runs,
    );
    assert.ok(Math.min(seen.clean, seen.conflict) > runs.numRuns / 10, JSON.stringify(seen));
    assert.ok(seen.stricter < runs.numRuns / 100, JSON.stringify(seen));
  });

  const SAVE = 'def save():\n    db.commit()\n';
  const RESET = '\ndef reset():\n    db.clear()\n';
  const DROP = '    db.drop_all()\n';
  const LOAD = '\ndef load():\n    db.open()\n\n    db.read()\n';
  const utf16 = (text: string) => Buffer.from(`\uFEFF${text}`, 'utf16le').toString('latin1');

  /** The file, the agent's version, the user's, and what taking the conflict proposes. */
  const CONFLICTS: Record<string, [string, string, string, string]> = {
    'a line added to a function that the user deleted': [SAVE + RESET, SAVE + RESET + DROP, SAVE, SAVE + RESET + DROP],
    'the same, where the user deleted another too': [
      SAVE + LOAD + RESET,
      SAVE + LOAD + RESET + DROP,
      SAVE,
      SAVE + RESET + DROP,
    ],
    'neighbouring lines': ['a\nb\nc\n', 'a\nB\nc\n', 'A\nb\nc\n', 'A\nB\nc\n'],
    'neighbouring lines with CRLF': ['a\r\nb\r\n', 'a\r\nB\r\n', 'A\r\nb\r\n', 'A\r\nB\r\n'],
    'neighbouring lines in UTF-16': [utf16('a\nb\n'), utf16('a\nB\n'), utf16('A\nb\n'), utf16('A\nB\n')],
    'a line beside one that the user deleted': ['a\nb\nc\n', 'a\nb\nC\n', 'a\nc\n', 'a\nC\n'],
    'one line of a block that the user rewrote': ['a\nb\nc\n', 'a\nagent\nc\n', 'A\nB\nC\n', 'A\nagent\nC\n'],
    'a line that the user changed and added to': [
      'x = 1\ny = 2\n',
      'x = 1\ny = 3\n',
      'x = 1\n# why\ny = 20\nz = 4\n',
      'x = 1\n# why\ny = 3\nz = 4\n',
    ],
    'two additions at one place': ['a\n', 'a\nagent\n', 'a\nmine\n', 'a\nmine\nagent\n'],
    'a line that both added': ['a\nb\n', 'a\nnew\nb\n', 'a\nnew\nB\n', 'a\nnew\nB\n'],
    'a line after a last one with no line end': ['a\nb\n', 'a\nb\nc\n', 'a\nB', 'a\nB\nc\n'],
    'a file that the user turned to CRLF': ['a\nb\n', 'a\nB\n', 'a\r\nb\r\n', 'a\r\nB\r\n'],
    'a byte order mark': ['a\n', '\xEF\xBB\xBFa\n', 'mine\na\n', '\xEF\xBB\xBFmine\na\n'],
  };
  for (const [name, [base, agent, user, taken]] of Object.entries(CONFLICTS)) {
    it(`finds a conflict in ${name}, and taking it keeps the user's other lines`, async () => {
      const at = await desk({ f: base }, { f: agent });
      save(at.root, { f: user });
      await assert.rejects(at.accept(), { code: 'conflict' });
      const { conflicts, files } = await at.review();
      assert.deepEqual([at.live(), conflicts.length, files], [{ f: user }, 1, []]);
      await at.resolve(conflicts[0]!.id, 'take');
      assert.deepEqual([at.live(), at.proposed(), (await at.review()).conflicts], [{ f: user }, { f: taken }, []]);
    });
  }

  it('does not undo an accept beside a line that the user has changed since', async () => {
    const at = await desk({ f: SAVE + RESET }, { f: SAVE });
    await at.accept();
    save(at.root, { f: `${SAVE}    log()\n` });
    await assert.rejects(at.undo(), { code: 'conflict' });
    assert.deepEqual(at.live(), { f: `${SAVE}    log()\n` });
  });

  it('shows a conflict in the declared encoding, and in no other', async () => {
    const at = await desk({ f: 'a\n' }, { f: 'f\xFCr\n' });
    save(at.root, { f: 'mine\n' });
    await at.sync();
    assert.equal((await at.review()).conflicts[0]!.text, '-a\n+f\uFFFDr');
    save(at.root, { '.gitattributes': 'f encoding=latin1\n' });
    assert.equal((await at.review()).conflicts[0]!.text, '-a\n+für');
  });

  it('merges where git is not installed', async () => {
    const at = await desk({ f: 'a\nb\nc\nd\n' }, { f: 'A\nb\nC\nd\n' });
    save(at.root, { f: 'a\nb\nc\nD\n' });
    const { PATH } = process.env;
    process.env.PATH = tempFolder();
    const { conflicts } = await at.sync().finally(() => (process.env.PATH = PATH));
    assert.deepEqual([conflicts, at.proposed()], [1, { f: 'A\nb\nc\nD\n' }]);
  });
});
