import assert from 'node:assert/strict';
import { gitProject } from '../support/folders';
import { bash, call, endScenarios, say, scenario } from '../support/scenario';

describe('the task set-up-sandbox', function () {
  this.timeout(180_000);
  afterEach(endScenarios);

  it('is given the plan and the keys, and proposes a config that Belay can use', async () => {
    const write = (content: string) => call('write', { path: '.belay/config.json', content });
    const script = [write('{ "check": ["true"] }\n'), say('Done.'), write('{ "checks": ["true"] }\n'), say('Done.')];
    const root = gitProject({ 'web/package.json': '{ "dependencies": { "a": "1" } }', 'web/package-lock.json': '{}' });
    const { cli, flags, model, settings, read } = await scenario(root, { script });

    const { status, stderr } = await cli('task', 'set-up-sandbox', ...flags);
    assert.equal(status, 0, stderr);
    const first = JSON.stringify(model.requests[0]);
    const told = ['Projects: web/ (Node)', `Image: ${settings.image}`, 'Checks: none', 'Setup: (cd web && npm ci)'];
    for (const text of [...told, 'packages: {', 'services: {', 'timeoutSeconds', 'checks: {'])
      assert.ok(first.includes(text), text);
    assert.match(JSON.stringify(model.requests[2]), /check\\+" is not a setting here/);
    assert.match(stderr, /No checks.*config.json applies once you accept it/);
    assert.throws(() => read('.belay/config.json'));
    assert.match((await cli('diff', 'last')).stdout, /^\+\{ "checks": \["true"\] \}$/m);
  });

  it('warns the user of a config that the agent does not correct', async () => {
    const write = call('write', { path: '.belay/config.json', content: '{ "check": [] }' });
    const { cli, flags } = await scenario(gitProject({}), { script: [write, ...Array(3).fill(say('Done.'))] });
    assert.match((await cli('run', 'Go.', ...flags)).stderr, /warning: .*Correct it before you accept it:\s+"check"/);
  });

  it('says that a changed project has no check, beside one that passes', async () => {
    const root = gitProject({ 'api/package.json': '{}', 'web/package.json': '{ "scripts": { "test": "true" } }' });
    const { cli, flags } = await scenario(root, {
      script: [bash('touch api/a web/a; mkdir new; touch new/go.mod'), say('Done.')],
    });
    assert.match((await cli('doctor', ...flags)).stdout, /^warning +plan [^]*No check covers api\//m);
    assert.match((await cli('run', 'Go.', ...flags)).stderr, /Checks pass, but api\/, new\/ have none/);
  });

  it('does not send the agent back for moving a project, and checks it once the move is accepted', async () => {
    const root = gitProject({ 'ui/package.json': '{ "scripts": { "test": "test -e a" } }' });
    const script = [bash('git mv ui web'), say('Done.'), bash('touch web/a'), say('Done.')];
    const { cli, flags, model } = await scenario(root, { script });
    assert.match((await cli('run', 'Go.', ...flags)).stderr, /Not checked: .*move or remove ui\/package.json/);
    assert.equal(model.requests.length, 2);
    assert.equal((await cli('accept', 'last')).status, 0);
    assert.match((await cli('resume', 'last', 'Go on.')).stderr, /Checks pass[^]*cd web && npm run test: passed/);
  });

  for (const [check, verdict] of [
    ["echo 'command not found: vitest'; exit 127", 'Not checked'],
    ['false', 'Checks fail'],
  ])
    it(`names a failed setup beside "${verdict}"`, async () => {
      const root = gitProject({ '.belay/config.json': JSON.stringify({ setup: 'exit 3', checks: [check] }) });
      const { cli, flags } = await scenario(root, { script: [bash('touch a'), say('Done.'), say('Done.')] });
      await cli('run', 'Go.', '--trust-project', ...flags);
      assert.match(
        (await cli('status', 'last')).stdout,
        RegExp(`${verdict} \\(tree \\w+\\)\\n[^]*Setup \\(exit 3\\) failed.*set-up-sandbox`),
      );
    });

  for (const [before, verdict, said] of [
    ['no-such-program', 'not_checked', /applies once you accept it/],
    ['true', 'passed', /Checks pass/],
  ] as const) {
    it(`makes the verdict ${verdict} stale when the proposed config is accepted`, async () => {
      const root = gitProject({ '.belay/config.json': JSON.stringify({ checks: [before] }) });
      const script = [bash(`touch a; echo '{ "checks": ["test -e a"] }' >.belay/config.json`), say('Done.')];
      const { cli, flags } = await scenario(root, { script });
      const verdictNow = async () => JSON.parse((await cli('status', 'last', '--json')).stdout).verdict;

      const { stderr } = await cli('run', 'Go.', ...flags);
      assert.match(stderr, said);
      assert.doesNotMatch(stderr, /belay task set-up-sandbox/);
      assert.equal(await verdictNow(), verdict);
      await cli('accept', 'last', '.belay/config.json');
      assert.equal(await verdictNow(), 'stale');
      assert.equal((await cli('check', 'last')).status, 0);
      assert.equal(await verdictNow(), 'passed');
    });
  }
});
