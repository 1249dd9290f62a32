import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, request as plainRequest } from 'node:http';
import { request as secureRequest } from 'node:https';
import type { AddressInfo } from 'node:net';

/** Stands on loopback in front of a server, and saves the body of its Nth reply as `PREFIX-N.sse`. No header is saved. */
export async function recorder(baseUrl: string, prefix: string): Promise<{ baseUrl: string; close(): void }> {
  const { origin, host, pathname, protocol } = new URL(baseUrl);
  const request = protocol === 'https:' ? secureRequest : plainRequest;
  let replies = 0;
  const server = createServer((incoming, outgoing) => {
    const options = { method: incoming.method, headers: { ...incoming.headers, host, 'accept-encoding': 'identity' } };
    const forwarded = request(origin + incoming.url, { ...options, agent: false }, (reply) => {
      const file = `${prefix}-${++replies}.sse`;
      const chunks: Buffer[] = [];
      reply.on('data', (chunk: Buffer) => chunks.push(chunk)).on('error', () => outgoing.destroy());
      reply.on('close', () => writeFileSync(file, Buffer.concat(chunks)));
      reply.pipe(outgoing.writeHead(reply.statusCode!, reply.headers));
    });
    outgoing.on('close', () => forwarded.destroy());
    incoming.pipe(forwarded.on('error', () => outgoing.destroy()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  return { baseUrl: `http://127.0.0.1:${port}${pathname}`, close: () => server.close().closeAllConnections() };
}
