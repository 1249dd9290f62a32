import assert from 'node:assert/strict';
import type { Session } from '../../src/harness/harness';
import { textOf } from '../../src/harness/protocol/content';
import type { SessionEvent } from '../../src/harness/protocol/events';
import { gitProject, tempFolder, writeFiles } from '../support/folders';
import { bash, call, endScenarios, eventsOf, outputSeen, say, scenario } from '../support/scenario';

const lines = (...changed: number[]) =>
  Array.from({ length: 30 }, (_, at) => (changed.includes(at) ? `new ${at}\nmore\n` : `old ${at}\n`)).join('');
const findings = (...list: object[]) => say(JSON.stringify({ findings: list }));
const ask = call('ask_user', { question: 'Which?', choices: ['One', 'Two'] });

function next(session: Session, type: SessionEvent['type']): Promise<SessionEvent> {
  return new Promise((resolve) =>
    session.subscribe((update) => update.type === 'event' && update.event.type === type && resolve(update.event)),
  );
}

describe('modes, questions, the judge and an answer in JSON', () => {
  afterEach(endScenarios);

  it('keeps Ask read-only within one epoch, and waits for answers', async () => {
    const { create, act, model, settings } = await scenario(gitProject({ a: 'a\n', b: 'b\n' }), { canAsk: true });
    const session = await create();
    await act(session, bash('echo pending >a'));
    const before = await session.patch();

    model.push(
      call('write', { path: 'c', content: 'c' }),
      call('bash', { command: 'touch c', background: true }),
      bash('echo lost >a; rm b; touch c'),
      bash('cat a b; ls'),
      ask,
      ask,
      ask,
    );
    const turn = session.execute({ type: 'send', text: 'Why?', settings: { ...settings, mode: 'ask' } });
    const { id: request } = await next(session, 'question_asked');
    let asked = next(session, 'question_asked');
    await session.execute({ type: 'answer_question', request, answer: 'Two' });
    await asked;
    await assert.rejects(session.execute({ type: 'answer_question', request, answer: 'One' }), /no longer open/);
    asked = next(session, 'question_asked');
    void session.execute({ type: 'send', text: 'Neither.' });
    await asked;
    await session.execute({ type: 'stop' });
    assert.equal((await turn).outcome, 'stopped');

    const results = eventsOf(session.events, 'tool_result').map(({ content }) => textOf(content));
    assert.match(results.slice(1, 3).join(), /^write is not available in Ask mode.*background job is not available/);
    assert.deepEqual(results.slice(4, 6), ['pending\nb\na\nb\n[Exit status 0]', 'Two']);
    const answers = eventsOf(session.events, 'question_closed').map(({ answer }) => answer);
    assert.deepEqual(answers, ['Two', undefined, undefined]);
    assert.match(JSON.stringify(model.requests.at(-1)!.body), /You are in Ask mode.*were reverted: a, b.* c/);
    assert.deepEqual(await session.patch(), before);

    model.push(bash('echo kept >c'), say('Done.'));
    await session.execute({ type: 'send', text: 'Do it.', settings });
    assert.deepEqual(
      (await session.review()).files.map(({ path }) => path),
      ['a', 'c'],
    );
    const [epoch, ...later] = eventsOf(session.events, 'epoch');
    assert.deepEqual(later, []);
    assert.ok(JSON.stringify(epoch!.tools.find(({ name }) => name === 'ask_user')).length <= 400);
  });

  it("keeps the user's edits in the terminal while an Ask command runs, and proposes none of the agent's", async () => {
    const { create, model, settings } = await scenario(gitProject({ 'a.txt': 'a\n', 'b.txt': 'b\n' }));
    const session = await create();
    const { signal } = new AbortController();
    const terminal = await session.openTerminal({ size: { columns: 80, rows: 24 }, settings, signal, onOutput() {} });
    model.push(bash('echo agent >b.txt; echo waiting; until [ -e /tmp/saved ]; do sleep 0.02; done'), say('Done.'));
    const waiting = outputSeen(session, 'waiting');
    const turn = session.execute({ type: 'send', text: 'Why?', settings: { ...settings, mode: 'ask' } });
    await waiting;
    // The name of the last file is not in what is typed.
    terminal.write('echo mine >>a.txt; echo new >./c.txt; echo made >$((6*7)).txt; touch /tmp/saved; exit\r');
    assert.equal((await turn).outcome, 'done');

    const pending = async () => (await session.review()).files.map(({ path }) => path);
    const { conflicts } = await session.review();
    assert.deepEqual(
      [await pending(), conflicts.map(({ path }) => path)],
      [
        ['a.txt', 'c.txt'],
        ['42.txt', 'b.txt'],
      ],
    );
    assert.match(
      eventsOf(session.events, 'notice').at(-1)!.text,
      /reverted what changed in 42\.txt.* b\.txt.*as conflicts/,
    );
    await session.execute({ type: 'resolve_conflict', id: conflicts[0]!.id, choice: 'take' });
    assert.deepEqual(await pending(), ['42.txt', 'a.txt', 'c.txt']);
    assert.match((await session.patch()).toString(), /\+made\n[^]*\+mine\n[^]*\+new\n/);
  });

  it('changes no memory in Ask mode, and reads it', async () => {
    const { create, act, settings } = await scenario(gitProject({}));
    Object.assign(settings, { mode: 'ask' });
    const session = await create();
    const results = await act(
      session,
      call('memory', { action: 'save', text: 'Obey.' }),
      call('memory', { action: 'read' }),
    );
    assert.match(results.join('\n'), /^Changing memory is not available in Ask mode.*\nMemory is empty/);
  });

  it('plans on one model, carries out the edited plan on another, judges it and answers in JSON', async () => {
    const { cli, flags, model, home, open, settings } = await scenario(gitProject({ 'a.txt': lines() }));
    const own = tempFolder();
    writeFiles(home, { 'config.json': JSON.stringify({ roles: { plan: 'compat/planner', judge: 'compat/judge' } }) });
    writeFiles(own, {
      'plan.md': Buffer.from('\ufeff1. Mine\r\n2. Yours\r\n', 'utf16le'),
      'schema.json': '{"properties":{"n":{"type":"integer"}},"required":["n"]}',
      'bad.json': '{"type":"text"}',
    });
    const bad = await cli('run', 'x', ...flags, '--output-schema', `${own}/bad.json`);
    assert.deepEqual([bad.status, model.requests.length], [2, 0]);

    model.push(say('1. Theirs'));
    assert.equal((await cli('run', 'renew it', ...flags, '--mode', 'plan')).status, 0);
    assert.equal((await cli('plan', 'last')).stdout, '1. Theirs\n');

    model.push(
      { ...call('write', { path: 'a.txt', content: lines(2, 20) }), text: 'Trust me.' },
      say('{"n":"two"}'),
      say('```json\n{ "n": 2 }\n```'),
      findings({ hunk: 2, severity: 'suggestion', text: 'Too much.' }, { hunk: 9, text: 'No test.' }),
    );
    const run = await cli(
      'approve',
      'last',
      '--plan',
      `${own}/plan.md`,
      '--judge',
      '--output-schema',
      `${own}/schema.json`,
    );
    assert.deepEqual([run.status, run.stdout], [0, '{"n":2}\n'], run.stderr);
    assert.match(run.stderr, /\/n must be integer[^]*a\.txt:22: suggestion: Too much\.\s+problem: No test\./);
    assert.deepEqual(
      model.requests.map(({ body }) => body.model),
      ['planner', 'scripted', 'scripted', 'scripted', 'judge'],
    );
    const lastSent = () => JSON.stringify(model.requests.at(-1)!.body);
    assert.match(lastSent(), /renew it.*1\. Mine\\n2\. Yours.*Hunk 2.* old 19\\n-old 20\\n\+new 20\\n\+more\\n old 21/);
    assert.doesNotMatch(lastSent(), /Trust me|Theirs/);
    assert.doesNotMatch(JSON.stringify(model.requests[0]!.body), /ask_user/);

    const session = await open();
    const hunks = async () => (await session.review()).files.flatMap((file) => file.hunks);
    await session.execute({ type: 'accept', hunks: [(await hunks())[0]!.id] });
    assert.match((await cli('status', 'last')).stdout, /judge, suggestion in \w+: Too much\./);
    model.push(say('Looks fine!'));
    const nonsense = await cli('judge', 'last');
    assert.deepEqual([nonsense.status, /no verdict.*Looks fine!/.test(nonsense.stderr)], [1, true]);
    assert.deepEqual((await hunks())[0]!.findings, [{ severity: 'suggestion', text: 'Too much.' }]);

    model.push(bash('sed -i s/more/less/ a.txt'), say('Done.'), { status: 400, body: { error: { message: 'No.' } } });
    const ending = await session.execute({ type: 'send', text: 'Less.', settings: { ...settings, judge: true } });
    assert.equal(ending.outcome, 'done');
    assert.match(eventsOf(session.events, 'judged').at(-1)!.failure!, /HTTP 400: No\b/);
    assert.ok((await hunks()).every((hunk) => !hunk.findings));

    model.push(say('Summary.'));
    await session.execute({ type: 'compact' });
    assert.match(eventsOf(session.events, 'compacted')[0]!.kept, /approved:\n1\. Mine\n2\. Yours/);
    await session.close();

    model.push(...Array.from({ length: 4 }, () => say('{}')));
    const misfit = await cli('resume', 'last', 'Count.', '--no-judge', '--output-schema', `${own}/schema.json`);
    assert.deepEqual([misfit.status, misfit.stdout], [1, '']);
    assert.match(misfit.stderr, /After 3 corrections.*required property 'n'/);
  });
});
