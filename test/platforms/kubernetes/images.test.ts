import assert from 'node:assert/strict';
import { webAppImage } from '../../../scripts/rig/web-app-image.mjs';
import { aptImage } from '../../support/apt-image';
import { testCluster } from '../../support/cluster';
import { testEngine, testRegistry, type TestRegistry } from '../../support/engine';
import { gitProject, writeFiles, type Files } from '../../support/folders';
import { fileServer, publishToApt } from '../../support/package-registry';
import { answerConsents, bash, endScenarios, eventsOf, scenario } from '../../support/scenario';

const config = (value: object) => ({ '.belay/config.json': JSON.stringify(value) });

describe('images on Kubernetes', () => {
  let registry: TestRegistry;
  before(async () => {
    registry = await testRegistry();
    await (await testCluster()).expose(Number(registry.address.split(':')[1]));
  });
  after(() => registry.close());
  afterEach(endScenarios);

  async function output(files: Files, image: string | undefined, command: string) {
    const namespace = await (await testCluster()).namespace({ restricted: true });
    const { home, create, act, settings } = await scenario(gitProject(files), {
      sandbox: 'kubernetes',
      namespace,
      canAsk: true,
    });
    settings.image = image;
    const kubernetes = { runtimeClassName: 'offline', registry: `${registry.address}/belay` };
    writeFiles(home, { 'config.json': JSON.stringify({ kubernetes }) });
    const session = await create();
    answerConsents(session, 'project');
    const [result] = await act(session, bash(command));
    assert.deepEqual(
      eventsOf(session.events, 'notice').filter(({ level }) => level === 'warning'),
      [],
    );
    return result;
  }

  it("builds a dev container's Dockerfile, pushes it, and runs it as its own user at its usual path", async () => {
    const { image } = await testEngine();
    const files = {
      '.devcontainer/Dockerfile': `FROM ${image}\nRUN useradd -m -u 1234 dev && echo 'export TOOL=found' >>/home/dev/.profile\n`,
      '.devcontainer/devcontainer.json': JSON.stringify({
        build: { dockerfile: 'Dockerfile' },
        remoteUser: 'dev',
        workspaceFolder: '/workspaces/app',
      }),
      'a.txt': 'here\n',
    };
    assert.equal(
      await output(files, undefined, 'echo $(whoami) $HOME $TOOL; cat /workspaces/app/a.txt'),
      'dev /home/dev found\nhere',
    );
  });

  it('adds system packages', async () => {
    const repository = await fileServer();
    publishToApt(repository, 'greeter', { greet: '#!/bin/sh\necho hello\n' });
    const image = await aptImage(repository.url);
    try {
      assert.equal(
        await output(config({ packages: ['greeter'], allowHosts: [repository.address] }), image, 'greet'),
        'hello',
      );
    } finally {
      await repository.close();
      await endScenarios();
      await (await testEngine()).docker.getImage(image).remove();
    }
  });

  it('runs PostgreSQL, whose image starts as root, as its own user', async () => {
    const engine = await testEngine();
    const image = await registry.publish(await webAppImage(engine.dockerHost, engine.image), 'postgres');
    const services = { db: { image, port: 5432, env: { POSTGRES_PASSWORD: 'tiger' } } };
    assert.equal(
      await output(config({ services }), image, 'PGPASSWORD=tiger psql -h db -U postgres -Atc "select 6 * 7"'),
      '42',
    );
  });
});
