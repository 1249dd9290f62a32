import assert from 'node:assert/strict';
import { join } from 'node:path';
import { hashBytes } from '../../src/base/files/entry';
import { dockerBackend } from '../../src/sandbox/docker/backend';
import { resourceName } from '../../src/sandbox/docker/container';
import { gitProject, tempFolder, writeFiles, type Files } from '../support/folders';
import { sshEngine, tlsEngine } from '../support/remote-engines';
import { quietStart } from '../support/sandbox';
import { bash, endScenarios, say, scenario } from '../support/scenario';

const backendOf = (env: NodeJS.ProcessEnv) => dockerBackend({ assets: '', home: tempFolder(), env });
const reach = (env: NodeJS.ProcessEnv) => backendOf(env).describe(quietStart.signal);

/** A task is done and accepted, and then Belay is killed in the middle of a command. */
async function workThrough(remote: NodeJS.ProcessEnv) {
  const large = 'a line of text\n'.repeat(300_000);
  const script = [bash('echo more >>large'), say('Done.'), bash('touch begun; sleep 600')];
  const { cli, startCli, flags, env, read, harness, docker, sandboxHas, model } = await scenario(
    gitProject({ large }),
    { script },
  );
  Object.assign(env, remote);
  const { status, stderr } = await cli('run', 'Add a line.', ...flags, '--accept');
  assert.equal(status, 0, stderr);
  assert.ok(read('large') === `${large}more\n`);

  const [{ id }] = await harness.list();
  const asked = model.nextRequest();
  const owner = startCli('resume', id, 'Wait.');
  await asked;
  const container = docker.getContainer(resourceName(id));
  while (!(await container.inspect()).State.Running) assert.equal(owner.child.exitCode, null);
  await sandboxHas(id, 'begun');
  owner.child.kill('SIGKILL');
  await container.wait();
  assert.equal((await cli('rm', id)).status, 0);
  await assert.rejects(container.inspect(), { statusCode: 404 });
}

describe('an engine behind ssh', () => {
  let remote: Awaited<ReturnType<typeof sshEngine>>;
  before(async () => (remote = await sshEngine()));
  after(() => remote.close());
  afterEach(endScenarios);
  const at = (DOCKER_HOST: string) => ({ ...remote.env, DOCKER_HOST });

  it('runs a session, whose commands end with their owner', () => workThrough(at(remote.address)));

  it('is asked again over the same connection', async () => {
    const backend = backendOf(at('ssh://alias'));
    const before = remote.runs();
    for (let count = 0; count < 3; count++) {
      assert.match(await backend.describe(quietStart.signal), /at ssh:\/\/alias, set by DOCKER_HOST$/);
    }
    assert.equal(remote.runs() - before, 1);
  });

  for (const [host, code, message] of [
    ['unknown', 'engine_denied', /host key of unknown is not known/],
    ['changed', 'engine_denied', /host key of changed has changed/],
    ['stranger', 'engine_denied', /refused the SSH login/],
    ['closed', 'engine_not_running', /could not reach closed.*refused/],
    ['dockerless', 'engine_missing', /no docker command on dockerless/],
    ['engineless', 'engine_not_running', /Docker on engineless does not answer/],
  ] as const) {
    it(`says what is wrong with the ${host} host`, () => assert.rejects(reach(at(`ssh://${host}`)), { code, message }));
  }

  it('names a missing ssh', () =>
    assert.rejects(reach({ PATH: tempFolder(), DOCKER_HOST: remote.address }), { message: /no ssh command/ }));

  it('refuses an address that is not plain, without running ssh or quoting a password', async () => {
    const before = remote.runs();
    for (const address of [
      '-V',
      '-V@engine',
      '%2DV@engine',
      'a%20b@engine',
      'a;b',
      'engine/a;b',
      'me:hunter2@engine',
    ]) {
      await assert.rejects(reach(at(`ssh://${address}`)), { code: 'config', message: /^(?!.*hunter2)/ }, address);
    }
    assert.equal(remote.runs(), before);
  });
});

describe('an engine behind TLS', () => {
  let remote: Awaited<ReturnType<typeof tlsEngine>>;
  before(async () => (remote = await tlsEngine()));
  after(() => remote.close());
  afterEach(endScenarios);
  function withFiles(files: Files, host = '127.0.0.1') {
    const DOCKER_CERT_PATH = tempFolder();
    writeFiles(DOCKER_CERT_PATH, files);
    return { DOCKER_HOST: `tcp://${host}:${remote.port}`, DOCKER_TLS_VERIFY: '1', DOCKER_CERT_PATH };
  }

  it("runs a session through a context's certificates, and commands end with their owner", () => {
    const DOCKER_CONFIG = tempFolder();
    const meta = JSON.stringify({ Endpoints: { docker: { Host: `tcp://127.0.0.1:${remote.port}` } } });
    writeFiles(DOCKER_CONFIG, { [`contexts/meta/${hashBytes('team')}/meta.json`]: meta });
    writeFiles(join(DOCKER_CONFIG, 'contexts/tls', hashBytes('team'), 'docker'), remote.files);
    return workThrough({ DOCKER_HOST: undefined, DOCKER_CONFIG, DOCKER_CONTEXT: 'team' });
  });

  it('is verified, and verifies its client', async () => {
    const { files, stranger } = remote;
    assert.match(await reach(withFiles(files)), /at tcp:\/\/127\.0\.0\.1/);
    const unverified = { code: 'engine_denied', message: /cannot be verified/ };
    await assert.rejects(reach(withFiles({ ...files, 'ca.pem': stranger.cert })), unverified);
    await assert.rejects(reach(withFiles(files, 'localhost')), unverified);
    const refused = { code: 'engine_denied', message: /refuses your client certificate/ };
    await assert.rejects(reach(withFiles({ 'ca.pem': files['ca.pem'] })), refused);
    await assert.rejects(reach(withFiles({ ...files, 'cert.pem': stranger.cert, 'key.pem': stranger.key })), refused);
    await assert.rejects(reach(withFiles({ ...files, 'key.pem': 'no key' })), { code: 'config' });
  });
});
