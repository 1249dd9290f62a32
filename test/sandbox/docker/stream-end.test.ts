import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { dockerBackend } from '../../../src/sandbox/docker/backend';
import { resourceName } from '../../../src/sandbox/docker/container';
import { findEngine } from '../../../src/sandbox/docker/engine';
import { runScript } from '../../../src/sandbox/docker/run-script';
import { connectGuest } from '../../../src/sandbox/wire/connect';
import { testEngine } from '../../support/engine';
import { tempFolder } from '../../support/folders';
import { engineDialer } from '../../support/remote-engines';
import { builtAssets, quietStart, runIn } from '../../support/sandbox';

describe('a connection that passes on no end in either direction, like a Windows named pipe', () => {
  it('holds up neither an upload, a command, a close, nor the news that the guest has died', async () => {
    const { image, docker } = await testEngine();
    const dial = await engineDialer();
    const sockets: Socket[] = [];
    const path = join(tempFolder(), 's');
    const relay = createServer({ allowHalfOpen: true }, (client) => {
      const engine = dial();
      sockets.push(...[client, engine].map((socket) => socket.on('error', () => undefined)));
      client.pipe(engine, { end: false }).pipe(client, { end: false });
    });
    await once(relay.listen(path), 'listening');
    const backend = dockerBackend({
      assets: builtAssets(),
      home: tempFolder(),
      env: { DOCKER_HOST: `unix://${path}` },
    });
    const spec = { sessionId: `test-${randomUUID()}`, image };
    try {
      const endpoints = [{ host: `unix://${path}` }];
      const relayed = await findEngine({ endpoints, installed: true }, quietStart.signal);
      const script = { imageId: image, text: 'echo brief', user: '1000' };
      assert.equal(await runScript(relayed.docker, script, quietStart.signal), 'brief\n');

      const first = await connectGuest(await backend.start(spec, quietStart));
      const { head, exitCode } = await runIn(first, 'echo all of it; exit 3');
      assert.deepEqual([head, exitCode], ['all of it\n', 3]);
      await first.close();
      const container = docker.getContainer(resourceName(spec.sessionId));
      assert.equal((await container.inspect()).State.Running, false);

      const second = await connectGuest(await backend.start(spec, quietStart));
      const failure = assert.rejects(runIn(second, 'sleep 600'), /ended unexpectedly: it was killed/);
      await container.kill();
      await failure;
    } finally {
      await backend.remove(spec.sessionId);
      relay.close();
      for (const socket of sockets) socket.destroy();
    }
  });
});
