import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { transportTo } from '../../../src/sandbox/docker/endpoints';
import { tempFolder } from '../../support/folders';

describe('a connection to the engine', () => {
  it('does not end the process when it fails between two requests', async () => {
    const path = process.platform === 'win32' ? `//./pipe/belay-${process.pid}` : join(tempFolder(), 'engine.sock');
    const server = createServer((socket) => socket.end()).listen(path);
    await once(server, 'listening');
    const { agent } = (await transportTo({ host: `unix://${path}` } as any)) as any;
    const socket = agent.createConnection({ path });
    assert.doesNotThrow(() => socket.emit('error', new Error('write EPIPE')));
    socket.destroy();
    server.close();
  });
});
