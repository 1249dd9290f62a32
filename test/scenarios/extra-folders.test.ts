import assert from 'node:assert/strict';
import { chmodSync, existsSync, mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { gitProject, snapshotFolder, tempFolder, writeFiles, type Files } from '../support/folders';
import { SANDBOXES } from '../support/sandbox';
import { bash, call, endScenarios, eventsOf, say, scenario } from '../support/scenario';

const LIST = 'cd /extra && find . -mindepth 1 | LC_ALL=C sort | xargs';

function folderNamed(name: string, files: Files): string {
  const path = join(tempFolder(), name);
  mkdirSync(path);
  writeFiles(path, files);
  return path;
}

describe('added folders', () => {
  afterEach(endScenarios);

  for (const sandbox of SANDBOXES) {
    it(`can be read and not changed, hold no secret, and follow the user's edits (${sandbox})`, async () => {
      const lib = folderNamed('lib', {
        'a.txt': 'needle\n',
        'old/b.txt': 'b\n',
        'run.sh': '#!/bin/sh\necho ran\n',
        '.env': 'TOKEN=hunter2hunter2\n',
        '.gitignore': 'out\n',
        'out/built': '',
      });
      chmodSync(join(lib, 'run.sh'), 0o755);
      symlinkSync('a.txt', join(lib, 'link'));
      const before = snapshotFolder(lib);
      const s = await scenario(gitProject({ 'own.txt': 'own\n' }), { sandbox });
      Object.assign(s.settings, { addDirs: [lib, folderNamed('lib', {}), lib] });
      const session = await s.create();
      const [listed, read, found, ran, refused, written, patched, started] = await s.act(
        session,
        bash(LIST),
        call('read', { path: '/extra/lib/link' }),
        call('search', { pattern: 'needle|hunter', path: '/extra' }),
        bash('/extra/lib/run.sh'),
        bash('cd /extra/lib; echo x >>a.txt; touch new; rm a.txt; chmod 777 a.txt; mkdir ../more'),
        call('write', { path: '/extra/lib/new/c.txt', content: 'c\n' }),
        call('edit', { path: '/extra/lib/a.txt', old_text: 'needle', new_text: 'pin' }),
        call('bash', { command: 'tail -f /dev/null', background: true }),
      );
      assert.equal(
        listed,
        './lib ./lib-2 ./lib/.gitignore ./lib/a.txt ./lib/link ./lib/old ./lib/old/b.txt ./lib/run.sh',
      );
      assert.match(read!, /needle/);
      assert.equal(found, '/extra/lib/a.txt:1:needle');
      assert.equal(ran, 'ran');
      assert.equal(refused!.match(/Read-only file system/g)?.length, 5, refused);
      for (const result of [written, patched]) assert.match(result!, /The folders in \/extra are read-only/);
      assert.deepEqual((await session.review()).files, []);
      assert.deepEqual(snapshotFolder(lib), before);
      assert.match(session.requestBody(1), /- \/extra\/lib, with secrets withheld: \.env\\n- \/extra\/lib-2\\n/);
      const notices = () => eventsOf(session.events, 'notice').filter(({ text }) => text.includes('/extra'));
      assert.ok(notices()[0]!.text.includes(`${lib} as /extra/lib, with secrets withheld: .env`));

      for (const path of ['old', 'run.sh', 'link']) rmSync(join(lib, path), { recursive: true });
      writeFiles(lib, { 'a.txt': 'edited\n', old: 'a file now\n', 'link/c.txt': '' });
      const job = /job (\w+)/.exec(started!)![1];
      const [again, jobs] = await s.act(
        session,
        bash(`${LIST}; cat lib/a.txt lib/old`),
        call('jobs', { id: job, stop: true }),
      );
      assert.equal(
        again,
        './lib ./lib-2 ./lib/.gitignore ./lib/a.txt ./lib/link ./lib/link/c.txt ./lib/old\nedited\na file now',
      );
      assert.match(jobs!, /stopped/i);
      assert.equal(notices().length, 1);
      assert.match(eventsOf(session.events, 'note').at(-1)!.text, /^These files have changed: \/extra\/lib\/a\.txt/);
    });
  }

  it("reach a new sandbox, a subagent, a fork and a replay after a clean-up, but not the checks' sandbox", async () => {
    const lib = folderNamed('lib', { 'deep/a.txt': 'first\n' });
    const s = await scenario(gitProject({ 'own.txt': 'own\n' }), { sandbox: 'local' });
    const copy = (to: string) => bash(`cp /extra/lib/deep/a.txt ${to}`);
    Object.assign(s.settings, { addDirs: [lib], subagents: true, checks: ['test ! -e /extra/lib'] });
    const first = await s.create();
    await s.act(first, call('agent', { task: 'Copy it', kind: 'writer' }), copy('child.txt'), say('Copied.'));
    assert.match(JSON.stringify(eventsOf(first.subagentEvents('a1'), 'note')), /\/extra\/lib/);
    assert.equal((await first.checks()).verdict, 'passed');
    await first.close();
    await s.backend.remove(first.id);

    writeFiles(lib, { 'deep/a.txt': 'second\n' });
    const session = await s.open();
    await s.act(session, copy('resumed.txt'));
    assert.match((await session.patch()).toString(), /child\.txt\n[^]*\+first\n[^]*resumed\.txt\n[^]*\+second\n/);
    await session.close();
    const fork = await s.harness.fork(session.id, { step: 1 }, session.settings);
    assert.deepEqual(await s.act(fork, bash('cat /extra/lib/deep/a.txt')).finally(() => fork.close()), ['second']);

    rmSync(lib, { recursive: true });
    await s.harness.cleanUp({});
    const replay = await s.harness.replay(session.id, { signal: new AbortController().signal, onProgress() {} });
    assert.deepEqual([replay.same, replay.calls, replay.warnings], [true, 2, []]);
  });

  it('come from --add-dir, leave out the project, and can be taken away', async () => {
    const outer = folderNamed('my repo', { 'app/own.txt': '', 'app/sub/a.txt': '', 'docs/guide.md': '' });
    const s = await scenario(join(outer, 'app'), { sandbox: 'local' });
    s.model.push(bash(LIST), say('Done.'), bash('ls /extra'), say('Done.'));
    const flags = ['--cwd', 'sub/..', '--add-dir', '..', '--add-dir', 'sub'];
    const run = await s.cli('run', ...s.flags, ...flags, 'Go.');
    assert.match(
      s.model.requests.at(-1)!.lastToolResult!,
      /^\.\/my-repo \.\/my-repo\/docs \.\/my-repo\/docs\/guide\.md\n/,
    );
    assert.match(run.stderr, /as \/extra\/my-repo, without app\/ \(the project itself\)/);
    assert.match(run.stderr, /sub is not added, since it is part of the project/);

    const next = await s.cli('resume', 'last', '--no-add-dir', 'Go on.');
    assert.match(next.stderr, /can no longer read other folders/);
    assert.match(s.model.requests.at(-1)!.lastToolResult!, /No such file/);
  });

  it('are refused before a session is made, if they are missing or private', async () => {
    const s = await scenario(gitProject({ 'own.txt': '' }), { sandbox: 'local' });
    const other = gitProject({ 'a.txt': '' });
    symlinkSync(homedir(), join(other, 'home'));
    for (const [path, message] of [
      [join(other, 'missing'), /there is no such folder/],
      [join(other, 'a.txt'), /it is not a folder/],
      [join(other, '.git'), /inside \.git/],
      [join(other, 'home'), /your home folder/],
      [dirname(homedir()), /your home folder/],
      [s.home, /Belay's store/],
    ] as const)
      await assert.rejects(s.harness.create(s.root, { ...s.settings, addDirs: [path] }), {
        code: 'no_folder',
        message,
      });
    assert.equal(existsSync(join(s.home, 'sessions')), false);
  });

  it("cannot come from the project's config, and cost no word without any", async () => {
    const lib = folderNamed('lib', { 'a.txt': '' });
    const config = JSON.stringify({ addDirs: [lib] });
    const s = await scenario(gitProject({ '.belay/config.json': config }), { sandbox: 'local' });
    const session = await s.create();
    await session.execute({ type: 'send', text: 'Go.', trustProject: true });
    assert.match(session.lastProblem!.message, /addDirs/);
    rmSync(join(s.root, '.belay'), { recursive: true });
    assert.match((await s.act(session, bash('ls /extra')))[0]!, /No such file/);
    assert.doesNotMatch(session.requestBody(1), /\/extra/);
  });
});
