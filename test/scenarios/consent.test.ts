import assert from 'node:assert/strict';
import { gitProject, writeFiles } from '../support/folders';
import { answerConsents, endScenarios, eventsOf, say, scenario } from '../support/scenario';

const config = (value: object) => ({ '.belay/config.json': JSON.stringify(value) });
const grantsIn = (question) => question.items.map(({ grant }) => grant);

describe("a project's own settings", () => {
  afterEach(endScenarios);

  it('are asked about once, all together, and again only where one changes', async () => {
    const root = gitProject(config({ allowHosts: ['a.test'], env: { PLAIN: '1', TOKEN: '${env:PATH}' } }));
    const { create, act, cli } = await scenario(root, { canAsk: true });
    const first = await create();
    const asked = answerConsents(first, 'project');
    await act(first);
    await act(first);
    assert.deepEqual(asked.map(grantsIn), [['allowHosts a.test', 'env PATH']]);

    writeFiles(root, config({ allowHosts: ['a.test', 'b.test'] }));
    const second = await create();
    const askedAgain = answerConsents(second, 'deny');
    await act(second);
    await act(second);
    assert.deepEqual(askedAgain.map(grantsIn), [['allowHosts b.test']]);

    assert.equal((await cli('consents', '--revoke', '2')).status, 0);
    assert.equal((await cli('consents')).stdout, '1  project  allowHosts a.test\n');
  });

  it('are refused in a headless run unless it trusts the project, which stores no consent', async () => {
    const { cli, flags } = await scenario(gitProject(config({ allowHosts: ['a.test'] })), {
      script: () => say('Hello.'),
    });
    assert.match((await cli('run', 'go', ...flags)).stderr, /reach a\.test\n.*--trust-project/);
    assert.doesNotMatch((await cli('resume', 'last', '--trust-project')).stderr, /Refused/);
    assert.match((await cli('resume', 'last')).stderr, /Refused/);
  });

  it('leave no question open after Stop', async () => {
    const { create } = await scenario(gitProject(config({ forward: [5432] })), { canAsk: true });
    const session = await create();
    session.subscribe((update) => {
      if (update.type === 'event' && update.event.type === 'consent_requested') void session.execute({ type: 'stop' });
    });
    assert.equal((await session.execute({ type: 'send', text: 'Go.' })).outcome, 'stopped');
    const [{ request, by }] = eventsOf(session.events, 'consent_answered') as any;
    assert.equal(by, 'withdrawn');
    await assert.rejects(session.execute({ type: 'answer_consent', request, choice: 'project' }), /no longer open/);
  });

  it('stop the run, naming the line, when they are wrong', async () => {
    const { cli, flags, model } = await scenario(
      gitProject({ '.belay/config.json': '{\n"baseUrl": "http://127.0.0.1:1"}' }),
    );
    const run = await cli('run', 'go', ...flags);
    assert.deepEqual([run.status, model.requests.length], [2, 0]);
    assert.match(run.stderr, /config\.json:2: "baseUrl" is not a setting here/);
  });
});
