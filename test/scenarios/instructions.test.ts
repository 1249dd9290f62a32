import assert from 'node:assert/strict';
import { readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadSession } from '../../src/harness/session/stored-session';
import { gitProject, tempFolder, writeFiles } from '../support/folders';
import { answerConsents, bash, call, endScenarios, eventsOf, say, scenario } from '../support/scenario';
import { FORMATS } from '../support/scripted-model';

const SNAPSHOT = join(__dirname, '../fixtures/first-request.json');
const rule = (paths: string, body: string) => `---\npaths: "${paths}"\n---\n${body}`;
const count = (text: string, part: string) => text.split(part).length - 1;

describe('instructions', () => {
  afterEach(endScenarios);

  it('sends the snapshot as the first request, within 8,000 bytes in each format', async () => {
    for (const format of FORMATS) {
      const { model, create, act } = await scenario(tempFolder(), { format, sandbox: 'local' });
      const session = await create();
      await act(session);
      const [{ raw, body }] = model.requests;
      assert.ok(Buffer.byteLength(raw) <= 8000, `${format.name} takes ${Buffer.byteLength(raw)} bytes`);
      if (format.name !== 'compat') continue;
      if (process.env.UPDATE_SNAPSHOTS) writeFileSync(SNAPSHOT, `${JSON.stringify(body, null, 2)}\n`);
      const advice = 'If the change is meant, run this test with UPDATE_SNAPSHOTS=1.';
      assert.deepEqual({ advice, body }, { advice, body: JSON.parse(readFileSync(SNAPSHOT, 'utf8')) });
    }
  });

  it("holds a file tool's first change under a rule until the model has that rule", async () => {
    const root = gitProject({ 'api/AGENTS.md': 'NESTED', '.belay/rules/sql.md': rule('*.sql', 'SCOPED') });
    const { model, create, act } = await scenario(root);
    const session = await create();
    const write = (path: string, content: string) => call('write', { path, content });
    const results = await act(session, write('free.txt', 'a'), write('api/a.sql', 'blind'), write('api/a.sql', 'b'));
    assert.deepEqual([results[0], results[2]], ['Created free.txt.', 'Created api/a.sql.']);
    assert.match(results[1], /^Not run: .*\(api\/AGENTS.md, .belay\/rules\/sql.md\)/);
    assert.match(model.requests[2].text, /NESTED[^]*SCOPED/);
  });

  it("asks before a call beyond a loaded skill's allowed-tools, until the turn ends", async () => {
    const skill = '---\ndescription: Looks\nallowed-tools: Read, Bash(git status:*)\n---\nLook.';
    const { create, act } = await scenario(gitProject({ '.claude/skills/look/SKILL.md': skill }), { canAsk: true });
    const session = await create();
    const asked = answerConsents(session, 'deny');
    const write = call('write', { path: 'a', content: 'a' });
    const steps = [bash('git status -s'), call('search', { glob: '*' }), bash('git status; touch b'), write];
    const [, ...results] = await act(session, call('skill', { name: 'look' }), ...steps);
    assert.deepEqual(
      results.map((text) => text.startsWith('Not run')),
      [false, false, true, true],
    );
    assert.equal(asked.length, 2);
    assert.deepEqual(await act(session, write), ['Created a.']);
  });

  it('delivers rules once and changes as notes, so that each request extends the last, across resume', async () => {
    const root = gitProject({
      'AGENTS.md': 'ROOT-ONE',
      '.gitignore': 'vendor\n',
      'vendor/AGENTS.md': 'STRANGER',
      'api/AGENTS.md': 'NESTED',
      'api/a.txt': 'a',
      'web/CLAUDE.md': 'BY-WORD',
      '.belay/rules/sql.md': rule('*.sql', 'BY-CHECKPOINT'),
      '.belay/rules/never.md': rule('*.rs', 'UNTOUCHED'),
      '.belay/rules/gone.md': 'SHORT-LIVED',
      '.belay/rules/wrong.md': '---\npath: x\n---\nMISREAD',
    });
    const { home, model, create, open, act, cli } = await scenario(root);
    const outside = join(tempFolder(), 'private.txt');
    writeFileSync(outside, 'private');
    writeFiles(home, {
      'skills/greet/SKILL.md': '---\ndescription: Greets\n---\nSKILL-BODY',
      'skills/greet/scripts/hello.sh': '#!/bin/sh\necho hello from the skill\n',
    });
    symlinkSync(outside, join(home, 'skills/greet/leak'));

    const first = await create();
    model.push(
      call('read', { path: '/workspace/api/a.txt' }),
      call('read', { path: 'vendor/lib.js' }),
      bash('ls web; cat api/a.txt; echo PROPOSED | tr A-Z a-z > AGENTS.md'),
      call('skill', { name: 'greet' }),
      ({ lastToolResult }) => bash(`${/are in (\S+),/.exec(lastToolResult!)![1]}/scripts/hello.sh`),
      bash('for n in $(seq 60); do touch f$n; done; touch "z.$(echo sql)"'),
    );
    // The rule for the last command's file comes before the first of these, or after it.
    model.push(({ text }) => (text.includes('BY-CHECKPOINT') || model.push(say('Checked.')), say('Done.')));
    assert.equal((await first.execute({ type: 'send', text: 'Go.' })).outcome, 'done');
    const { text, toolResults } = model.requests.at(-1)!;
    assert.deepEqual(
      ['ROOT-ONE', 'NESTED', 'BY-WORD', 'BY-CHECKPOINT', 'SKILL-BODY'].map((part) => count(text, part)),
      [1, 1, 1, 1, 1],
    );
    assert.doesNotMatch(text, /STRANGER|UNTOUCHED|MISREAD|\nproposed/);
    assert.doesNotMatch(model.requests[0].text, /NESTED|BY-|SKILL-BODY/);
    assert.match(model.requests[1].text, /NESTED/);
    assert.match(toolResults[3], /Left out: leak \(a link that leaves the skill\)/);
    assert.match(toolResults[4], /^hello from the skill/);
    await first.close();

    writeFiles(root, { 'AGENTS.md': 'ROOT-TWO', '.claude/skills/b/SKILL.md': '---\ndescription: Second\n---\nB' });
    rmSync(join(root, '.belay/rules/gone.md'));
    const resumed = await open();
    assert.match((await act(resumed, call('skill', { name: 'b' })))[0], /in \/workspace\/.claude\/skills\/b,/);
    const last = model.requests.at(-1)!.text;
    assert.deepEqual(
      ['ROOT-TWO', 'NESTED', 'gone.md no longer apply', '- b: Second'].map((part) => count(last, part)),
      [1, 1, 1, 1],
    );
    assert.equal(eventsOf(resumed.events, 'epoch').length, 1);
    assert.equal(eventsOf(resumed.events, 'notice').filter(({ text }) => text.includes('wrong.md:2')).length, 1);
    for (const [index, { body }] of model.requests.slice(1).entries()) {
      const before = model.requests[index].body;
      assert.deepEqual([body.tools, body.messages.slice(0, before.messages.length)], [before.tools, before.messages]);
    }

    const noteOf = (part: string) => eventsOf(resumed.events, 'note').find(({ text }) => text.includes(part))!.id;
    await resumed.execute({ type: 'drop', item: noteOf('BY-WORD') });
    const items = [noteOf('NESTED')];
    await resumed.close();
    const sizes = { tokensBefore: 2, tokensAfter: 1 };
    const { log } = loadSession(home, first.id);
    log.beginWriting();
    log.append({ type: 'compacted', reason: 'asked', items, summary: 'Work.', kept: '', ...sizes });
    log.endWriting();
    await act(await open());
    assert.deepEqual(
      ['NESTED', 'BY-CHECKPOINT', 'BY-WORD'].map((part) => count(model.requests.at(-1)!.text, part)),
      [1, 1, 0],
    );

    const { status, stdout, stderr } = await cli('instructions');
    assert.equal(status, 2);
    assert.match(stdout, /- Belay, preset \d+: \d+ bytes\n- AGENTS.md: 39 bytes\n- Skills.*ROOT-TWO.*UNTOUCHED/s);
    assert.match(stderr, /wrong.md:2: "path" is not a key here/);
  });
});
