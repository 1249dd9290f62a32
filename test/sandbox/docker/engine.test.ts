import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { createServer, type RequestListener, type Server } from 'node:http';
import { Socket } from 'node:net';
import { dirname, join } from 'node:path';
import { hashBytes } from '../../../src/base/files/entry';
import { dockerBackend } from '../../../src/sandbox/docker/backend';
import { engineCandidates } from '../../../src/sandbox/docker/endpoints';
import { findEngine } from '../../../src/sandbox/docker/engine';
import { tempFolder, writeFiles } from '../../support/folders';
import { quietStart } from '../../support/sandbox';

describe('where to look for an engine', () => {
  const hosts = (env: NodeJS.ProcessEnv) => engineCandidates(env, 'linux').endpoints.map(({ host }) => host);
  const context = (name: string) => ({
    [`.docker/contexts/meta/${hashBytes(name)}/meta.json`]: JSON.stringify({
      Endpoints: { docker: { Host: `unix:///${name}` } },
    }),
  });

  it('follows the Docker CLI', () => {
    const HOME = tempFolder();
    writeFiles(HOME, { '.docker/config.json': '\uFEFF{"currentContext":"c"}\r\n', ...context('c'), ...context('d') });
    assert.deepEqual(hosts({ HOME }), ['unix:///c']);
    assert.deepEqual(hosts({ HOME, DOCKER_CONTEXT: 'd' }), ['unix:///d']);
    assert.deepEqual(hosts({ HOME, DOCKER_CONTEXT: 'd', DOCKER_HOST: 'unix:///e' }), ['unix:///e']);
    assert.equal(hosts({ HOME, DOCKER_CONTEXT: 'default' })[0], 'unix:///var/run/docker.sock');
    assert.throws(() => hosts({ HOME, DOCKER_CONTEXT: 'gone' }), { code: 'config', message: /"gone" does not exist/ });
    writeFiles(HOME, { '.docker/config.json': '{' });
    assert.throws(() => hosts({ HOME }), { code: 'config', message: /config\.json/ });
  });

  it('knows the sockets of rootless Docker and Podman, and whether either is installed', () => {
    const folder = tempFolder();
    const env = { HOME: folder, XDG_RUNTIME_DIR: '/r', PATH: folder };
    const inRuntime = hosts(env).filter((host) => host.startsWith('unix:///r/'));
    assert.deepEqual(inRuntime, ['unix:///r/docker.sock', 'unix:///r/podman/podman.sock']);
    assert.equal(engineCandidates(env, 'linux').installed, false);
    writeFiles(folder, { docker: '' });
    assert.equal(engineCandidates(env, 'linux').installed, true);
  });
});

describe('an engine that is not well', () => {
  const servers: Server[] = [];
  afterEach(() => servers.splice(0).forEach((server) => server.close().closeAllConnections()));

  async function mockEngine(listener: RequestListener, version: object = { ApiVersion: '1.41' }) {
    const socket = join(tempFolder(), 's');
    const server = createServer((request, response) => {
      if (request.url === '/version') response.end(JSON.stringify(version));
      else listener(request, response);
    });
    servers.push(server);
    await once(server.listen(socket), 'listening');
    return `unix://${socket}`;
  }
  const find = (hosts: string[], installed = false) =>
    findEngine({ endpoints: hosts.map((host) => ({ host })), installed }, quietStart.signal);
  const prepare = (DOCKER_HOST: string, options = quietStart, image = 'some/image') =>
    dockerBackend({ assets: '', home: tempFolder(), env: { DOCKER_HOST } }).prepare({ sessionId: 's', image }, options);
  const absent = () => `unix://${tempFolder()}/absent`;

  it('is told apart: not installed, not running, too old, badly addressed', async () => {
    const dead = join(tempFolder(), 's');
    spawnSync(process.execPath, [
      '-e',
      'net.createServer().listen(process.argv[1], () => process.kill(process.pid, 9))',
      dead,
    ]);
    await assert.rejects(find([absent()]), { code: 'engine_missing', nextStep: /Install Docker/ });
    await assert.rejects(find([absent()], true), { code: 'engine_not_running', nextStep: /Start Docker/ });
    await assert.rejects(find([absent(), `unix://${dead}`]), { code: 'engine_not_running', message: /ECONNREFUSED/ });
    await assert.rejects(find([await mockEngine(() => {}, { ApiVersion: '1.24' })]), /too old/);
    await assert.rejects(find(['ftp://127.0.0.1']), { code: 'config' });
  });

  it('names a socket that the user may not open', async () => {
    const host = await mockEngine(() => {});
    const socket = host.slice('unix://'.length);
    chmodSync(socket, 0);
    // Root may open anything, so it takes another identity, just while it connects: that one may not read the checkout.
    const { connect } = Socket.prototype;
    if (process.geteuid!() === 0)
      Socket.prototype.connect = function (this: Socket, ...args: any[]) {
        process.seteuid!(65534);
        try {
          return Reflect.apply(connect, this, args);
        } finally {
          process.seteuid!(0);
        }
      };
    try {
      await assert.rejects(find([host]), { code: 'engine_denied', message: new RegExp(dirname(socket)) });
    } finally {
      Socket.prototype.connect = connect;
    }
  });

  it('is passed over for the next, which is spoken to in a version that it takes', async () => {
    for (const [ApiVersion, MinAPIVersion, expected] of [
      ['1.41', '1.12', '/v1.41/_ping'],
      ['1.52', '1.24', '/v1.44/_ping'],
      ['1.60', '1.50', '/v1.50/_ping'],
    ]) {
      const host = await mockEngine((request, response) => response.end(request.url), { ApiVersion, MinAPIVersion });
      assert.equal(String(await (await find([absent(), host])).docker.ping()), expected);
    }
  });

  it('is found to have stopped between two turns', async () => {
    const DOCKER_HOST = await mockEngine((_request, response) => response.end('{"Id":"i"}'));
    const backend = dockerBackend({ assets: '', home: tempFolder(), env: { DOCKER_HOST } });
    await backend.describe(quietStart.signal);
    servers[0].close().closeAllConnections();
    await assert.rejects(backend.prepare({ sessionId: 's', image: 'i' }, quietStart), { code: /^engine_/ });
  });

  it('reports a pull that fails half-way or is cut, and refuses a bad name', async () => {
    const failing = await mockEngine((request, response) => {
      if (request.method === 'GET') response.writeHead(404).end('{}');
      else if (request.url!.includes('cut')) response.write('{"status":"Waiting"}\n', () => response.destroy());
      else response.end('{"status":"Waiting"}\r\n{"error":"no space left"}\r\n');
    });
    await assert.rejects(prepare(failing), { code: 'image_missing', message: /no space left/ });
    await assert.rejects(prepare(failing, quietStart, 'cut'), { code: 'image_missing' });
    await assert.rejects(prepare(failing, quietStart, '../containers/x'), { code: 'config' });
  });

  it('does not hold up Stop in a pull, and the pull ends', async () => {
    const stop = new AbortController();
    let ended: Promise<unknown> | undefined;
    const host = await mockEngine((request, response) => {
      if (request.method === 'GET') return void response.writeHead(404).end('{}');
      ended = once(response, 'close');
      response.write('{"id":"a","status":"Downloading","progressDetail":{"current":1,"total":9}}\n');
    });
    const seen: object[] = [];
    const onProgress = (progress: { done?: number }) => void (seen.push(progress), progress.done && stop.abort());
    await assert.rejects(prepare(host, { signal: stop.signal, onProgress }), { name: 'AbortError' });
    assert.deepEqual(seen, [{ label: 'Pulling some/image' }, { label: 'Pulling some/image', done: 1, total: 9 }]);
    await ended;
  });
});
