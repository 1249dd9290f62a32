import assert from 'node:assert/strict';
import { emptyTranscript, withEvent } from '../../../../src/webview/transcript/transcript';
import { gitProject, writeFiles } from '../../../support/folders';
import { bash, call, endScenarios, eventsOf, gate, say, scenario } from '../../../support/scenario';
import type { ScriptedRequest } from '../../../support/scripted-model';
import { byTask } from './by-task';

const toolNames = ({ body }: ScriptedRequest) => body.tools.map((tool: any) => tool.function.name);
const never = new Promise(() => undefined);

describe('subagents and roles', function () {
  this.timeout(120_000);
  afterEach(endScenarios);

  it('a fork reads and a writer merges, with a message, a conflict and a nested trace', async () => {
    const [asked, messaged] = [gate(), gate()];
    const script = byTask({
      main: [
        {
          calls: [
            { name: 'agent', args: { task: 'WRITE', kind: 'writer', background: true } },
            { name: 'agent', args: { task: 'LOOK', kind: 'fork', role: 'reviewer' } },
          ],
        },
        { ...call('agents', { action: 'message', id: 'a1', text: 'Add c too.' }), hold: asked.opened },
        bash('echo parent > a.txt'),
        () => (messaged.open(), say('Waiting.')),
        bash('cat b.txt c.txt'),
        say('Done.'),
      ],
      WRITE: [
        () => (asked.open(), { ...bash('echo child > a.txt; echo b > b.txt'), hold: messaged.opened }),
        bash('echo c > c.txt'),
        say('Wrote them.'),
      ],
      LOOK: [bash('touch no.txt'), call('changes', {}), say('Nothing yet.')],
    });
    const s = await scenario(gitProject({ 'a.txt': 'a\n' }), { script });
    const run = await s.cli('run', 'The word is plum.', '--subagents', ...s.flags);
    assert.equal(run.status, 0, run.stderr);
    assert.match(run.stderr, /\[a1\] > bash echo c > c.txt/);
    assert.match(run.stderr, /left 1 conflict in a.txt/);

    const children = s.model.requests.filter(({ system }) => system.includes('You are a subagent'));
    const fork = children.findLast(({ system }) => system.includes('reviewer'))!;
    assert.deepEqual(toolNames(fork), ['read', 'search', 'changes']);
    assert.match(fork.text, /plum[^]*no tool named "bash"[^]*no pending changes/);
    const writer = children.at(-1)!;
    assert.ok(writer.text.includes('Add c too.') && !writer.text.includes('plum'));
    assert.ok(!toolNames(writer).includes('agent'));
    assert.match(s.model.requests.at(-1)!.text, /Wrote them[^]*1 conflict in a.txt[^]*\+child[^]*b\nc\n/);

    await s.harness.cleanUp({});
    const session = await s.open();
    const { files, conflicts } = await session.review();
    assert.deepEqual(
      files.map(({ path, hunks }) => `${path} ${hunks[0]!.step}`),
      ['a.txt 3', 'b.txt 1', 'c.txt 1'],
    );
    assert.equal((await session.content(conflicts[0]!.after)).toString(), 'child\n');
    const halfway = eventsOf(session.subagentEvents('a1'), 'checkpoint')[0]!;
    assert.ok((await session.content({ kind: 'file', hash: halfway.proposed, size: 0 })).length > 0);
    assert.equal(session.cost.rows.find(({ purpose }) => purpose === 'subagent')!.requests, 6);
    const { items } = session.events.reduce(withEvent, emptyTranscript);
    assert.deepEqual(
      items.flatMap((item) => (item.kind === 'tool' && item.agent ? `${item.agent.label} ${item.agent.outcome}` : [])),
      ['Subagent a1 done', 'Subagent a2 (reviewer) done'],
    );
    assert.match((await s.cli('trace', 'last')).stdout, /^ +a1#\d+ .*Step 2/m);
  });

  for (const signal of ['SIGINT', 'SIGKILL'] as const) {
    it(`after ${signal} a writer's work is kept, the parent is told, and nothing runs twice`, async () => {
      const reached = gate();
      const script = byTask({
        main: [call('agent', { task: 'WRITE', kind: 'writer' }), say('Seen.')],
        WRITE: [
          bash('echo once >> a.txt'),
          call('read', { path: 'a.txt' }),
          () => (reached.open(), { ...say('Late.'), hold: never }),
        ],
      });
      const s = await scenario(gitProject({ 'a.txt': 'a\n' }), { script, sandbox: 'local' });
      const running = s.startCli('run', 'Go.', '--subagents', ...s.flags);
      await reached.opened;
      running.child.kill(signal);
      await running.result;
      const session = await s.open();
      assert.equal((await session.execute({ type: 'send' })).outcome, 'done');
      assert.match(
        s.model.requests.at(-1)!.text,
        /a1 \(writer\): (stopped|interrupted)[^]*Merged into your copy: a.txt/,
      );
      assert.deepEqual((await session.patch()).toString().match(/^\+once/gm), ['+once']);
    });
  }

  it('makes no further request for a note that comes during the last reply and is no report', async () => {
    const [asked, noted] = [gate(), gate()];
    const s = await scenario(gitProject({ 'a.txt': 'a\n' }), { sandbox: 'local' });
    s.model.push(call('read', { path: 'a.txt' }), () => (asked.open(), { ...say('Done.'), hold: noted.opened }));
    s.model.push(say('Later.'));
    const session = await s.create();
    const turn = session.execute({ type: 'send', text: 'Go.', settings: { ...s.settings, subagents: true } });
    await asked.opened;
    writeFiles(s.root, { 'a.txt': 'the user\n' });
    await session.execute({ type: 'sync' });
    assert.equal(eventsOf(session.events, 'note').at(-1)?.source, 'sync');
    noted.open();
    assert.equal((await turn).outcome, 'done');
    assert.equal(s.model.requests.length, 2);

    await session.execute({ type: 'send', text: 'Go on.' });
    assert.match(s.model.requests[2]!.text, /The user changed these files/);
  });

  it('a role sets the prompt, tools and model, hands off, and cannot choose a server', async () => {
    const root = gitProject({
      '.belay/agents/triage.md':
        '\uFEFF---\r\ntools: read\r\nmodel: compat/small\r\nhandoffs: fixer\r\n---\r\nSort it.',
      '.belay/agents/fixer.md': '---\ntools: [edit]\nmodel: nowhere/large\n---\nFix it.',
      '.belay/agents/bad.md': '---\nbaseUrl: http://127.0.0.1:1\n---\n',
    });
    const script = [
      call('handoff', { to: 'default', message: '' }),
      call('handoff', { to: 'fixer', message: '' }),
      say('Ok.'),
    ];
    const s = await scenario(root, { script, sandbox: 'local' });
    const run = await s.cli('run', 'Go.', '--agent', 'triage', ...s.flags);
    assert.equal(run.status, 0, run.stderr);
    assert.deepEqual(
      s.model.requests
        .slice(1)
        .map((r) => [r.body.model, toolNames(r).join(), /Your role is (\w+)/.exec(r.system)![1]]),
      [
        ['small', 'read,handoff', 'triage'],
        ['scripted', 'edit', 'fixer'],
      ],
    );
    assert.match(s.model.requests[1]!.lastToolResult!, /only to: fixer/);
    assert.equal((await s.open()).settings.agent, 'fixer');
    const listing = await s.cli('agents');
    assert.deepEqual(listing.stdout.match(/^\w+/gm), ['fixer', 'triage', 'explorer', 'planner', 'reviewer', 'Team']);
    assert.match(listing.stderr, /bad\.md.*baseUrl/);
  });
});
