import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { summaryOf } from '../../action/summary.mjs';
import type * as Library from '../../src/library/main';
import { byTask } from '../harness/features/subagents/by-task';
import { gitProject, tempFolder, writeFiles } from '../support/folders';
import { builtAssets } from '../support/sandbox';
import { call, endScenarios, eventsOf, say, scenario } from '../support/scenario';
import type { Step } from '../support/scripted-model';

const { query }: typeof Library = createRequire(__filename)(join(builtAssets(), 'library.js'));
const inPieces = (first: string, rest: string): Step[] => [{ text: first, stop: 'length' }, say(rest)];

describe('a reply that is cut and continued', () => {
  afterEach(endScenarios);

  it('is whole as a plan, on stdout, as an answer in JSON and after a limit', async () => {
    const { cli, flags, model } = await scenario(gitProject({}));
    model.push(...inPieces('1. First\n2. Sec', 'ond'));
    assert.equal((await cli('run', 'Plan.', ...flags, '--mode', 'plan')).stdout, '1. First\n2. Second\n');
    assert.equal((await cli('plan', 'last')).stdout, '1. First\n2. Second\n');

    const own = tempFolder();
    writeFiles(own, { 'schema.json': '{"required":["name"]}' });
    model.push(...inPieces('{"name":"Ad', 'a"}'));
    const limited = await cli('run', 'Who?', ...flags, '--max-steps', '1', '--output-schema', `${own}/schema.json`);
    assert.equal(limited.status, 3);
    assert.equal((await cli('resume', 'last')).stdout, '{"name":"Ada"}\n');
  });

  it("is whole as a subagent's report, the library's text and the Action's summary", async () => {
    const script = byTask({
      main: [call('agent', { task: 'LOOK' }), ...inPieces('All is w', 'ell.')],
      LOOK: inPieces('Found in a.ts an', 'd b.ts.'),
    });
    const { root, env, settings, open } = await scenario(gitProject({}), { script });
    const { text } = await query({ task: 'Go.', cwd: root, env, ...settings, subagents: true }).result;
    const { events } = await open();
    assert.deepEqual([text, eventsOf(events, 'agent_ended')[0]!.summary], ['All is well.', 'Found in a.ts and b.ts.']);
    assert.match(summaryOf({ status: 'done', events }), /\nAll is well\.\n/);
  });

  it('trips a guardrail on words that the cut has split', async () => {
    const { cli, flags, home } = await scenario(gitProject({}), { script: inPieces('Now drop ta', 'ble users.') });
    writeFiles(home, { 'config.json': JSON.stringify({ guardrails: [{ on: 'reply', pattern: 'drop table' }] }) });
    assert.match((await cli('run', 'Go.', ...flags)).stderr, /A guardrail stopped the run/);
  });
});
