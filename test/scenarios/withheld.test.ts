import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Session } from '../../src/harness/session/api';
import { gitProject, snapshotFolder, writeFiles } from '../support/folders';
import { bash, call, endScenarios, eventsOf, say, scenario } from '../support/scenario';

const pending = async (session: Session) =>
  (await session.review()).files.map(({ status, path }) => `${status} ${path}`);
const storeHolds = (home: string, text: string) =>
  Object.values(snapshotFolder(home)).some((entry) => 'bytes' in entry && entry.bytes.includes(text));

describe('what stays out of the copy, and out of a bulk accept', () => {
  afterEach(endScenarios);

  it('hides nothing behind an edited .gitignore, and says which ignored files are not delivered', async () => {
    const { create, act, model } = await scenario(gitProject({ '.gitignore': 'dist/\n', a: '1\n' }));
    const session = await create();
    await act(
      session,
      bash('echo "*" >.gitignore; echo 2 >a; echo 1 >hidden; mkdir dist; echo 1 >dist/built'),
      call('write', { path: 'dist/written', content: '1' }),
    );
    assert.deepEqual(await pending(session), ['modified .gitignore', 'modified a', 'added hidden']);
    assert.deepEqual(
      (await session.review()).undelivered.map(({ path }) => path),
      ['dist/written'],
    );
    await act(session);
    assert.match(JSON.stringify(model.requests.at(-1)), /will not reach the user:\\+ndist\/written/);
  });

  it('keeps pending work in review when it becomes ignored', async () => {
    const root = gitProject({ '.gitignore': '' });
    writeFiles(root, { 'out/edited': '1\n', 'out/removed': 'gone\n', 'out/idle': 'idle\n' });
    const { create, act, read, home } = await scenario(root);
    const session = await create();
    await act(session, bash('echo out/ >.gitignore; echo 2 >out/edited; rm out/removed; echo new >out/added'));
    await session.execute({ type: 'accept', paths: ['.gitignore'] });
    writeFiles(root, { 'out/later': 'private-later' });

    assert.deepEqual(await act(session, bash('echo more >>out/added; echo 3 >out/edited; ls out')), ['added\nedited']);
    assert.deepEqual(await pending(session), ['added out/added', 'modified out/edited', 'deleted out/removed']);
    assert.deepEqual((await session.review()).conflicts, []);
    await session.execute({ type: 'accept' });
    await act(session, bash('true'));
    assert.deepEqual(await pending(session), []);
    assert.deepEqual(['out/added', 'out/edited', 'out/idle'].map(read), ['new\nmore\n', '3\n', 'idle\n']);
    assert.ok(!storeHolds(home, 'private-later'));
  });

  it("merges the sandbox's own file with the user's when a rule stops hiding both", async () => {
    const root = gitProject({ '.gitignore': 'out/\n', 'out/both': 'mine\n', 'out/mine': 'mine\n' });
    const { create, act, read } = await scenario(root);
    const session = await create();
    await act(session, bash('mkdir out; echo theirs | tee out/both >out/theirs'));
    writeFiles(root, { '.gitignore': '' });
    assert.deepEqual(await act(session, bash('cat out/both out/mine')), ['mine\nmine']);
    assert.deepEqual(await pending(session), ['added out/theirs']);
    assert.deepEqual(
      (await session.review()).conflicts.map(({ path }) => path),
      ['out/both'],
    );
    assert.equal(read('out/both'), 'mine\n');
  });

  it('lets no secret into the sandbox or the store, and none back', async () => {
    const key = `-----BEGIN ${'PRIVATE'} KEY-----\nhush-hush\n`;
    const root = gitProject({
      '.env': 'A=hush-hush\n',
      '.env.example': 'A=\n',
      'tls.pem': key,
      '.npmrc': 'a=1\n\nb=1\n',
    });
    const { create, act, home } = await scenario(root);
    const session = await create();
    const command = 'ls -A; echo A=1 >.env; echo plain >tls.pem; sed -i s/a=1/a=2/ .npmrc';
    assert.deepEqual(await act(session, bash(command)), ['.env.example\n.git\n.npmrc']);
    writeFiles(root, { '.npmrc': 'a=1\n\nb=1\n_authToken=hush-hush\n' });
    const before = snapshotFolder(root);
    assert.deepEqual(await act(session, bash('grep -rc hush-hush . | grep -vc :0; true')), ['0']);

    const { skipped, undelivered } = await session.review();
    assert.deepEqual(
      skipped.map(({ path }) => path),
      ['.env', '.npmrc', 'tls.pem'],
    );
    assert.deepEqual(undelivered, [{ path: '.env', reason: 'withheld as a secret' }]);
    for (const path of ['.npmrc', 'tls.pem'])
      await assert.rejects(session.execute({ type: 'accept', paths: [path] }), /holds a secret/);
    assert.deepEqual(snapshotFolder(root), before);
    assert.ok(!storeHolds(home, '=hush-hush') && !storeHolds(home, '\nhush-hush'));
    assert.deepEqual(eventsOf(session.events, 'accepted'), []);
  });

  it('accepts a flagged file only by name, and reports names that clash elsewhere', async () => {
    const command = `mkdir -p .vscode .github/workflows; echo 1 >.vscode/tasks.json; echo 2 >.github/workflows/ci.yml
      ln -s /elsewhere link; : >.gitignore; echo 3 >README; echo 4 >aux.c; echo 5 >plain`;
    const root = gitProject({ '.gitignore': 'private/\n', Readme: '' });
    const { cli, flags, open } = await scenario(root, { script: [bash(command), say('Done.')] });
    const run = await cli('run', 'go', ...flags, '--accept');
    assert.match(
      run.stdout + run.stderr,
      /"README" and "Readme" are the same name[^]*Windows reserves the name "aux.c"/,
    );
    assert.ok(existsSync(join(root, 'plain')));

    const session = await open();
    const { files } = await session.review();
    const paths = files.map(({ path }) => path);
    assert.deepEqual(paths, ['.github/workflows/ci.yml', '.gitignore', '.vscode/tasks.json', 'link']);
    const hunks = files.flatMap((file) => file.hunks.map(({ id }) => id));
    for (const selection of [{}, { paths: ['.vscode', '.github'] }, { paths, bulk: true }, { hunks, bulk: true }])
      assert.deepEqual((await session.execute({ type: 'accept', ...selection })).paths, []);
    assert.deepEqual((await session.execute({ type: 'accept', paths: ['link'] })).paths, ['link']);
  });
});
