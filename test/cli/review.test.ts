import assert from 'node:assert/strict';
import { git, gitProject, writeFiles } from '../support/folders';
import { bash, call, endScenarios, say, scenario } from '../support/scenario';

describe('review in a terminal', () => {
  afterEach(endScenarios);

  async function start(files, ...script) {
    const world = await scenario(gitProject(files), { script });
    /** Runs a command that must end with this status, and gives what it printed. */
    async function exits(status: number, ...args: string[]) {
      const result = await world.cli(...args);
      assert.equal(result.status, status, `${args.join(' ')}\n${result.stdout}${result.stderr}`);
      return result;
    }
    return { ...world, exits };
  }

  function found(text: string, pattern: RegExp): string {
    assert.match(text, pattern);
    return pattern.exec(text)![1]!;
  }

  it('finds ids in status, accepts a hunk and undoes it', async () => {
    const before = 'a\nb\nc\nd\ne\nf\ng\nh\ni\nj\n';
    const { exits, flags, read, root } = await start(
      { f: before, '.gitignore': 'out\n', '.env': 'K=1\n' },
      bash(`sed -i 's/a/A/; s/j/J\\x1b/' f; mkdir .vscode; echo {} >.vscode/tasks.json; echo x >F`),
      call('write', { path: 'out', content: 'x' }),
      say('Done.'),
    );
    for (const { stderr } of [await exits(0, 'run', 'Go.', ...flags), await exits(0, 'diff', 'last')]) {
      assert.match(stderr, /\.vscode\/tasks\.json is flagged[^]*out stays in the sandbox/);
    }
    const { stdout } = await exits(0, 'status', 'last');
    assert.match(stdout, /has 4 hunks in 3 files to review[^]*\n {2}flagged: [^]*\n {2}clash: /);
    assert.match(stdout, /modified {2}f {2}\+2 -2[^]*line 10 +step 1 +\+J\\u001b\n/);
    assert.match(stdout, /Not delivered.*\n {2}out [^]*Left out.*\n {2}\.env /);
    const hunk = found(stdout, /(\S+) +line 1 +step 1 +\+A/);

    await exits(0, 'accept', 'last', '--hunk', hunk);
    await exits(5, 'accept', 'last', '--hunk', hunk);
    await exits(5, 'reject', 'last', '--hunk', hunk);
    const accept = found((await exits(0, 'status', 'last')).stdout, /can be undone.*\n {2}(\d+) .* f\n/);
    writeFiles(root, { f: before.replace('a', 'mine') });
    await exits(5, 'undo', 'last');
    assert.equal(read('f'), before.replace('a', 'mine'));
    writeFiles(root, { f: before.replace('a', 'A') });
    assert.equal((await exits(0, 'undo', 'last', '--accept', accept)).stdout, 'Undid 1 hunk in 1 file:\n  f\n');
    assert.equal(read('f'), before);
    await exits(2, 'undo', 'last');
  });

  it('undoes rejections, and breaks JSON only when told to', async () => {
    const before = '[\n1,\n2,\n3\n]\n';
    const { exits, flags, read, root, model } = await start(
      { 'a.json': before, f: 'old\n' },
      bash(`sed -i 's/1/[1/; s/3/3]/' a.json; echo new >f`),
      say('Done.'),
    );
    await exits(0, 'run', 'Go.', ...flags);
    await exits(0, 'reject', 'last', 'a.json');
    await exits(0, 'reject', 'last', 'f');
    assert.match((await exits(2, 'undo', 'last')).stderr, /--rejection/);
    assert.equal((await exits(0, 'undo', 'last', '--rejection')).stdout, 'Undid 1 hunk in 1 file:\n  f\n');
    const decision = found(
      (await exits(0, 'status', 'last')).stdout,
      /--decision ID.*\n {2}(\d+) .* reject +a\.json\n/,
    );
    await exits(0, 'undo', 'last', '--decision', decision);
    await exits(2, 'undo', 'last', '--rejection');
    model.push(bash('cat f'), say('Done.'));
    await exits(0, 'resume', 'last');
    assert.match(JSON.stringify(model.requests.at(-1)), /undid their rejection in f\.[^]*new/);

    await exits(0, 'accept', 'last', 'f');
    git(root, 'checkout', 'f');
    await exits(0, 'sync');
    await exits(0, 'undo', 'last');
    const { stdout } = await exits(0, 'status', 'last');
    assert.match(stdout, /has 3 hunks in 2 files/);

    const half = ['last', '--hunk', found(stdout, /(\S+) +line 2 /)];
    for (const verb of ['accept', 'reject'])
      assert.match((await exits(5, verb, ...half)).stderr, /valid JSON[^]*all of its changes[^]*--allow-invalid-json/);
    assert.equal(read('a.json'), before);
    await exits(0, 'accept', ...half, '--allow-invalid-json');
    assert.equal(read('a.json'), before.replace('1', '[1'));
  });

  it('shows the changes of only the files and folders that are named', async () => {
    const { exits, flags } = await start(
      { 'src/a': 'a\n', 'src/b': 'b\n', srcs: 's\n', old: 'one\ntwo\n' },
      bash('sed -i s/^/x/ src/* srcs; mv old new'),
      say('Done.'),
    );
    await exits(0, 'run', 'Go.', ...flags);
    const diff = (...words: string[]) => exits(0, 'diff', 'last', ...words);
    const files = async (...paths: string[]) => (await diff(...paths)).stdout.match(/(?<=^diff .* b\/).*/gm);
    assert.deepEqual(await files('src/'), ['src/a', 'src/b']);
    assert.deepEqual(await files('old', './src/b'), ['new', 'src/b']);
    assert.equal((await diff('.')).stdout, (await diff()).stdout);
    assert.deepEqual(
      JSON.parse((await diff('srcs', '--json')).stdout).files.map(({ path }) => path),
      ['srcs'],
    );
    const { stdout, stderr } = await diff('other');
    assert.deepEqual([stdout, stderr], ['', 'No pending changes in other.\n']);
  });

  it('resolves conflicts in each way', async () => {
    const all = (text) => ({ take: text, drop: text, redo: text, agent: text, mine: text });
    const { exits, flags, read, root, model } = await start(all('old\n'), bash('sed -i s/old/agent/ *'), say('Done.'));
    await exits(0, 'run', 'Go.', ...flags);
    writeFiles(root, all('mine\n'));
    await exits(5, 'accept', 'last');
    assert.match((await exits(5, 'sync')).stderr, /drop:1: your change conflicts with.*belay resolve /);
    assert.match((await exits(0, 'diff', 'last')).stderr, /conflicts with/);
    await exits(5, 'resolve', 'last', 'unknown', 'take');
    await exits(2, 'resolve', 'last', 'unknown', 'keep');

    const { stdout } = await exits(0, 'status', 'last');
    for (const choice of Object.keys(all(''))) {
      await exits(0, 'resolve', 'last', found(stdout, new RegExp(`(\\S+) +${choice}:1 +\\+agent`)), choice);
    }
    model.push(bash('echo again >>redo'), say('Done.'));
    await exits(0, 'resume', 'last', '--accept');
    assert.deepEqual(Object.keys(all('')).map(read), ['agent\n', 'mine\n', 'mine\nagain\n', 'agent\n', 'mine\n']);
    assert.match((await exits(0, 'trace', 'last')).stdout, /asks you to make this .*change again/);
  });

  it('accepts the rest of a file with a conflict, but never automatically', async () => {
    const before = 'a\nb\nc\nd\ne\nf\ng\nh\ni\nj\n';
    const { exits, flags, read, root, model } = await start(
      { f: before },
      bash(`sed -i 's/a/A/; s/j/J/' f`),
      say('Done.'),
    );
    await exits(0, 'run', 'Go.', ...flags);
    writeFiles(root, { f: before.replace('a', 'mine') });
    model.push(say('Done.'));
    assert.match((await exits(5, 'resume', 'last', '--accept')).stderr, /Nothing was accepted[^]*belay resolve /);
    assert.equal(read('f'), before.replace('a', 'mine'));
    assert.match((await exits(5, 'accept', 'last')).stderr, /f is still pending/);
    assert.equal(read('f'), before.replace('a', 'mine').replace('j', 'J'));
    model.push(say('Done.'));
    await exits(5, 'resume', 'last', '--accept');
  });

  it('keeps the changes of an interrupted run, and pauses on a branch where they conflict', async () => {
    const { exits, flags, read, root, startCli, sandboxHas } = await start(
      { f: 'old\n' },
      bash('echo new >f; echo new >g; sleep 600'),
    );
    const running = startCli('run', 'Go.', ...flags, '--accept');
    await running.printed(/> bash/);
    const [{ id }] = JSON.parse((await exits(0, 'sessions', '--json')).stdout);
    await sandboxHas(id, 'g');
    running.child.kill('SIGINT');
    const { status, stderr } = await running.result;
    assert.equal(status, 130, stderr);
    assert.match(stderr, /was stopped\. 2 files to review/);

    git(root, 'switch', '--create', 'other');
    writeFiles(root, { f: 'other\n' });
    const paused = /paused: the folder is on other, and the session on main.* --follow-branch/;
    assert.match((await exits(5, 'sync')).stderr, paused);
    assert.match((await exits(0, 'diff', 'last')).stderr, paused);
    assert.match((await exits(0, 'status', 'last')).stdout, paused);
    await exits(5, 'accept', 'last');
    assert.equal((await exits(5, 'sync', '--follow-branch')).stdout, 'Took in 1 changed file.\n');
    await exits(0, 'accept', 'last', 'g');
    assert.deepEqual([read('f'), read('g')], ['other\n', 'new\n']);
  });
});
