import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { waitFor } from '../../../scripts/rig/programs.mjs';
import { testCluster } from '../../support/cluster';
import { gitProject } from '../../support/folders';
import { bash, endScenarios, outputSeen, scenario } from '../../support/scenario';

/** The kubelet and containerd of one of the test cluster's nodes, which are known by their config files. */
function daemonsOf(nodeFolder: string): number[] {
  return readdirSync('/proc')
    .filter((pid) => {
      try {
        const [program, ...args] = readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0');
        return /^(kubelet|containerd)$/.test(program) && args.some((arg) => arg.includes(`${nodeFolder}/`));
      } catch {
        return false;
      }
    })
    .map(Number);
}

describe('a node that stops answering', () => {
  afterEach(endScenarios);

  it('costs a session only its running command', async () => {
    const cluster = await testCluster();
    const namespace = await cluster.namespace();
    const { create, act } = await scenario(gitProject({}), { sandbox: 'kubernetes', namespace });
    const session = await create();
    const started = outputSeen(session, 'started');
    const turn = act(session, bash('echo kept >kept'), bash('echo started; sleep 600'), bash('cat kept'));
    await started;
    const { nodeName } = (await namespace.podOf(session.id)).spec;
    const daemons = daemonsOf(`${cluster.folder}/${nodeName}`);
    assert.equal(daemons.length, 2);
    for (const pid of daemons) process.kill(pid, 'SIGSTOP');
    try {
      const [, lost, after] = await turn;
      assert.match(lost, /node stopped answering|connection to the cluster was cut/);
      assert.equal(after, 'kept');
      assert.notEqual((await namespace.podOf(session.id)).spec.nodeName, nodeName);
    } finally {
      for (const pid of daemons) process.kill(pid, 'SIGCONT');
      await waitFor(
        'the node',
        async () => !(await cluster.kubectl('get', 'node', nodeName, '-o', 'jsonpath={.spec.taints}')),
      );
    }
  });
});
