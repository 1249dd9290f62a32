import assert from 'node:assert/strict';
import { gitProject } from '../support/folders';
import { bash, call, endScenarios, eventsOf, say, scenario } from '../support/scenario';

describe('work that stays in the sandbox', () => {
  afterEach(endScenarios);

  it('names what the shell creates under an ignored path, but no build output, cache or package', async () => {
    const { create, act } = await scenario(
      gitProject({
        '.gitignore': 'lib/\ndist/\ndata/\n*.log\n*.local.js\n',
        'build.sh': 'mkdir -p dist node_modules/p; touch dist/a.js node_modules/p/index.js npm.log\n',
      }),
    );
    const session = await create();
    const rows = async () => (await session.review()).undelivered.map(({ path }) => path).sort();
    await act(
      session,
      bash('sh build.sh; mkdir -p src/lib; for n in u v; do echo 1 > src/lib/$n.js; done; echo 1 > a.local.js'),
      bash('mkdir data; for n in $(seq 300); do touch data/$n.csv dist/$n.js; done; echo 1 > dist/by-hand.js'),
      bash('true'),
    );
    assert.deepEqual(await rows(), ['a.local.js', 'data/', 'dist/by-hand.js', 'src/lib/u.js', 'src/lib/v.js']);
    const notes = eventsOf(session.events, 'note').filter(({ source }) => source === 'undelivered');
    assert.equal(notes.length, 2);
    assert.match(notes[0]!.text, /^src\/lib\/u\.js: the project's ignore rules cover it$/m);
    assert.match(notes[1]!.text, /^data\/: .* \(300 new files, such as data\/\d+\.csv\)$/m);

    await act(session, bash('mv src/lib/u.js src/u.js; rm -r data'));
    assert.deepEqual(await rows(), ['a.local.js', 'dist/by-hand.js', 'src/lib/v.js']);
  });

  it('names supposed build output that lies among source or that a change refers to', async () => {
    const { create, act } = await scenario(
      gitProject({
        '.gitignore': 'build/\n',
        'src/pkg/package.json': '{}\n',
        'make.sh': 'for d in src src/pkg . tools; do mkdir -p $d/build; touch $d/build/$(basename $d .)x.js; done\n',
        'more.sh': 'touch build/early.js build/late.py build/unused.js\n',
      }),
    );
    const session = await create();
    await act(
      session,
      bash(`echo "require('./build/early')" > a.js; echo build/unused.js > README.md`),
      bash('sh make.sh; sh more.sh'),
      bash('echo "from build import late" > b.py'),
    );
    const paths = ['build/early.js', 'build/late.py', 'src/build/srcx.js'];
    assert.deepEqual((await session.review()).undelivered.map(({ path }) => path).sort(), paths);
    const notes = eventsOf(session.events, 'note').map(({ text }) => text);
    for (const path of paths) assert.ok(notes.join().includes(path), path);
  });

  it('flags a deletion that was a move to a place which is not delivered, and --accept keeps the file', async () => {
    const names = ['release.sh', 'edited', 'renamed', 'copied', 'config', 'packaged', 'outside', 'patched', 'tools/a'];
    names.push('looped', 'tarred');
    const files = Object.fromEntries([...names, 'unwanted', 'asset'].map((name) => [name, `${name}\n`]));
    const { cli, flags, model, open, read } = await scenario(
      gitProject({ ...files, '.gitignore': 'build/\n*.bak\n', 'build.sh': 'mkdir build; cp asset build/\n' }),
    );
    model.push(
      bash('sh build.sh'),
      bash('mv release.sh tools build/; mv edited build/; echo more >> build/edited; cp copied copied.bak'),
      bash('rm copied unwanted asset; cat renamed > build/other; rm renamed; cp config .env'),
      bash('rm config; mkdir node_modules; mv packaged node_modules/; mv outside /tmp/kept'),
      bash('echo new >> patched; gzip -c patched > build/patched.gz; rm patched'),
      bash('for f in loop*; do (echo "# archived"; cat $f) > build/$f; rm $f; done; tar czf build/old.tgz tarred'),
      bash('rm tarred'),
      call('read', { path: 'build.sh' }),
      say('Done.'),
    );
    const { stderr } = await cli('run', 'Tidy up.', ...flags, '--accept');
    assert.match(stderr, /release\.sh.*it seems to have been moved to build\/release\.sh, which is not delivered/);
    const session = await open();
    const { files: pending } = await session.review();
    assert.deepEqual(Object.fromEntries(pending.map(({ path, flag }) => [path, /moved to (\S+),/.exec(flag!)?.[1]])), {
      'release.sh': 'build/release.sh',
      'tools/a': 'build/tools/a',
      edited: 'build/edited',
      copied: 'copied.bak',
      renamed: 'build/other',
      config: '.env',
      packaged: 'node_modules/',
      outside: '/tmp/kept',
      patched: 'build/patched.gz',
      looped: 'build/looped',
      tarred: 'build/old.tgz',
    });
    for (const name of names) assert.equal(read(name), `${name}\n`);
    for (const name of ['unwanted', 'asset']) assert.throws(() => read(name), /ENOENT/);
    assert.ok(eventsOf(session.events, 'note').some(({ text }) => text.includes('release.sh -> build/release.sh')));
  });
});
