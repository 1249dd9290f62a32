import assert from 'node:assert/strict';
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Session } from '../../src/harness/harness';
import { belay } from '../support/cli';
import { git, gitProject, snapshotFolder, writeFiles } from '../support/folders';
import { SANDBOXES } from '../support/sandbox';
import { bash, call, endScenarios, outputSeen, scenario, type Scenario } from '../support/scenario';

const FIVE = 'a\nb\nc\nd\ne\n';
const waitFor = (path: string): string => `until [ -e ${path} ]; do sleep 0.02; done`;

for (const sandbox of SANDBOXES)
  describe(`review, while the user and the agent both work, in the ${sandbox} sandbox`, () => {
    let world: Scenario;
    let session: Session;
    const save = (files: Record<string, string>) => writeFiles(world.root, files);
    const run = async (command: string, on = session) => (await world.act(on, bash(command)))[0]!.trimEnd();
    const hunkIds = async () => (await session.review()).files.flatMap(({ hunks }) => hunks.map(({ id }) => id));
    const toldSince = (count: number) =>
      session.events.slice(count).flatMap((event) => (event.type === 'note' ? event.source : []));

    before(async () => {
      world = await scenario(gitProject({ README: 'A project.\n' }), { sandbox });
      session = await world.create();
    });
    afterEach(() => session.execute({ type: 'reject' }));
    after(endScenarios);

    it('follows rejections from a terminal while a listener reads the review', async () => {
      const unsubscribe = session.subscribe(({ type }) => type === 'review_changed' && void session.review());
      for (const name of ['one', 'two', 'three']) {
        await run(`echo new >${name}`);
        assert.equal((await world.cli('reject', 'last')).status, 0);
        assert.deepEqual([await hunkIds(), session.damage], [[], []]);
      }
      unsubscribe();
      const reopened = await world.open();
      assert.deepEqual([reopened.events.length, reopened.damage], [session.events.length, []]);
    });

    it("merges an accept with the user's edit, and the copy learns of it", async () => {
      save({ merge: FIVE });
      await run('sed -i s/e/E/ merge');
      save({ merge: 'A\nb\nc\nd\ne\n' });
      await session.execute({ type: 'accept' });
      assert.equal(world.read('merge'), 'A\nb\nc\nd\nE\n');
      assert.equal(await run('cat merge'), 'A\nb\nc\nd\nE');
    });

    it('writes nothing over an overlap or a deletion, until the conflict is taken and accepted', async () => {
      save({ both: FIVE, deleted: FIVE });
      await run('sed -i s/e/E/ both deleted');
      save({ both: 'a\nb\nc\nd\nmine\n' });
      rmSync(join(world.root, 'deleted'));
      const before = snapshotFolder(world.root);
      await assert.rejects(session.execute({ type: 'accept' }), {
        code: 'conflict',
        message: /same lines.*deleted from your folder/,
      });
      const [both, deleted] = (await session.review()).conflicts;
      await session.execute({ type: 'resolve_conflict', id: both!.id, choice: 'take' });
      await session.execute({ type: 'resolve_conflict', id: deleted!.id, choice: 'drop' });
      assert.deepEqual(snapshotFolder(world.root), before);
      await session.execute({ type: 'accept' });
      assert.deepEqual([world.read('both'), existsSync(join(world.root, 'deleted'))], ['a\nb\nc\nd\nE\n', false]);
    });

    it('writes exactly the accepted bytes, and tells the model when a save reformats them', async () => {
      await world.act(session, call('write', { path: 'format.js', content: "let s='a'  \n" }));
      await session.execute({ type: 'accept' });
      assert.equal(world.read('format.js'), "let s='a'  \n");
      const count = session.events.length;
      save({ 'format.js': 'let s = "a";\n' });
      assert.equal(await run('cat format.js'), 'let s = "a";');
      assert.deepEqual(toldSince(count), ['sync']);
    });

    it('takes an accept and a rejection while a command runs', async () => {
      save({ busy: FIVE });
      await run('sed -i "s/a/A/; s/e/E/" busy');
      const [count, started] = [session.events.length, outputSeen(session, 'started')];
      // The command ends only once the rejection has reached the sandbox.
      const turn = run('echo started; while grep -q E busy; do sleep 0.02; done; sed -i s/c/C/ busy');
      await started;
      const [first, second] = await hunkIds();
      await session.execute({ type: 'accept', hunks: [first!] });
      await session.execute({ type: 'reject', hunks: [second!] });
      await turn;
      assert.equal(world.read('busy'), 'A\nb\nc\nd\ne\n');
      assert.equal(await run('cat busy'), 'A\nb\nC\nd\ne');
      assert.deepEqual(toldSince(count), ['rejection']);
    });

    it("keeps a rejection, and a background writer's change that the host had not seen", async () => {
      save({ race: FIVE });
      await run(`sed -i s/a/A/ race; (${waitFor('/tmp/go')}; echo late >>race; touch /tmp/written) >/dev/null 2>&1 &`);
      if (sandbox === 'local') writeFiles(join(world.home, 'copies', session.id), { 'tmp/go': '' });
      await world.sandboxHas(session.id, '../tmp/written', 'touch /tmp/go');
      await session.execute({ type: 'reject' });
      assert.equal(await run('cat race'), `${FIVE}late`);
      assert.deepEqual(
        (await session.review()).files[0]!.hunks.map(({ text }) => text),
        ['+late'],
      );
    });

    it('accepts only what was shown, and nothing if some of that has changed', async () => {
      save({ shown: FIVE });
      await run('sed -i s/a/A/ shown');
      const first = await hunkIds();
      await run('sed -i s/e/E/ shown; echo x >unseen');
      const second = await hunkIds();
      await run('echo y >unseen');
      await assert.rejects(session.execute({ type: 'accept', hunks: second, bulk: true }), { code: 'stale_hunk' });
      assert.equal(world.read('shown'), FIVE);
      await session.execute({ type: 'accept', hunks: first, bulk: true });
      assert.deepEqual([world.read('shown'), existsSync(join(world.root, 'unseen'))], ['A\nb\nc\nd\ne\n', false]);
    });

    it("merges the user's edit of a proposal with the agent's later change", async () => {
      save({ revised: FIVE });
      await run('sed -i s/a/A/ revised');
      const from = (await session.review()).files[0]!.after!.hash;
      await run('sed -i s/e/E/ revised');
      await session.execute({ type: 'edit_proposal', path: 'revised', from, bytes: Buffer.from('mine\nb\nc\nd\ne\n') });
      assert.equal(await run('cat revised'), 'mine\nb\nc\nd\nE');
      await session.execute({ type: 'accept' });
      assert.equal(world.read('revised'), 'mine\nb\nc\nd\nE\n');
    });

    it('lets two sessions accept into one file at once, from two processes with no engine', async () => {
      save({ common: FIVE });
      const second = await world.create();
      await run('sed -i s/a/A/ common');
      await run('sed -i s/e/E/ common', second);
      const env = { BELAY_HOME: world.home, DOCKER_HOST: `unix://${world.home}/no-engine.sock` };
      const results = await Promise.all(
        [session, second].map(({ id }) => belay(['accept', id], { cwd: world.root, env })),
      );
      for (const { status, stderr } of results) assert.equal(status, 0, stderr);
      assert.equal(world.read('common'), 'A\nb\nc\nd\nE\n');
      assert.equal(await run('cat common'), 'A\nb\nc\nd\nE');
    });

    it("leaves the user's later files and commits alone on undo and reject-all", async () => {
      save({ work: FIVE });
      await run('sed -i s/a/A/ work; echo new >added');
      await session.execute({ type: 'accept' });
      save({ 'notes.md': 'mine\n', 'data/x': 'x\n', '.gitignore': 'data/\n', committed: 'c\n' });
      git(world.root, 'add', 'committed');
      git(world.root, 'commit', '--message', 'Mine');
      const { added, work, ...others } = snapshotFolder(world.root);
      assert.ok(added);
      await session.execute({ type: 'sync' });
      await session.execute({ type: 'undo' });
      await session.execute({ type: 'reject' });
      assert.deepEqual(snapshotFolder(world.root), { ...others, work: { ...work, bytes: Buffer.from(FIVE) } });
    });

    it('pauses on a branch where the changes conflict, goes on when the folder is back, and follows when asked', async () => {
      save({ branched: FIVE });
      await run('sed -i "s/a/A/; s/c/C/" branched');
      const [first] = await hunkIds();
      git(world.root, 'switch', '--create', 'other');
      save({ branched: 'theirs\nb\nc\nd\ne\n' });
      await assert.rejects(session.execute({ type: 'accept' }), { code: 'conflict', message: /now on other/ });
      assert.deepEqual((await session.review()).branchSwitch, { from: 'main', to: 'other' });
      git(world.root, 'switch', 'main');
      save({ branched: FIVE });
      await session.execute({ type: 'accept', hunks: [first!] });

      git(world.root, 'switch', 'other');
      save({ branched: 'A\nb\ntheirs\nd\ne\n' });
      assert.equal((await session.execute({ type: 'sync' })).paused, true);
      assert.equal((await session.execute({ type: 'sync', followBranch: true })).conflicts, 1);
      await session.execute({ type: 'reject' });
      assert.equal(await run('cat branched'), 'A\nb\ntheirs\nd\ne');
    });
  });
