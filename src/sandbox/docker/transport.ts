import { existsSync, readFileSync } from 'node:fs';
import { Agent, type AgentOptions } from 'node:http';
import { connect, isIP } from 'node:net';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import { inspect } from 'node:util';
import type Docker from 'dockerode';
import { errorCode, messageOf, Problem } from '../../base/problem';
import { describeEndpoint, type Endpoint } from './candidates';

const IDLE_CONNECTIONS = 4;
const LOCAL_IDLE_MS = 5000;
const KEEP_ALIVE_MS = 15_000;

/** How dockerode reaches an endpoint. Throws if its address or its certificates cannot be used. */
export async function transportTo(endpoint: Endpoint): Promise<Docker.DockerOptions> {
  const { host, tlsFolder, env = {} } = endpoint;
  const socketPath = /^(?:unix|npipe):\/\/(.+)$/s.exec(host)?.[1];
  if (socketPath) return { socketPath, agent: keptAlive({ timeout: LOCAL_IDLE_MS }) } as Docker.DockerOptions;
  const url = new URL(host.includes('://') ? host : `tcp://${host}`);
  if (!['tcp:', 'ssh:'].includes(url.protocol)) throw new Error(`${url.protocol}// is not supported`);
  if (!url.hostname) throw new Error('it names no host');

  const agent = keptAlive({ maxFreeSockets: IDLE_CONNECTIONS });
  // dockerode's own SSH client does not check the host's key.
  agent.createConnection =
    url.protocol === 'ssh:' ? (await import('./ssh')).sshDialer(url, env) : await tcpDialer(url, tlsFolder);
  // The path is never opened. VS Code swaps the agent of any request that has none for its proxy's.
  return { socketPath: 'remote', agent, headers: { Host: url.host } } as Docker.DockerOptions;
}

function keptAlive(options: AgentOptions): Agent {
  // Given no name for TLS, Node works one out, and first compiles its pattern for IPv6, which takes 10 ms.
  const agent = new Agent({ keepAlive: true, servername: '', ...options } as AgentOptions);
  // For a debug line that it seldom prints, dockerode inspects each request's options to any depth: here, every socket.
  return Object.assign(agent, { [inspect.custom]: () => 'Agent' });
}

async function tcpDialer(url: URL, tlsFolder: string | undefined): Promise<() => Duplex> {
  const host = url.hostname.replace(/^\[(.*)\]$/, '$1');
  const port = Number(url.port || (tlsFolder ? 2376 : 2375));
  const address = { host, port, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS };
  if (!tlsFolder) return () => connect(address);
  const [ca, cert, key] = ['ca', 'cert', 'key']
    .map((name) => join(tlsFolder, `${name}.pem`))
    .map((file) => (existsSync(file) ? readFileSync(file) : undefined));
  if (!cert !== !key) throw new Error(`${tlsFolder} has only one of cert.pem and key.pem`);
  const { connect: connectTls, createSecureContext } = await import('node:tls');
  const secureContext = createSecureContext({ ca, cert, key });
  const servername = isIP(host) ? undefined : host;
  return () => connectTls({ socket: connect(address), host, servername, secureContext, rejectUnauthorized: true });
}

/** What a failed first request says about the certificates, if anything. */
export function tlsFailure(endpoint: Endpoint, error: unknown): Problem | undefined {
  const { tlsFolder } = endpoint;
  const code = errorCode(error) ?? '';
  const engine = `The engine at ${describeEndpoint(endpoint)}`;
  const words = messageOf(error).trim().slice(0, 300);
  if (!tlsFolder) {
    if (!words.includes('HTTP request to an HTTPS server')) return undefined;
    return new Problem('config', `${engine} needs TLS.`, 'Set DOCKER_TLS_VERIFY=1 and DOCKER_CERT_PATH.');
  }
  if (/alert.*(certificate|unknown ca|handshake failure)/i.test(words) || code === 'ECONNRESET') {
    const message = `${engine} hung up, as it does when it refuses your client certificate (${code}).`;
    return new Problem('engine_denied', message, `Put a cert.pem and a key.pem that it trusts in ${tlsFolder}.`);
  }
  if (/CERT|UNABLE_TO_VERIFY/.test(code)) {
    return new Problem(
      'engine_denied',
      `${engine} has a certificate that cannot be verified: ${words}`,
      `Check the address, and put its authority's ca.pem in ${tlsFolder}. Belay never skips this check.`,
    );
  }
  if (!words.includes('wrong version number')) return undefined;
  return new Problem('config', `${engine} does not speak TLS.`, 'Check the port, which is usually 2376.');
}
