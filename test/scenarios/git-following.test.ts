import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import type { Session } from '../../src/harness/harness';
import { git, tempFolder, writeFiles } from '../support/folders';
import { atHome, commitFiles, gitFolder, numbered, subjects, usersRepository } from '../support/repositories';
import { bash, endScenarios, eventsOf, scenario } from '../support/scenario';

const DISCARDS = 'it discards uncommitted changes of yours';
const TWO = "sed -i 's/^2$/two/' f";

async function started(command: string, root = usersRepository({ f: numbered(20), g: numbered(40) })) {
  const s = await scenario(root);
  const session = await s.create();
  const [output] = await s.act(session, bash(command));
  return { ...s, session, output, sync: () => session.execute({ type: 'sync' }) };
}

const flags = async (session: Session) =>
  Object.fromEntries((await session.review()).files.map(({ path, flag }) => [path, flag]));
const notes = (session: Session) =>
  eventsOf(session.events, 'note')
    .map(({ text }) => text)
    .join('\n');

describe('while the user uses git, a session', () => {
  afterEach(endScenarios);

  it('follows their commit, so that an undo of the agent’s reverts nothing of theirs', async () => {
    const { session, act, root } = await started(TWO);
    await session.execute({ type: 'accept' });
    const id = commitFiles(root, 'Mine', { added: '1\n' });
    assert.deepEqual(
      await act(session, bash('echo try >f; echo x >tmp; git checkout -q -- f; git clean -qfd; git rev-parse HEAD')),
      [id],
    );
    assert.deepEqual(await flags(session), {});
  });

  it('flags what discards their uncommitted work, and not what builds on it', async () => {
    const root = usersRepository({ f: numbered(20), g: numbered(20), added: numbered(9), gone: '1\n', plain: '2\n' });
    writeFiles(root, {
      f: numbered(20, { 9: 'mine' }),
      g: numbered(20, { 9: 'mine' }),
      added: `${numbered(9)}mine\n`,
      notes: 'mine\n',
    });
    fs.rmSync(join(root, 'gone'));
    const { session } = await started(
      `git checkout -q -- f added gone; git clean -qfd; ${TWO}; sed -i s/mine/ours/ g; rm plain`,
      root,
    );
    assert.deepEqual(await flags(session), {
      ...{ added: DISCARDS, f: DISCARDS, gone: DISCARDS, g: undefined, plain: undefined },
      notes: 'it deletes a file of yours that git has no copy of',
    });
    assert.deepEqual((await session.execute({ type: 'auto_accept' })).paths, ['g', 'plain']);
  });

  it('does not flag a line that only ends like the committed one, or an accept that was committed and undone', async () => {
    const root = usersRepository({ f: numbered(20), g: numbered(20) });
    writeFiles(root, { g: numbered(20, { 9: 'mine' }) });
    const { session } = await started(`${TWO}; sed -i s/mine/mine9/ g`, root);
    assert.deepEqual(await flags(session), { f: undefined, g: undefined });
    await session.execute({ type: 'accept', paths: ['f'] });
    git(root, 'commit', '-qm', 'Mine', 'f');
    await session.execute({ type: 'undo' });
    await session.execute({ type: 'sync' });
    assert.deepEqual(await flags(session), { f: undefined, g: undefined });
  });

  it('keeps that flag once they have committed the work, and flags what undoes their rename', async () => {
    const root = usersRepository({ f: numbered(20), g: numbered(40) });
    git(root, 'mv', 'g', 'g2');
    writeFiles(root, { f: numbered(20, { 9: 'mine' }), g2: numbered(40, { 9: 'mine' }) });
    const { session, sync, act } = await started('git reset -q --hard', root);
    assert.deepEqual(await flags(session), { f: DISCARDS, g: DISCARDS });
    git(root, 'mv', 'f', 'f2');
    commitFiles(root, 'Mine');
    await sync();
    const discarded = 'it discards changes of yours that were uncommitted at the time';
    assert.deepEqual(await flags(session), { f2: discarded, g: discarded });
    await session.execute({ type: 'reject' });
    await act(session, bash('sed -i s/mine/9/ f2'));
    assert.deepEqual(await flags(session), { f2: undefined });
  });

  it('flags the files of another commit that the agent has left checked out', async () => {
    const root = usersRepository({ f: numbered(20) });
    commitFiles(root, 'Mine', { f: numbered(20, { 9: 'mine' }) });
    const { session } = await started('git checkout -q HEAD~; echo 1 >new', root);
    const { f, new: added } = await flags(session);
    assert.deepEqual([/comes from another commit/.test(f!), added], [true, undefined]);
  });

  it('follows a new branch, and commits on a detached HEAD, without a question', async () => {
    const { session, act, root, read, sync } = await started(TWO);
    git(root, 'checkout', '--quiet', '-b', 'new');
    await session.execute({ type: 'accept' });
    assert.equal(read('f'), numbered(20, { 2: 'two' }));
    assert.deepEqual(await act(session, bash('git branch --show-current; echo 1 >a')), ['new']);
    git(root, 'checkout', '--quiet', '--detach');
    await sync();
    const id = commitFiles(root, 'Detached');
    assert.deepEqual((await session.execute({ type: 'accept' })).paths, ['a']);
    assert.deepEqual(await act(session, bash('git branch --show-current; git rev-parse HEAD')), [id]);
    assert.deepEqual(eventsOf(session.events, 'branch_switched'), []);
    assert.doesNotMatch(notes(session), /stays on/);
  });

  it('has its changes back after a stash, a sync and a pop', async () => {
    const root = usersRepository({ f: numbered(20) });
    writeFiles(root, { f: numbered(20, { 2: 'mine' }), loose: 'mine\n' });
    const { session, sync, act } = await started("sed -i 's/mine/ours/; s/^18$/eighteen/' f loose", root);
    const { files } = await session.review();
    git(root, 'stash', '--include-untracked');
    assert.equal((await sync()).conflicts, 2);
    git(root, 'stash', 'pop');
    await sync();
    const after = await session.review();
    assert.deepEqual([after.conflicts, after.files.map((file) => file.after)], [[], files.map((file) => file.after)]);
    assert.deepEqual(await act(session, bash('cat loose')), ['ours']);
  });

  it('follows a renamed file with its edits, its conflicts and its commits', async () => {
    const { session, root, read, sync, act } = await started(`${TWO}; git commit -qam Two; sed -i 's/^5$/five/' g`);
    writeFiles(root, { g: numbered(40, { 5: 'mine' }) });
    await sync();
    git(root, 'mv', 'f', 'f2');
    git(root, 'mv', 'g', 'g2');
    commitFiles(root, 'Rename', { f2: numbered(20, { 15: 'mine' }) });
    assert.deepEqual((await session.execute({ type: 'accept' })).paths, ['f2']);
    const [conflict] = (await session.review()).conflicts;
    await session.execute({ type: 'resolve_conflict', id: conflict.id, choice: 'take' });
    assert.deepEqual([read('f2'), Object.keys(await flags(session))], [numbered(20, { 2: 'two', 15: 'mine' }), ['g2']]);
    assert.deepEqual(await act(session, bash('git log -2 --format=%s; git show --format= --name-only')), [
      'Two\nRename\nf2',
    ]);
  });

  it('rebases the agent’s commits on what they pull, and drops those that they have committed themselves', async () => {
    const origin = usersRepository({ f: numbered(20) });
    const root = join(tempFolder(), 'clone');
    git(origin, 'clone', '--quiet', origin, root);
    const { session, act } = await started(`${TWO}; git commit -qam Two; echo 1 >a; git add a; git commit -qm A`, root);
    commitFiles(origin, 'Pulled', { f: numbered(20, { 18: 'pulled' }) });
    git(root, 'pull', '--quiet', '--ff-only');
    const look = bash('git log --format=%s; git status --short --branch');
    assert.deepEqual(await act(session, look), ['A\nTwo\nPulled\nStart\n## main...origin/main [ahead 2]']);
    await session.execute({ type: 'accept', paths: ['f'] });
    commitFiles(root, 'By hand');
    assert.deepEqual(await act(session, look), ['A\nBy hand\nPulled\nStart\n## main...origin/main [ahead 2]']);
    assert.deepEqual(
      (await session.review()).commits!.commits.map(({ message }) => message),
      ['A'],
    );
  });

  it('stops at a branch where its changes conflict, and runs no turn on the old copy', async () => {
    const { session, root, model, sync } = await started(TWO);
    git(root, 'switch', '--quiet', '--create', 'other');
    commitFiles(root, 'Theirs', { f: numbered(20, { 2: 'zwei' }) });
    const requests = model.requests.length;
    const { problem } = await session.execute({ type: 'send', text: 'Go on.' });
    assert.match(problem!.message, /works on main, and the folder is now on other, where its changes conflict/);
    assert.equal(model.requests.length, requests);
    await assert.rejects(session.execute({ type: 'accept' }), { code: 'conflict' });
    git(root, 'switch', '--quiet', 'main');
    assert.deepEqual(
      [await sync(), Object.keys(await flags(session))],
      [{ changed: 0, conflicts: 0, paused: false }, ['f']],
    );
  });

  describe('in the middle of', () => {
    const STATE = 'git status | head -4; git ls-files --unmerged; git diff';
    const resolve = (text: string) => `sed -i '/^<<<<<<</,/^>>>>>>>/c${text}' f`;

    function diverged(): string {
      const root = usersRepository({ f: numbered(20) });
      git(root, 'switch', '--quiet', '--create', 'feature');
      commitFiles(root, 'Two', { f: numbered(20, { 2: 'two' }) });
      commitFiles(root, 'Eighteen', { f: numbered(20, { 2: 'two', 18: 'eighteen' }) });
      git(root, 'switch', '--quiet', 'main');
      commitFiles(root, 'German', { f: numbered(20, { 2: 'zwei', 18: 'achtzehn' }) });
      git(root, 'switch', '--quiet', 'feature');
      return root;
    }
    const stateOf = (root: string) =>
      [
        git(root, '--no-optional-locks', 'status').split('\n').slice(0, 4).join('\n'),
        atHome(root, 'ls-files', '--unmerged'),
        atHome(root, 'diff'),
      ].join('\n');

    it('a rebase, sees each step with its stages, and resolves one after another', async () => {
      const root = diverged();
      assert.throws(() => git(root, 'rebase', 'main'));
      const [first, before] = [stateOf(root), gitFolder(root)];
      const { session, act, output, read } = await started(`${STATE}; ${resolve('two, zwei')}; git add f`, root);
      assert.equal(output, first);
      assert.match(notes(session), /middle of a rebase.*conflicts in f/);
      await assert.rejects(session.execute({ type: 'commit' }), { nextStep: /git rebase --continue/ });
      assert.match((await session.execute({ type: 'accept' })).warnings.join(), /git rebase --continue/);
      assert.deepEqual(gitFolder(root), before);

      const goOn = () => (git(root, 'add', 'f'), git(root, '-c', 'core.editor=true', 'rebase', '--continue'));
      assert.throws(goOn);
      assert.deepEqual(await act(session, bash(`${STATE}; ${resolve('both')}`)), [stateOf(root)]);
      await session.execute({ type: 'accept' });
      goOn();
      assert.deepEqual(
        [read('f'), subjects(root)],
        [numbered(20, { 2: 'two, zwei', 18: 'both' }), ['Eighteen', 'Two', 'German', 'Start']],
      );
      assert.deepEqual(await act(session, bash('git status')), [
        'On branch feature\nnothing to commit, working tree clean',
      ]);
      assert.deepEqual(eventsOf(session.events, 'branch_switched'), []);
    });

    it('a rebase, flags the files if the agent went past the step', async () => {
      const root = diverged();
      assert.throws(() => git(root, 'rebase', 'main'));
      const step = `${resolve('both')}; git add f; git rebase --continue`;
      const { session } = await started(`${step}; ${step}`, root);
      assert.match((await flags(session)).f!, /belongs on a new branch/);
      await session.execute({ type: 'commit', branch: 'done' });
      assert.deepEqual(
        [git(root, 'show', 'done:f'), subjects(root, 'done')],
        [numbered(20, { 2: 'both', 18: 'both' }), ['Eighteen', 'Two', 'German', 'Start']],
      );
    });

    it('a merge, flags markers that are left, and goes on after the user’s commit', async () => {
      const root = diverged();
      assert.throws(() => git(root, 'merge', 'main'));
      const expected = stateOf(root);
      const { session, act, output } = await started(`${STATE}; sed -i '2,6cboth' f`, root);
      assert.deepEqual([output, await flags(session)], [expected, { f: 'it still has conflict markers' }]);
      await act(session, bash("sed -i '/^[<>]/d; 1a =======' f"));
      assert.deepEqual(await flags(session), { f: 'it still has conflict markers' });
      await act(session, bash(`git checkout --merge f; ${resolve('both')}; git commit -qam Merged`));
      assert.deepEqual((await session.execute({ type: 'accept' })).paths, ['f']);
      const id = commitFiles(root, 'Merge');
      assert.deepEqual(await act(session, bash('git rev-parse HEAD; git status --short')), [id]);
      assert.equal((await session.review()).commits, undefined);
    });
  });
});
