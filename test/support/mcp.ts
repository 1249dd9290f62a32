import { spawn } from 'node:child_process';
import { createHash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { buildSync } from 'esbuild';
import { listening } from './local-server';

const official = (name: string) => join(__dirname, `../../node_modules/@modelcontextprotocol/${name}/dist/index.js`);

export const EVERYTHING = official('server-everything');

/** One file that Node 18 runs with no network. */
export function bundledFilesystemServer(): string {
  return buildSync({
    entryPoints: [official('server-filesystem')],
    ...{ bundle: true, minify: true, write: false, platform: 'node', format: 'esm', target: 'node18' },
    banner: { js: "import{createRequire as requireFrom}from'module';const require=requireFrom(import.meta.url);" },
  }).outputFiles![0]!.text;
}

/** By itself it would listen on every interface. */
const ON_LOOPBACK = `import { Server } from 'node:net';
const { listen } = Server.prototype;
Server.prototype.listen = function () { return listen.call(this, 0, '127.0.0.1', () => process.send(this.address().port)); };`;

export async function everythingOverHttp(kind: 'streamableHttp' | 'sse') {
  const args = ['--import', `data:text/javascript,${encodeURIComponent(ON_LOOPBACK)}`, EVERYTHING, kind];
  const child = spawn(process.execPath, args, { env: {}, stdio: ['ignore', 'ignore', 'ignore', 'ipc'] });
  const [port] = await once(child, 'message');
  return { url: `http://127.0.0.1:${port}/${kind === 'sse' ? 'sse' : 'mcp'}`, stop: () => void child.kill() };
}

/** An MCP server behind OAuth. Its tool `whoami` repeats the request's credentials, and `hang` never answers. */
export async function guardedServer() {
  const state = { issued: [] as string[], valid: '', challenge: '', calls: 0, page: '', isDown: false };
  const server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url!, base);
    const body = await text(request);
    const send = (value: object, status = 200, headers = {}) =>
      void response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(value));
    if (state.isDown) return;
    if (pathname === '/resource') return send({ resource: `${base}/mcp`, authorization_servers: [base] });
    if (pathname === '/.well-known/oauth-authorization-server') {
      return send({
        issuer: base,
        authorization_endpoint: state.page || `${base}/authorize`,
        token_endpoint: `${base}/token`,
        registration_endpoint: `${base}/register`,
        response_types_supported: ['code'],
        code_challenge_methods_supported: ['S256'],
      });
    }
    if (pathname === '/register') return send({ ...JSON.parse(body), client_id: 'client' }, 201);
    if (pathname === '/authorize') {
      state.challenge = searchParams.get('code_challenge')!;
      return send({}, 302, {
        location: `${searchParams.get('redirect_uri')}?code=c&state=${searchParams.get('state')}`,
      });
    }
    if (pathname === '/token') {
      const form = new URLSearchParams(body);
      const proof = createHash('sha256')
        .update(form.get('code_verifier') ?? '')
        .digest('base64url');
      if (proof !== state.challenge && form.get('refresh_token') !== state.issued.at(-1))
        return send({ error: 'invalid_grant' }, 400);
      state.issued.push((state.valid = randomUUID()), randomUUID());
      return send({ token_type: 'Bearer', access_token: state.valid, refresh_token: state.issued.at(-1) });
    }
    if (request.headers.authorization !== `Bearer ${state.valid}`)
      return send({}, 401, { 'www-authenticate': `Bearer resource_metadata="${base}/resource"` });
    if (request.method !== 'POST') return send({}, 405);
    const { id, method, params } = JSON.parse(body);
    if (id === undefined) return void response.writeHead(202).end();
    if (params?.name === 'hang') return;
    if (method === 'tools/call') state.calls++;
    const result = {
      ping: {},
      initialize: {
        protocolVersion: '2025-06-18',
        capabilities: { tools: {} },
        serverInfo: { name: 'g', version: '1' },
      },
      'tools/list': { tools: ['whoami', 'hang'].map((name) => ({ name, inputSchema: { type: 'object' } })) },
      'tools/call': {
        content: [{ type: 'text', text: `${request.headers.authorization} ${request.headers['x-key']}` }],
      },
    }[method as string];
    send({ jsonrpc: '2.0', id, ...(result ? { result } : { error: { code: -32601, message: 'Method not found' } }) });
  });
  const base: string = `http://${(await listening(server, '127.0.0.1')).authority}`;
  return { url: `${base}/mcp`, state };
}
