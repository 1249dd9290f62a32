import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { rootCertificates } from 'node:tls';
import type { Endpoint } from '../sandbox';
import { splice } from '../splice';
import { MAX_OPEN_PORTS } from '../wire/messages';
import type { Tunnels } from '../wire/tunnels';
import { addVariables, commandEnvironment } from './environment';
import { keepUsable } from './files';
import { holdTimeouts } from './limits';
import type { Call, Handlers } from './serve';

export function networkHandlers(outputFolder: string): Pick<Handlers, 'openNetwork' | 'forward' | 'holdTimeouts'> {
  let listeners: Listeners | undefined;
  const listenersOf = ({ tunnels }: Call): Listeners => (listeners ??= new Listeners(tunnels));

  return {
    async openNetwork(_params, call) {
      addVariables(proxyVariables(await listenersOf(call).openProxy()));
      if (call.body.length > 0) addVariables(trustVariables(call.body.toString(), keepUsable(outputFolder)));
      watchPorts(() => listenersOf(call).ports, call.reportPorts);
      return {};
    },
    forward: async ({ endpoints }, call) => ({ value: await listenersOf(call).forward(endpoints) }),
    holdTimeouts({ hold }) {
      holdTimeouts(hold);
      return {};
    },
  };
}

const SOCKET_OPTIONS = { allowHalfOpen: true, noDelay: true };

/** 0 takes any free port. Seatbelt sets one, since its profile must name the port that commands may connect to. */
const PROXY_PORT = Number(process.env.BELAY_PROXY_PORT ?? 0);

/** The guest's ends of the tunnels. It only passes bytes on: the host reads and judges them. */
class Listeners {
  private proxy: Server | undefined;
  private readonly forwards = new Map<string, Server[]>();

  constructor(private readonly tunnels: Tunnels) {
    tunnels.onTunnel = (stream, to) => void reachLocalPort(stream, to);
  }

  get ports(): number[] {
    return [...(this.proxy ? [this.proxy] : []), ...[...this.forwards.values()].flat()].map(portOf);
  }

  async openProxy(): Promise<number> {
    return portOf((this.proxy ??= await this.listen('127.0.0.1', PROXY_PORT, undefined)));
  }

  /** Listens at exactly these endpoints from now on. Returns the indexes of those at which it could not listen. */
  async forward(endpoints: Endpoint[]): Promise<number[]> {
    const keyOf = ({ host, port }: Endpoint): string => `${host} ${port}`;
    for (const [key, servers] of this.forwards) {
      if (endpoints.some((endpoint) => keyOf(endpoint) === key)) continue;
      for (const server of servers) server.close();
      this.forwards.delete(key);
    }
    const taken: number[] = [];
    for (const [index, endpoint] of endpoints.entries()) {
      if (this.forwards.has(keyOf(endpoint))) continue;
      const [address, second] = addressesOf(endpoint.host);
      const server = await this.listen(address, endpoint.port, endpoint).catch(() => undefined);
      // Many containers have no IPv6.
      const twin = server && second && (await this.listen(second, endpoint.port, endpoint).catch(() => undefined));
      if (server) this.forwards.set(keyOf(endpoint), twin ? [server, twin] : [server]);
      else taken.push(index);
    }
    return taken;
  }

  private async listen(host: string, port: number, to: Endpoint | undefined): Promise<Server> {
    const server = createServer(SOCKET_OPTIONS, (socket) => {
      socket.on('error', () => undefined);
      void this.tunnels.connect(to).then((tunnel) => splice(socket, tunnel));
    });
    await once(server.listen({ host, port, backlog: 4096 }), 'listening');
    return server.on('error', () => undefined);
  }
}

async function reachLocalPort(tunnel: Duplex, to: Endpoint | undefined): Promise<void> {
  for (const host of to ? addressesOf(to.host) : []) {
    const socket: Socket = connect({ host, port: to?.port ?? 0, ...SOCKET_OPTIONS });
    const connected = await once(socket, 'connect').catch(() => undefined);
    if (connected) return splice(socket, tunnel);
  }
  tunnel.destroy();
}

function addressesOf(host: string): [string] | [string, string] {
  return host === 'localhost' ? ['127.0.0.1', '::1'] : [host];
}

function portOf(server: Server): number {
  return (server.address() as AddressInfo).port;
}

const PORT_POLL_MS = 700;
const LISTENING = /^\s*\d+: [0-9A-F]+:([0-9A-F]{4}) \S+ 0A /gm;

/**
 * Reports the listening TCP ports whenever they change. A port must be open for two polls in a row, which leaves out
 * those that a test opens briefly.
 */
function watchPorts(ownPorts: () => number[], report: (ports: number[]) => void): void {
  let seen = new Set<number>();
  let reported = '';
  async function poll(): Promise<void> {
    const now = await listeningPorts();
    const own = ownPorts();
    const ports = [...now].filter((port) => seen.has(port) && !own.includes(port)).sort((a, b) => a - b);
    seen = now;
    if (ports.join() !== reported) report(ports.slice(0, MAX_OPEN_PORTS));
    reported = ports.join();
    setTimeout(() => void poll(), PORT_POLL_MS).unref();
  }
  void poll();
}

async function listeningPorts(): Promise<Set<number>> {
  const tables = await Promise.all(
    ['tcp', 'tcp6'].map((name) => readFile(`/proc/net/${name}`, 'latin1').catch(() => '')),
  );
  return new Set([...tables.join('\n').matchAll(LISTENING)].map(([, port = '']) => parseInt(port, 16)));
}

const OWN_LOOPBACK = 'localhost,127.0.0.1,::1,0.0.0.0';
const WAIT_SECONDS = '300';
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const BUNDLE_VARIABLES = [
  'SSL_CERT_FILE',
  'NODE_EXTRA_CA_CERTS',
  'REQUESTS_CA_BUNDLE',
  'CURL_CA_BUNDLE',
  'GIT_SSL_CAINFO',
  'PIP_CERT',
  'CARGO_HTTP_CAINFO',
];

/** The environment variables that make common tools use the proxy at this port. */
function proxyVariables(port: number): Record<string, string> {
  const url = `http://127.0.0.1:${port}`;
  const java = ['http', 'https'].map((scheme) => `-D${scheme}.proxyHost=127.0.0.1 -D${scheme}.proxyPort=${port}`);
  const withJava = (name: string, ...more: string[]): string =>
    [commandEnvironment()[name] ?? '', ...java, ...more].join(' ').trim();
  return {
    HTTP_PROXY: url,
    http_proxy: url,
    HTTPS_PROXY: url,
    https_proxy: url,
    NO_PROXY: OWN_LOOPBACK,
    no_proxy: OWN_LOOPBACK,
    NODE_USE_ENV_PROXY: '1',
    YARN_HTTP_PROXY: url,
    YARN_HTTPS_PROXY: url,
    // JAVA_TOOL_OPTIONS would reach every JVM, but each would then announce it in its output.
    MAVEN_OPTS: withJava('MAVEN_OPTS', '-Daether.connector.http.useSystemProperties=true'),
    GRADLE_OPTS: withJava('GRADLE_OPTS'),
    // The default timeouts of these tools would expire while the user is being asked whether to allow a host.
    PIP_DEFAULT_TIMEOUT: WAIT_SECONDS,
    UV_HTTP_TIMEOUT: WAIT_SECONDS,
    CARGO_HTTP_TIMEOUT: WAIT_SECONDS,
  };
}

/**
 * Writes a CA bundle with the extra `certificates`, and returns the variables that point tools at it. Most of them
 * replace a tool's trusted roots, so the bundle includes the image's roots too.
 */
function trustVariables(certificates: string, folder: string): Record<string, string> {
  const exists = (file: string | undefined): file is string => file !== undefined && existsSync(file);
  const system = [process.env.SSL_CERT_FILE, ...SYSTEM_BUNDLES].find(exists);
  const roots = system ? [readFileSync(system, 'latin1')] : rootCertificates;
  const extra = [process.env.NODE_EXTRA_CA_CERTS].filter(exists).map((file) => readFileSync(file, 'latin1'));
  const bundle = `${folder}/ca-bundle.pem`;
  writeFileSync(bundle, [...roots, ...extra, certificates].join('\n'), 'latin1');
  return Object.fromEntries(BUNDLE_VARIABLES.map((name) => [name, bundle]));
}
