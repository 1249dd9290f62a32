import assert from 'node:assert/strict';
import { usersWords } from '../../../../src/harness/agent/context/summary';
import { reject, undo } from '../../../../src/harness/workspace/commands/revise';
import { sync } from '../../../../src/harness/workspace/commands/sync';
import { gitProject } from '../../../support/folders';
import { bash, call, endScenarios, say, scenario } from '../../../support/scenario';
import { closeDesks, desk, save } from '../../workspace/desk';
import { isSummary } from './small-window';

describe("the user's reasons", () => {
  afterEach(closeDesks);
  afterEach(endScenarios);

  it('are kept for a conflict too, and not for a rejection that was undone', async () => {
    const { workspace } = await desk({ a: '1\n', b: '1\n' }, { a: '2\n', b: '2\n' });
    await reject(workspace, { type: 'reject', paths: ['a'], reason: 'A slip.' });
    await undo(workspace, { type: 'undo', rejection: true });
    save(workspace.root, { b: '3\n' });
    await sync(workspace, {});
    await reject(workspace, { type: 'reject', paths: ['b'], reason: 'Mine is right.' });
    assert.equal(usersWords(workspace.log), 'The user rejected a change to b. Their reason: Mine is right.');
  });

  it('outlast a compaction in a forked subagent', async () => {
    let forkSteps = 0;
    const main = [bash('echo 2 >a'), say('Done.'), call('agent', { task: 'Look.', kind: 'fork' }), say('Done.')];
    const { create, model, settings } = await scenario(gitProject({ a: '1\n' }), {
      script(request) {
        if (isSummary(request)) return say('Notes.');
        if (!request.text.includes('Look.') || forkSteps > 3) return main.shift()!;
        const read = { ...call('read', { path: 'a', limit: ++forkSteps }), text: 'Thinking aloud. '.repeat(1200) };
        return forkSteps > 3 ? say('Seen.') : read;
      },
    });
    Object.assign(settings, { subagents: true, contextWindow: 16_000 });
    const session = await create();
    await session.execute({ type: 'send', text: 'Go.' });
    await session.execute({ type: 'reject', reason: 'No twos.' });
    assert.equal((await session.execute({ type: 'send', text: 'Again.' })).outcome, 'done');
    assert.match(model.requests.at(-2)!.text, /Earlier steps were compacted[^]*Their reason: No twos\./);
  });
});
