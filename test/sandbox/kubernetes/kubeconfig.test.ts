import assert from 'node:assert/strict';
import { delimiter, join } from 'node:path';
import { openCluster } from '../../../src/sandbox/kubernetes/cluster';
import { tempFolder, writeFiles } from '../../support/folders';

const kubeconfig = (context: string, server: string, more = '') => `current-context: ${context}
clusters: [{ name: shared, cluster: { server: "https://${server}" } }]
users: [{ name: me, user: { exec: { command: ./bin/login } } }]
contexts: [{ name: ${context}, context: { cluster: shared, user: me${more} } }]
`;

describe('the kubeconfig', () => {
  const folder = tempFolder();
  writeFiles(folder, {
    one: `\ufeff${kubeconfig('first', 'one.test', ', namespace: mine').replaceAll('\n', '\r\n')}`,
    two: kubeconfig('second', 'two.test'),
    broken: 'users: [{ token: hunter2\n',
  });
  const env = (...names: string[]) => ({ KUBECONFIG: names.map((name) => join(folder, name)).join(delimiter) });

  it('is merged as kubectl does, and its plugin is found from its own folder', async () => {
    const { place, config } = await openCluster({}, env('missing', 'one', 'two'));
    assert.deepEqual(
      [place, config.getCurrentCluster()!.server],
      [{ context: 'first', namespace: 'mine' }, 'https://one.test'],
    );
    assert.equal(config.getCurrentUser()!.exec.command, join(folder, 'bin/login'));
    assert.deepEqual((await openCluster({ context: 'second' }, env('one', 'two'))).place, {
      context: 'second',
      namespace: 'default',
    });
  });

  it('is refused by name if it is missing, broken or lacks the context, and is never quoted', async () => {
    await assert.rejects(openCluster({}, { HOME: folder }), /There is no kubeconfig at .*\.kube.config/);
    await assert.rejects(
      openCluster({}, env('broken')),
      ({ message }) => /broken cannot be read/.test(message) && !message.includes('hunter2'),
    );
    await assert.rejects(openCluster({ context: 'third' }, env('one', 'two')), { nextStep: /has: first, second\.$/ });
  });
});
