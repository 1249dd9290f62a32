import assert from 'node:assert/strict';
import { cpSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { hashBytes } from '../../src/base/files/entry';
import { storePaths } from '../../src/harness/store/home';
import { gitProject } from '../support/folders';
import { bash, endScenarios, eventsOf, say, scenario } from '../support/scenario';
import { FORMATS } from '../support/scripted-model';

const FIXTURE = join(__dirname, '../fixtures/store-1');

/** The fixture is a real store. It stays as it is: every later Belay must open it. */
describe('a store and a log of format 1', () => {
  afterEach(endScenarios);

  async function restored() {
    const files = {
      'list.txt': 'ONE\ntwo\nthree\nfour\n5\nsix\nseven\n',
      'docs/old.md': 'Notes\n',
      '.gitignore': 'build/\n',
    };
    const world = await scenario(gitProject(files), { format: FORMATS[0] });
    cpSync(FIXTURE, world.home, { recursive: true });
    const log = join(world.home, 'sessions', readdirSync(join(FIXTURE, 'sessions'))[0]!, 'log.jsonl');
    writeFileSync(log, readFileSync(log, 'utf8').replace('"root":"/project"', `"root":${JSON.stringify(world.root)}`));
    return { ...world, log };
  }

  it('opens whole, and can be decided on, undone and resumed', async () => {
    const { open, cli, flags, model, read, log } = await restored();
    const session = await open();
    assert.deepEqual([session.damage, session.title, session.status], [[], 'shout every other line', 'done']);
    assert.equal(session.events.length, readFileSync(log, 'utf8').trim().split('\n').length);
    assert.equal(session.requestBody(4), readFileSync(`${FIXTURE}.request-4.json`, 'utf8'));
    const { files, conflicts } = await session.review();
    assert.deepEqual(
      files.flatMap(({ hunks }) => hunks.map(({ text, step }) => [text, step])),
      [
        ['renamed from docs/old.md', 2],
        ['-seven\n+SEVEN', 2],
      ],
    );
    assert.deepEqual(
      conflicts.map(({ text }) => text),
      ['-five\n+FIVE'],
    );

    assert.equal(session.timeline().totals.score.cacheHitRate, 0);

    await session.execute({ type: 'undo' });
    assert.equal(read('list.txt'), 'one\ntwo\nthree\nfour\n5\nsix\nseven\n');
    model.push(bash('cat list.txt docs/new.md'), say('Still here.'));
    const resume = await cli('resume', 'last', 'look again', ...flags);
    assert.equal(resume.status, 0, resume.stderr);
    assert.match(model.requests[1]!.lastToolResult!, /^ONE\ntwo\nthree\nfour\n5\nsix\nSEVEN\nNotes/);
  });

  it('is shown with a warning when a line is damaged, and refused when its format is newer', async () => {
    const { cli, log, home } = await restored();
    writeFileSync(log, readFileSync(log, 'utf8').replace(/^.*"type":"tool_result".*$/m, 'garbage'));
    const diff = await cli('diff', 'last');
    assert.match(diff.stdout, /\+SEVEN/);
    assert.match(diff.stderr, /Line \d+ of .* is not an event/);

    writeFileSync(join(home, 'store.json'), '{"version":2}');
    const sessions = await cli('sessions');
    assert.equal(sessions.status, 1);
    assert.match(sessions.stderr, /format 2[^]*Update Belay/);
  });
});

/**
 * The first release made this store in /tmp/project, and wrote what it read back from it to the JSON file beside it.
 * Its four sessions hold decisions and a conflict; checks; a plan, a question, memory and a subagent; and a rewind, a
 * compaction and a spilled event.
 */
describe('a store of the first release, with all that it could record', () => {
  afterEach(endScenarios);

  const FULL = `${FIXTURE}-full`;
  const made = JSON.parse(readFileSync(`${FULL}.json`, 'utf8'));
  const ids = Object.keys(made.sessions);

  async function restored() {
    const world = await scenario(gitProject(made.files));
    const { home, root } = world;
    cpSync(FULL, home, { recursive: true });
    renameSync(dirname(storePaths.memory(home, '/tmp/project')), dirname(storePaths.memory(home, root)));
    for (const name of readdirSync(home, { recursive: true }) as string[]) {
      if (!name.endsWith('.jsonl')) continue;
      const text = readFileSync(join(home, name), 'utf8');
      writeFileSync(join(home, name), text.replace('"root":"/tmp/project"', `"root":${JSON.stringify(root)}`));
    }
    return world;
  }

  it('lists and reads as it did then, with no damage, also after a clean-up', async () => {
    const { harness, open, cli, root } = await restored();
    assert.equal((await cli('gc')).status, 0);
    assert.deepEqual((await harness.list(root)).map(({ id }) => id).sort(), ids.toSorted());
    for (const id of ids) {
      const session = await open(id);
      const requests = eventsOf(session.events, 'request').length;
      assert.deepEqual(session.damage, []);
      assert.deepEqual(
        {
          title: session.title,
          status: session.status,
          events: session.events.length,
          patch: (await session.patch()).toString(),
          conflicts: (await session.review()).conflicts.map(({ text }) => text),
          requests,
          lastRequestHash: hashBytes(session.requestBody(requests)),
          tokens: session.cost.total,
        },
        made.sessions[id],
      );
      assert.ok(session.timeline().spans.length > 0 && (await session.inspect(1)).parts.length > 0);
      for (const command of ['status', 'trace']) {
        const { status, stderr } = await cli(command, id);
        assert.deepEqual([status, stderr], [0, ''], `${command} ${id}`);
      }
    }
    assert.equal(eventsOf((await open(ids[2])).subagentEvents('a1'), 'tool_result').length, 1);
    assert.match((await cli('memory')).stdout, /Guides are short/);
  });

  it('undoes, resumes and accepts in each session', async () => {
    const { open, cli, flags, model, read } = await restored();
    await (await open(ids[0])).execute({ type: 'undo' });
    assert.match(read('list.txt'), /^one\n/);
    const remembered = [
      /Not the last line/,
      /fix the sum/,
      /Keep it short[^]*with one line/,
      /The notes gained a line/,
    ];
    for (const [at, id] of ids.entries()) {
      model.push(bash('cat list.txt sum.js notes.md'), say('Still here.'));
      const resume = await cli('resume', id, 'look again', '--no-checks', ...flags);
      assert.equal(resume.status, 0, resume.stderr);
      assert.match(model.requests.at(-1)!.text, remembered[at]!);
      await cli('accept', id);
      assert.deepEqual((await open(id)).damage, []);
    }
    assert.deepEqual(['list.txt', 'sum.js', 'guide.md', 'notes.md'].map(read), [
      'ONE\ntwo\nTHREE\nfour\n5\nsix\nSEVEN\neight\nnine\n',
      'exports.sum = (a, b) => a + b;\n',
      'Guide\n',
      'Notes\nfirst\nthird\n',
    ]);
  });
});
