import assert from 'node:assert/strict';
import { gitProject, sampleProject, snapshotFolder, writeFiles } from '../support/folders';
import { bash, endScenarios, eventsOf, say, scenario } from '../support/scenario';

const FIX = `sed -i 's/sum + item.price,/sum + times(item.price, item.quantity),/' src/cart.js`;
const IMPORT = `echo 'export const times = (a, b) => a * b;' > src/times.js; sed -i "1i import { times } from './times.js';" src/cart.js`;

describe('checks, in a session', () => {
  afterEach(endScenarios);

  it('names a test that fails in the middle of a long output, and knows that it failed before', async () => {
    const passing = 'for (let n = 0; n < 400; n++) test(`passes ${n}`, () => {});\n';
    const suite = `const { test } = require('node:test');\n${passing}test('needs dist', () => { throw Error('no dist'); });\n${passing}`;
    const root = gitProject({ 'a.js': suite, '.belay/config.json': '{ "checks": ["node --test-reporter=tap a.js"] }' });
    const { create, model } = await scenario(root, {
      script: [bash('touch b.txt'), say('Done.'), say('It failed before.')],
    });
    await (await create()).execute({ type: 'send', text: 'Go.' });
    assert.match(model.requests[2]!.text, /as they did before[^]*failed before: needs dist[^]*no dist[^]*# fail 1/);
  });

  it('sends a failure back, then checks selections without disturbing the proposal, even when killed', async () => {
    const root = sampleProject();
    const script = [bash(FIX), say('Done.'), bash(`${IMPORT}; echo >> test/cart.test.js`), say('Mended.')];
    const { create, model, cli, startCli, sandboxHas } = await scenario(root, { script });
    const session = await create();
    assert.equal((await session.execute({ type: 'send', text: 'Fix the test.' })).outcome, 'done');
    assert.match(model.requests[2]!.text, /new: only a small order pays for shipping; failed before: the subtotal/);
    assert.deepEqual(eventsOf(session.events, 'checked').at(-1)!.touched, ['test/cart.test.js']);

    writeFiles(root, { 'mine.txt': 'mine' });
    const [before, patch] = [snapshotFolder(root), await session.patch()];
    const [imported, use] = (await session.review()).files[0]!.hunks.map(({ id }) => id);
    const checks = ['cat mine.txt && echo junk | tee junk.txt >> README.md && node --test'];
    const whole = await session.execute({ type: 'check', paths: ['src'], checks });
    assert.deepEqual([whole.scope, whole.results[0]!.outcome], ['selection', 'passed']);
    await session.close();

    const killed = startCli('check', 'last', '--hunk', use!, '--check', 'rm -r test; touch begun; sleep 60');
    await killed.printed(/Checking: rm/);
    await sandboxHas(`${session.id}-checks1`, 'begun');
    killed.child.kill('SIGKILL');
    await killed.result;

    assert.equal((await cli('reject', 'last', '--hunk', imported!)).status, 0);
    assert.match((await cli('status', 'last')).stdout, /Stale: files have changed since the checks ran/);
    const rejected = (await cli('diff', 'last')).stdout;
    assert.equal(
      rejected.match(/^diff .*/gm)!.join(),
      patch
        .toString()
        .match(/^diff .*/gm)!
        .join(),
    );
    const red = await cli('check', 'last');
    assert.equal(red.status, 4, red.stderr);
    assert.match(red.stdout, /npm run test: failed with these changes \(new: only a small order/);
    assert.equal((await cli('diff', 'last')).stdout, rejected);
    assert.deepEqual(snapshotFolder(root), before);
  });

  it('ends as failing, and accepts nothing, when the failing test still fails', async () => {
    const root = sampleProject();
    const before = snapshotFolder(root);
    const { cli, flags } = await scenario(root, { script: [bash('echo >> README.md'), say('Fixed.'), say('Really.')] });
    const run = await cli('run', 'fix the failing test', '--accept', '--check', 'node --test', ...flags);
    assert.equal(run.status, 4, run.stderr);
    assert.match(run.stderr, /do not pass\. node --test: failed, as it did before/);
    assert.deepEqual(snapshotFolder(root), before);
  });

  it('reports a missing program as not run, and bounds the returns of a check that times out', async () => {
    const root = sampleProject();
    writeFiles(root, { 'package.json': '{}', 'Cargo.toml': '', '.belay/config.json': '{"setup": false}' });
    const { create, model, settings } = await scenario(root, { script: [bash('touch a'), say('Done.')] });
    const session = await create();
    const { problem } = await session.execute({ type: 'send', text: 'Go.' });
    assert.equal(problem!.message, 'Not checked: cargo test could not run. The sandbox has no cargo.');
    assert.equal(eventsOf(session.events, 'checked').at(-1)!.results[0]!.outcome, 'not_run');

    writeFiles(root, { '.belay/config.json': '{"setup": false, "checkSeconds": 1}' });
    model.push(...[1, 2, 3, 4].flatMap((number) => [bash(`touch a${number}`), say('Done.')]));
    const checks = ['[ ! -e a ] || sleep 60'];
    const ending = await session.execute({ type: 'send', text: 'Go.', settings: { ...settings, checks } });
    assert.match(ending.problem!.message, /timed out with these changes/);
    assert.equal(eventsOf(session.events, 'note').filter(({ source }) => source === 'checks').length, 3);
  });
});
