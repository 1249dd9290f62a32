import assert from 'node:assert/strict';
import { idOf } from '../../src/harness/features/memory/files';
import { todoListOf } from '../../src/harness/protocol/todo';
import { gitProject } from '../support/folders';
import { call, endScenarios, eventsOf, say, scenario, TEST_KEY } from '../support/scenario';

const todo = (items: Record<string, string>) =>
  call('todo', { items: Object.entries(items).map(([text, status]) => ({ text, status })) });
const save = (text: string, topic?: string) => call('memory', { action: 'save', text, topic });

describe('the task list and memory', () => {
  after(endScenarios);

  it('shows both in a run, and carries memory to the next session', async () => {
    const world = await scenario(gitProject({ 'a.txt': 'a\n' }), { sandbox: 'local' });
    const { model, harness, root } = world;
    model.push(
      todo({ Parse: 'started' }),
      todo({ Parse: 'active', Print: 'pending', Polish: 'pending' }),
      save(`Tests need TZ=UTC and ${TEST_KEY}`),
      save('Tag first', 'release'),
      todo({ Parse: 'done', Print: 'pending' }),
      say('Done.'),
      say('Printing is blocked.'),
    );
    const { status, stderr } = await world.cli('run', 'Mend the cafe\u0301 parser', ...world.flags);
    assert.equal(status, 0, stderr);
    assert.match(stderr, /Tasks: 1 of 2 done\n +\[x\] Parse\n +\[ \] Print\n +Taken off the list: Polish/);
    assert.match(
      stderr,
      /Added to memory\n +Tests need TZ=UTC and \[redacted:BELAY_API_KEY\]\n +Undo: belay memory undo \w+/,
    );
    assert.match(stderr, /ended with tasks open[^]*The agent left 1 task open:\n {2}Print/);
    assert.match(model.requests[1]!.lastToolResult!, /"items\.0\.status".*"pending"/);
    assert.equal(model.requests.length, 7);
    assert.match(model.requests[6]!.messages.at(-1)!.text, /still open:\n\[ \] Print\n/);
    assert.doesNotMatch(model.requests[6]!.text, /your memory/i, 'an empty memory and its own writes add no text');
    const ours = model.requests[0]!.body.tools.filter((tool: any) => /^(todo|memory)$/.test(tool.function.name));
    assert.equal(ours.length, 2);
    assert.ok(JSON.stringify(ours).length <= 1000, `${JSON.stringify(ours).length} bytes`);

    const first = await world.open();
    await first.execute({ type: 'rewind', to: { step: 2 } });
    assert.deepEqual(
      todoListOf(first.events).map(({ status }) => status),
      ['active', 'pending', 'pending'],
    );

    const elsewhere = await harness.create(gitProject({ 'b.txt': 'b\n' }), world.settings);
    await elsewhere.close();
    const second = await world.create();
    const [read, found] = await world.act(
      second,
      call('memory', { action: 'read', topic: 'Release' }),
      call('memory', { action: 'search', text: 'PARSER café' }),
      save('Wrong guess'),
    );
    const { system } = model.requests.at(-1)!;
    assert.match(system, new RegExp(`verify[^]*Topic "release", 1 note[^]*TZ=UTC.*\\(session ${first.id}, \\d{4}-`));
    assert.doesNotMatch(system, /Tag first/);
    assert.match(read!, /Tag first \(session/);
    assert.match(found!, /the user: Mend the café parser\n\[1 excerpt from a search of 1 past session\.\]$/);

    await second.execute({ type: 'undo_memory', changeId: eventsOf(second.events, 'memory_changed')[0]!.changeId });
    await harness.memory(root).edit(idOf('release', 'Tag first'), 'Tag last');
    await harness.memory(root).add('Use pnpm');
    await world.act(second, call('memory', { action: 'read' }));
    const notes = eventsOf(second.events, 'note').filter(({ source }) => source === 'memory');
    assert.equal(notes.length, 1);
    assert.match(
      notes[0]!.text,
      /Outdated: .*"release".*\nOutdated: .*Wrong guess\n- .*"release".*\n- .*Use pnpm \(user, /,
    );
    assert.equal(model.requests.at(-1)!.system, system);
  });

  it('loses nothing when processes write at once, and undoes from the command line', async () => {
    const { cli, harness, root } = await scenario(gitProject({ 'a.txt': 'a\n' }));
    const memory = harness.memory(root);
    let running = true;
    const others = Promise.all(['a', 'b'].map((text) => cli('memory', 'add', text))).finally(() => (running = false));
    const written = ['a', 'b'];
    while (running && written.length < 60) {
      written.push((await memory.add(`n${written.length}`)).after!);
      await memory.delete(idOf('index', (await memory.add('passing')).after!));
      await new Promise(setImmediate);
    }
    assert.deepEqual(
      (await others).map(({ status }) => status),
      [0, 0],
    );
    await memory.add('last');
    assert.match((await cli('memory', 'undo')).stdout, /Undone\. Deleted from memory:\n +last/);
    const listed = JSON.parse((await cli('memory', '--json')).stdout) as { text: string }[];
    assert.deepEqual(listed.map(({ text }) => text).sort(), written.sort());
  });
});
