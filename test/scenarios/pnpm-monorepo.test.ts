import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gitProject, tempFolder, writeFiles } from '../support/folders';
import { fileServer, publishToNpm, type FileServer } from '../support/package-registry';
import { answerConsents, bash, call, endScenarios, eventsOf, scenario } from '../support/scenario';

const json = (value: object) => JSON.stringify(value, null, 2);

describe('a failing test in a pnpm monorepo', function () {
  this.timeout(240_000);
  let registry: FileServer;
  afterEach(endScenarios);
  after(() => registry.close());

  it('is fixed with one consent, and the next session installs nothing', async () => {
    registry = await fileServer();

    const pnpm = join(__dirname, '../../node_modules/pnpm');
    publishToNpm(registry, pnpm);
    const { version } = JSON.parse(readFileSync(join(pnpm, 'package.json'), 'utf8'));
    const cents = tempFolder();
    writeFiles(cents, {
      'package.json': json({ name: 'cents', version: '1.0.0' }),
      'index.js': 'module.exports = (amount) => (amount / 100).toFixed(2);\n',
    });
    const integrity = publishToNpm(registry, cents);

    const root = gitProject({
      '.belay/config.json': json({ allowHosts: [registry.address] }),
      '.npmrc': `registry=${registry.url}\nupdate-notifier=false\n`,
      'package.json': json({ private: true, packageManager: `pnpm@${version}` }),
      'pnpm-workspace.yaml': 'packages:\n  - packages/*\n',
      'pnpm-lock.yaml': `lockfileVersion: '9.0'
settings: { autoInstallPeers: true, excludeLinksFromLockfile: false }
importers:
  .: {}
  packages/cart:
    dependencies:
      prices: { specifier: 'workspace:*', version: 'link:../prices' }
  packages/prices:
    dependencies:
      cents: { specifier: 1.0.0, version: 1.0.0 }
packages:
  cents@1.0.0:
    resolution: { integrity: '${integrity}' }
snapshots:
  cents@1.0.0: {}
`,
      'packages/prices/package.json': json({ name: 'prices', version: '1.0.0', dependencies: { cents: '1.0.0' } }),
      'packages/prices/index.js': "exports.total = (items) => require('cents')(items.reduce((a, b) => a - b));\n",
      'packages/cart/package.json': json({
        name: 'cart',
        scripts: { test: 'node check.js' },
        dependencies: { prices: 'workspace:*' },
      }),
      'packages/cart/check.js':
        "require('node:assert').strictEqual(require('prices').total([250, 100]), '3.50');\nconsole.log('passed');\n",
    });
    const { create, act, read } = await scenario(root, { canAsk: true });

    const first = await create();
    const asked = answerConsents(first, 'project');
    const [before, , afterwards] = await act(
      first,
      bash('pnpm -r test'),
      call('edit', { path: 'packages/prices/index.js', old_text: 'a - b', new_text: 'a + b' }),
      bash('pnpm -r test'),
    );
    const [setup] = eventsOf(first.events, 'setup_ended');
    assert.equal(setup?.outcome, 'ok', setup?.output);
    assert.match(before!, /'1\.50'[^]*Exit status 1/);
    assert.match(afterwards!, /passed/);
    assert.deepEqual(
      asked.map(({ items }) => items.map(({ grant }) => grant)),
      [['setup pnpm install --frozen-lockfile', `allowHosts ${registry.address}`]],
    );
    assert.ok(registry.requests.includes('/cents/-/cents-1.0.0.tgz'));
    const { files } = await first.review();
    assert.deepEqual(
      files.map(({ path }) => path),
      ['packages/prices/index.js'],
    );
    await first.execute({ type: 'accept', hunks: files.flatMap(({ hunks }) => hunks.map(({ id }) => id)) });
    assert.match(read('packages/prices/index.js'), /a \+ b/);

    registry.requests.length = 0;
    const second = await create();
    const askedAgain = answerConsents(second, 'deny');
    assert.match((await act(second, bash('pnpm -r test')))[0]!, /passed/);
    assert.deepEqual(
      eventsOf(second.events, 'setup_ended').map(({ outcome }) => outcome),
      ['cached'],
    );
    assert.deepEqual([askedAgain, registry.requests, (await second.review()).files], [[], [], []]);
  });
});
