import assert from 'node:assert/strict';
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { git, snapshotFolder, tempFolder, writeFiles } from '../../support/folders';
import { closeDesks, contentsOf, desk, EXECUTABLE, LINK, save, type Contents } from './desk';

/** LAW_RUNS=2000 LAW_SEED=7 searches further than the suite has time for. */
const runs = { numRuns: Number(process.env.LAW_RUNS ?? 60), seed: Number(process.env.LAW_SEED ?? 1) };
const holds = <Input>(input: fc.Arbitrary<Input>, law: (input: Input) => Promise<void>) =>
  fc.assert(fc.asyncProperty(input, law).afterEach(closeDesks), runs);

const line = fc.constantFrom('a\n', 'a\n', 'b\n', 'b\r\n', '\n', '}\n', 'caf\xE9\n', '\u0A0A\n', '-- x\n', 'c\r');
const ENCODINGS: ((text: string) => string)[] = [
  (text) => Buffer.from(text).toString('latin1'),
  (text) => Buffer.from(`\uFEFF${text}`).toString('latin1'),
  (text) => Buffer.from(text, 'latin1').toString('latin1'),
  (text) => Buffer.from(`\uFEFF${text}`, 'utf16le').toString('latin1'),
  (text) => Buffer.from(`\uFEFF${text}`, 'utf16le').swap16().toString('latin1'),
];
const encoding = fc.constantFrom(...ENCODINGS);
const splices = fc.array(fc.tuple(fc.nat(24), fc.nat(2), fc.array(line, { maxLength: 2 })), {
  minLength: 1,
  maxLength: 6,
});
const ending = fc.constantFrom('', '', 'end');
const rarely = <Value>(value: fc.Arbitrary<Value>) => fc.oneof({ arbitrary: fc.constant(undefined), weight: 5 }, value);

/** Two versions of a text with few different lines, so that a diff can line them up in many ways. */
const textPair = fc
  .tuple(fc.array(line, { maxLength: 24, size: 'max' }), splices, ending, ending, encoding, rarely(encoding))
  .map(([lines, changes, oldEnd, newEnd, encode, recode = encode]) => {
    const changed = changes.reduce((all, [at, count, added]) => all.toSpliced(at, count, ...added), lines);
    return [encode(lines.join('') + oldEnd), recode(changed.join('') + newEnd)];
  });
const other = fc.oneof(
  fc.uint8Array({ maxLength: 80 }).map((bytes) => Buffer.from(bytes).toString('latin1')),
  fc.constantFrom('', `${LINK}z`, `${LINK}no where`, 'z'),
);
const path = fc.constantFrom('a', 'a/b', 'a/b/c', 'a/d', 'e', 'e/f', 'x y', ' "q"\\', 'é\t\n', '-日本 ', 'b/a b/c');
const side = fc.tuple(rarely(other), rarely(fc.constant(EXECUTABLE)), rarely(fc.constant('absent')));

/** A base and a proposal, with edits, additions, deletions, renames, modes, links and files that become folders. */
const projects = fc
  .array(fc.tuple(path, fc.option(path, { freq: 2 }), textPair, side, side), { minLength: 1, maxLength: 5 })
  .map((files) =>
    [0, 1].map((index) => {
      const contents: Contents = {};
      for (const [first, moved, texts, ...sides] of files) {
        const name = index === 1 ? (moved ?? first) : first;
        const [content = texts[index]!, mode = '', absent] = sides[index]!;
        const taken = Object.keys(contents).some((at) => `${at}/`.startsWith(`${name}/`) || name.startsWith(`${at}/`));
        if (!absent && !taken) contents[name] = content.startsWith(LINK) ? content : mode + content;
      }
      return contents;
    }),
  );
const numbers = fc.array(fc.nat(999), { minLength: 30, maxLength: 30, size: 'max' });
const filesWithModes = (root: string) =>
  Object.entries(snapshotFolder(root)).filter(([, entry]) => 'bytes' in entry || 'target' in entry);
const unlessConflict = (error) => assert.equal(error.code, 'conflict', error.stack);

describe('the laws of review', () => {
  it('accept-all yields proposed, and its undo restores every byte and mode', () =>
    holds(fc.tuple(projects, numbers), async ([[base, proposed], modes]) => {
      const at = await desk(base!, proposed);
      Object.entries(base!).forEach(([name, content], index) => {
        const owner = content.startsWith(EXECUTABLE) ? 0o700 : 0o600;
        if (!content.startsWith(LINK)) chmodSync(join(at.root, name), owner | (modes[index]! & 0o77));
      });
      const [before, shown] = [filesWithModes(at.root), await at.hunks()];
      // By their ids, since a tab in a name or a lone CR is flagged.
      if (shown.length > 0) await at.accept({ hunks: shown.map(({ id }) => id) });
      assert.deepEqual([at.live(), at.base(), await at.hunks()], [proposed, proposed, []]);
      if (shown.length > 0) await at.undo();
      assert.deepEqual([filesWithModes(at.root), at.base(), await at.hunks()], [before, base, shown]);
    }));

  it('reject-all yields base', () =>
    holds(projects, async ([base, proposed]) => {
      const at = await desk(base!, proposed);
      await at.reject();
      assert.deepEqual([at.live(), at.proposed(), await at.hunks()], [base, base, []]);
    }));

  it('undoing decisions, newest first, brings back each earlier review', () =>
    holds(fc.tuple(projects, numbers), async ([[base, proposed], picks]) => {
      const at = await desk(base!, proposed);
      const now = async () => [at.live(), at.proposed(), (await at.hunks()).map(({ id, text }) => [id, text])];
      const history: { before: unknown; rejection: boolean }[] = [];
      for (const pick of picks.slice(0, 4)) {
        const [hunks, before, rejection] = [await at.hunks(), await now(), pick % 3 > 0];
        if (hunks.length === 0) break;
        const selection = { hunks: [hunks[pick % hunks.length]!.id] };
        if (await at[rejection ? 'reject' : 'accept'](selection).catch(unlessConflict))
          history.push({ before, rejection });
      }
      for (const { before, rejection } of history.reverse()) {
        await at.undo({ rejection });
        assert.deepEqual(await now(), before);
      }
    }));

  for (const verb of ['accept', 'reject'] as const) {
    it(`to ${verb} hunk by hunk, in any order, ends like ${verb}-all`, () =>
      holds(fc.tuple(projects, numbers), async ([[base, proposed], picks]) => {
        const at = await desk(base!, proposed);
        for (const pick of picks) {
          const hunks = await at.hunks();
          if (hunks.length > 0) await at[verb]({ hunks: [hunks[pick % hunks.length]!.id] }).catch(unlessConflict);
          assert.deepEqual(at.live(), at.base());
          assert.deepEqual(verb === 'accept' ? at.proposed() : at.base(), verb === 'accept' ? proposed : base);
          if (hunks.length === 0) break;
        }
        const left = (await at.hunks()).map(({ id }) => id);
        if (left.length > 0) await at[verb]({ hunks: left });
        assert.deepEqual([at.live(), await at.hunks()], [verb === 'accept' ? proposed : base, []]);
      }));
  }

  it('accepting some lines gives the file that rejecting the others does, and what is left still adds up', () =>
    holds(fc.tuple(textPair, numbers), async ([[base, proposed], verdicts]) => {
      const [one, other] = [await desk({ f: base! }, { f: proposed! }), await desk({ f: base! }, { f: proposed! })];
      const parts = (await one.hunks()).flatMap(({ id }) => one.parts(id));
      const ids = (verdict) => parts.filter((_, index) => verdicts[index % 30]! % 2 === verdict).map(({ id }) => id);
      await one.accept({ hunks: ids(1) });
      await other.reject({ hunks: ids(0) });
      assert.deepEqual([one.live(), one.proposed(), other.live()], [other.proposed(), { f: proposed }, { f: base }]);
      for (const at of [one, other]) {
        const goal = at.proposed();
        for (let left = await at.hunks(); left.length > 0; left = await at.hunks()) {
          assert.equal(new Set(left.map(({ id }) => id)).size, left.length);
          await at.accept({ hunks: [left.at(-1)!.id] });
        }
        assert.deepEqual(at.live(), goal);
      }
    }));

  it('the order of decisions does not matter', () =>
    holds(fc.tuple(textPair, numbers, numbers), async ([[base, proposed], verdicts, picks]) => {
      const atOnce = await desk({ f: base! }, { f: proposed! });
      const shown = await atOnce.hunks();
      await atOnce.accept({ hunks: shown.filter((_, index) => verdicts[index]! % 2).map(({ id }) => id) });
      await atOnce.reject();

      const at = await desk({ f: base! }, { f: proposed! });
      const left = shown.map((hunk, index) => ({ hunk, accepted: verdicts[index]! % 2 }));
      while (left.length > 0) {
        const hunks = await at.hunks();
        const sizes = (hunk) => [hunk.oldLines, hunk.newLines];
        assert.deepEqual(
          hunks.map(sizes),
          left.map(({ hunk }) => sizes(hunk)),
        );
        const index = picks[left.length]! % left.length;
        await at[left.splice(index, 1)[0]!.accepted ? 'accept' : 'reject']({ hunks: [hunks[index]!.id] });
      }
      assert.deepEqual([at.live(), at.proposed()], [atOnce.live(), atOnce.live()]);
    }));

  it('git apply of the patch gives proposed', () =>
    holds(projects, async ([base, proposed]) => {
      const at = await desk(base!, proposed);
      const patches = tempFolder();
      writeFiles(patches, { patch: Buffer.from(await at.patch()) });
      git(at.root, 'apply', '--allow-empty', join(patches, 'patch'));
      assert.deepEqual(contentsOf(at.root), proposed);
    }));

  it('each hunk names the newest step that wrote one of its lines, also across a rename', () =>
    holds(fc.array(fc.tuple(fc.nat(40), fc.nat(1), fc.boolean()), { maxLength: 8 }), async (steps) => {
      let lines = Array.from({ length: 40 }, (_, index) => `an original line, number ${index}\n`);
      let name = 'f';
      const at = await desk({ f: lines.join('') });
      for (const [index, [position, count, moves]] of steps.entries()) {
        const replaces = lines[position]?.startsWith('an') ? count : 0;
        lines = lines.toSpliced(position, replaces, `step ${index + 1}\n`);
        if (moves) name = 'g';
        at.propose({ [name]: lines.join('') });
      }
      for (const { kind, text, step } of await at.hunks()) {
        const written = [...text.matchAll(/^\+step (\d+)/gm)].map((match) => Number(match[1]));
        assert.equal(step, kind === 'rename' ? steps.findIndex(([, , moves]) => moves) + 1 : Math.max(...written));
      }
    }));

  const action = fc.tuple(
    fc.constantFrom(
      'agent',
      'agent',
      'agent',
      'user',
      'user',
      'sync',
      'accept',
      'accept',
      'reject',
      'undo',
      'resolve',
      'move',
    ),
    fc.nat(999),
    fc.nat(999),
  );

  it("whatever happens in whatever order, no line of the user's is lost and none of the agent's vanishes or doubles", () =>
    holds(fc.tuple(fc.array(action, { maxLength: 30, size: 'max' }), fc.boolean()), async ([actions, repetitive]) => {
      const start = (name) => Array.from({ length: 6 }, (_, n) => `${repetitive ? n % 2 : `${name} ${n}`}\n`).join('');
      const at = await desk({ f: start('f'), g: start('g') });
      const marks = (files: Contents | string[], who: string): string[] =>
        Object.values(files).flatMap((text) => text.match(new RegExp(`${who} \\d+;`, 'g')) ?? []);
      const [users, agents, everAccepted] = [new Set<string>(), new Set<string>(), new Set<string>()];
      /** Writes one new line, in place of an original one or between any two. */
      const write = (files: Contents, mark: string, where: number, how: number): Contents => {
        const name = Object.keys(files)[how % Object.keys(files).length]!;
        const lines = files[name]!.split(/(?<=\n)/);
        const index = where % (lines.length + 1);
        const count = how % 3 === 0 && !lines[index]?.includes(';') ? 1 : 0;
        return { [name]: lines.toSpliced(index, count, `${mark}\n`).join('') };
      };
      const displaced = async () => (await at.review()).conflicts.flatMap(({ after }) => (after ? at.text(after) : []));
      /** Runs a decision by which the user knowingly gives up what it takes out of the proposal and the conflicts. */
      const givingUp = async (decision: () => Promise<unknown>, allowed: (mark: string) => boolean) => {
        await decision().catch(unlessConflict);
        const left = marks([...Object.values(at.proposed()), ...(await displaced())], 'agent');
        for (const mark of agents) if (!left.includes(mark) && allowed(mark)) agents.delete(mark);
      };

      for (const [index, [verb, where, how]] of actions.entries()) {
        const { files, conflicts, undoable } = await at.review();
        const hunks = files.flatMap((file) => file.hunks);
        const [hunk, conflict] = [hunks[where % hunks.length], conflicts[where % conflicts.length]];
        const liveBefore = at.live();
        const empty = Object.keys(verb === 'user' ? liveBefore : at.proposed()).length === 0;
        if (verb === 'agent' && !empty) {
          at.propose({ ...at.proposed(), ...write(at.proposed(), `agent ${index};`, where, how) });
          agents.add(`agent ${index};`);
        } else if (verb === 'move' && !empty) {
          const [[, content], ...rest] = Object.entries(at.proposed()) as [[string, string]];
          at.propose({ ...Object.fromEntries(rest), [`moved${index}`]: content });
        } else if (verb === 'user' && !empty) {
          save(at.root, write(liveBefore, `user ${index};`, where, how));
          users.add(`user ${index};`);
        } else if (verb === 'sync') await at.sync();
        else if (verb === 'undo' && undoable.length > 0) await at.undo().catch(unlessConflict);
        else if (verb === 'accept' && hunk) {
          await at.accept({ hunks: [hunk.id] }).catch(unlessConflict);
          // The user may accept a hunk that shows the removal of their line.
          for (const mark of marks([hunk.text.replace(/^\+.*/gm, '')], 'user')) users.delete(mark);
        } else if (verb === 'reject' && hunk) {
          await givingUp(
            () => at.reject({ hunks: [hunk.id] }),
            (mark) => hunk.text.includes(mark),
          );
        } else if (verb === 'resolve' && conflict) {
          const choice = (['take', 'drop', 'redo'] as const)[how % 3]!;
          await givingUp(
            () => at.resolve(conflict.id, choice),
            // Taking a change gives up only those lines of the agent's that the user's folder had, or has.
            (mark) => choice !== 'take' || everAccepted.has(mark),
          );
        }

        const live = at.live();
        for (const mark of marks(live, 'agent')) everAccepted.add(mark);
        if (['agent', 'move', 'sync', 'reject', 'resolve'].includes(verb)) assert.deepEqual(live, liveBefore);
        for (const mark of users) assert.ok(marks(live, 'user').includes(mark), `${mark} is lost`);
        const known = marks([...Object.values(at.proposed()), ...Object.values(live), ...(await displaced())], 'agent');
        for (const mark of agents) assert.ok(known.includes(mark), `${mark} has vanished`);
        for (const text of Object.values(live)) {
          const all = marks([text], 'agent');
          assert.deepEqual(all, [...new Set(all)], 'a line was applied twice');
        }
      }
    }));
});
