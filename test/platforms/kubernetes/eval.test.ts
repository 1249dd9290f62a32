import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { belay } from '../../support/cli';
import { testCluster } from '../../support/cluster';
import { testEngine } from '../../support/engine';
import { gitProject, tempFolder, writeFiles } from '../../support/folders';
import { fileServer } from '../../support/package-registry';
import { bash, endScenarios, say, scenario } from '../../support/scenario';
import { scriptedModel } from '../../support/scripted-model';

describe('many pods at once', () => {
  afterEach(endScenarios);

  it("gives an eval of 24 attempts Docker's results, though one node's pods are killed halfway", async function () {
    this.timeout(1_200_000);
    const { dockerHost, image } = await testEngine();
    const namespace = await (await testCluster()).namespace();
    const packages = await fileServer(new Map([['/tool', 'installed\n']]));
    const cwd = tempFolder();
    const setup = { setup: `mkdir deps && curl -sf ${packages.url}tool >deps/tool`, allowHosts: [packages.address] };
    for (let number = 1; number <= 6; number++)
      writeFiles(cwd, {
        [`suite/case-${number}/case.json`]: JSON.stringify({
          version: 1,
          task: `Write number ${number}.`,
          check: `test -s deps/tool && grep -x ${number} answer`,
          image,
        }),
        [`suite/case-${number}/start/.gitignore`]: 'deps\n',
        [`suite/case-${number}/start/.belay/config.json`]: JSON.stringify(setup),
      });

    async function results(sandbox: string, atAttempt: (count: number) => Promise<void>) {
      let count = 0;
      // The model solves the odd cases, and does not repeat a step that was lost.
      const model = await scriptedModel(async ({ text, toolResults }) => {
        const number = Number(/Write number (\d)/.exec(text)![1]);
        if (toolResults.length === 0) return bash(`echo ${number % 2 ? number : 0} >/tmp/draft`);
        if (toolResults.length > 1) return say('Done.');
        await atAttempt(++count);
        return bash('cp /tmp/draft answer');
      });
      const home = tempFolder();
      const words = ['eval', 'suite', '--runs', '4', '--jobs', '4', '--json', '--trust-project', '--sandbox', sandbox];
      const env = {
        ...namespace.env,
        BELAY_HOME: home,
        DOCKER_HOST: sandbox === 'docker' ? dockerHost : `unix://${home}/none`,
      };
      const { status, stdout, stderr } = await belay(
        [...words, '--model', 'compat/scripted', '--base-url', model.url],
        { cwd, env },
      ).finally(() => model.close());
      assert.equal(status, 0, stderr);
      return {
        outcomes: JSON.parse(stdout).attempts.map((each) => [each.case, each.run, each.outcome, each.steps]),
        stderr,
      };
    }

    const onDocker = await results('docker', async () => undefined);
    packages.requests.length = 0;
    const nodes = new Set<string>();
    let hasStruck = false;
    const onCluster = await results('kubernetes', async (count) => {
      const running = (await namespace.pods()).filter(({ status }) => status.phase === 'Running');
      for (const { spec } of running) nodes.add(spec.nodeName);
      if (count < 12 || hasStruck) return;
      const isMidway = ({ spec, metadata }) =>
        spec.nodeName === 'b' &&
        namespace
          .kubectl('exec', metadata.name, '--', 'sh', '-c', 'test ! -e /workspace/answer && ls /tmp/draft')
          .catch(() => '');
      if (!(await Promise.all(running.map(isMidway))).some(Boolean) || hasStruck) return;
      hasStruck = true;
      await namespace.kubectl('delete', 'pods', '--field-selector', 'spec.nodeName=b', '--force');
    });
    await packages.close();
    assert.equal(onDocker.outcomes.filter(([, , outcome]) => outcome === 'passed').length, 12);
    assert.deepEqual(onCluster.outcomes, onDocker.outcomes);
    assert.deepEqual([...nodes].sort(), ['a', 'b']);
    assert.match(onCluster.stderr, /taken away, so the attempt starts over/);
    assert.doesNotMatch(onCluster.stderr, /could not be removed/);
    assert.equal(packages.requests.length, 6, 'setup runs once for each case');
    assert.deepEqual(await namespace.pods(), []);
  });

  it('spreads attempts over the nodes, and runs their setup once', async () => {
    const namespace = await (await testCluster()).namespace();
    const packages = await fileServer(new Map([['/tool', 'installed\n']]));
    const config = { setup: `mkdir deps && curl -sf ${packages.url}tool >deps/tool`, allowHosts: [packages.address] };
    const nodes = new Set<string>();
    const script = async ({ toolResults }) => {
      if (toolResults.length === 0) return bash('cp deps/tool copy');
      for (const { spec } of await namespace.pods()) nodes.add(spec.nodeName);
      return say('Done.');
    };
    const root = gitProject({ '.gitignore': 'deps\n', '.belay/config.json': JSON.stringify(config) });
    const { cli, flags } = await scenario(root, { sandbox: 'kubernetes', namespace, script });
    const { status, stderr } = await cli('run', 'Go.', '--attempts', '4', '--trust-project', ...flags).finally(
      packages.close,
    );
    assert.equal(status, 0, stderr);
    assert.equal((await cli('accept', 'last')).status, 0);
    assert.equal(readFileSync(join(root, 'copy'), 'utf8'), 'installed\n');
    assert.deepEqual([packages.requests.length, [...nodes].filter(Boolean).sort()], [1, ['a', 'b']]);
  });
});
