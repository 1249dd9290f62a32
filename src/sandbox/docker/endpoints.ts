import { existsSync, readFileSync } from 'node:fs';
import { Agent } from 'node:http';
import { connect, isIP } from 'node:net';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import type { Duplex } from 'node:stream';
import { inspect } from 'node:util';
import type Docker from 'dockerode';
import * as z from 'zod';
import { hashBytes } from '../../base/files/entry';
import { errorCode, messageOf, Problem } from '../../base/problem';
import { sshDialer } from './ssh';

export interface EngineEndpoint {
  /** As in DOCKER_HOST. */
  host: string;
  /** The variable or Docker context that chose this endpoint, if any. */
  chosenBy?: string;
  /** Holds ca.pem, cert.pem and key.pem. */
  tlsFolder?: string;
  /** The environment in which to run `ssh`. */
  env?: NodeJS.ProcessEnv;
}

export interface Candidates {
  endpoints: EngineEndpoint[];
  /** Whether an engine's command is on the PATH, which tells "not running" from "not installed". */
  installed: boolean;
}

const configFile = z.object({ currentContext: z.string().optional() });
const contextFile = z.object({
  Endpoints: z.object({ docker: z.object({ Host: z.string(), SkipTLSVerify: z.boolean().optional() }) }),
});

/** The one endpoint that the Docker CLI is set to use, or else the places where engines usually listen. */
export function engineCandidates(env: NodeJS.ProcessEnv, platform: NodeJS.Platform = process.platform): Candidates {
  const home = env.HOME ?? env.USERPROFILE ?? homedir();
  const chosen = chosenEndpoint(env, env.DOCKER_CONFIG || join(home, '.docker'));
  const programs = platform === 'win32' ? ['docker.exe', 'podman.exe'] : ['docker', 'podman'];
  const folders = (env.PATH ?? env.Path ?? '').split(delimiter).filter(Boolean);
  return {
    endpoints: chosen ? [{ ...chosen, env }] : usualHosts(env, home, platform).map((host) => ({ host })),
    installed: folders.some((folder) => programs.some((program) => existsSync(join(folder, program)))),
  };
}

/** Names an endpoint for a message, without any password. */
export function describeEndpoint({ host, chosenBy }: EngineEndpoint): string {
  const address = host.replace(/^(\w+:\/\/[^/:@]*):.*@/s, '$1@');
  return chosenBy ? `${address}, set by ${chosenBy}` : address;
}

function chosenEndpoint(env: NodeJS.ProcessEnv, configFolder: string): EngineEndpoint | undefined {
  if (env.DOCKER_HOST) {
    const tlsFolder = env.DOCKER_TLS_VERIFY || env.DOCKER_TLS ? env.DOCKER_CERT_PATH || configFolder : undefined;
    return { host: env.DOCKER_HOST, chosenBy: 'DOCKER_HOST', ...(tlsFolder && { tlsFolder }) };
  }
  const name = env.DOCKER_CONTEXT || readJson(join(configFolder, 'config.json'), configFile)?.currentContext;
  if (!name || name === 'default') return undefined;

  const context = readJson(join(configFolder, 'contexts', 'meta', hashBytes(name), 'meta.json'), contextFile);
  if (!context) {
    const nextStep = 'List the contexts with `docker context ls`, and choose one with `docker context use`.';
    throw new Problem('config', `The Docker context "${name}" does not exist.`, nextStep);
  }
  const tlsFolder = join(configFolder, 'contexts', 'tls', hashBytes(name), 'docker');
  const chosenBy = `the Docker context "${name}"`;
  const { Host, SkipTLSVerify } = context.Endpoints.docker;
  return { host: Host, chosenBy, ...((SkipTLSVerify || existsSync(tlsFolder)) && { tlsFolder }) };
}

function usualHosts(env: NodeJS.ProcessEnv, home: string, platform: NodeJS.Platform): string[] {
  if (platform === 'win32') {
    return ['docker_engine', 'dockerDesktopLinuxEngine', 'podman-machine-default'].map((n) => `npipe:////./pipe/${n}`);
  }
  const inHome = [
    '.docker/run',
    '.docker/desktop',
    '.colima/default',
    '.config/colima/default',
    '.orbstack/run',
    '.rd',
  ];
  const runtime = env.XDG_RUNTIME_DIR;
  return [
    '/var/run/docker.sock',
    ...(runtime ? [`${runtime}/docker.sock`] : []),
    ...inHome.map((folder) => `${home}/${folder}/docker.sock`),
    ...(runtime ? [`${runtime}/podman/podman.sock`] : []),
    '/run/podman/podman.sock',
    `${home}/.local/share/containers/podman/machine/podman.sock`,
    ...(env.TMPDIR ? [join(env.TMPDIR, 'podman', 'podman-machine-default-api.sock')] : []),
  ].map((socket) => `unix://${socket}`);
}

function readJson<Value>(file: string, schema: z.ZodType<Value>): Value | undefined {
  try {
    return schema.parse(JSON.parse(readFileSync(file, 'utf8').trim() || '{}'));
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR') return undefined;
    const cause = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    throw new Problem('config', `Docker's ${file} cannot be read: ${cause}`, 'Fix that file, or set DOCKER_HOST.');
  }
}

const IDLE_CONNECTIONS = 4;
const LOCAL_IDLE_MS = 5000;
const KEEP_ALIVE_MS = 15_000;

/** dockerode formats each request for its debug log, even when that is off, and would walk through every open socket. */
class EngineAgent extends Agent {
  [inspect.custom](): string {
    return 'EngineAgent';
  }
}

/** How dockerode reaches an endpoint. Throws if its address or its certificates cannot be used. */
export async function transportTo(endpoint: EngineEndpoint): Promise<Docker.DockerOptions> {
  const { host, tlsFolder, env = {} } = endpoint;
  const socketPath = /^(?:unix|npipe):\/\/(.+)$/s.exec(host)?.[1];
  if (socketPath)
    return {
      socketPath,
      agent: outlivingErrors(new EngineAgent({ keepAlive: true, timeout: LOCAL_IDLE_MS })),
    } as Docker.DockerOptions;
  const url = new URL(host.includes('://') ? host : `tcp://${host}`);
  if (!['tcp:', 'ssh:'].includes(url.protocol)) throw new Error(`${url.protocol}// is not supported`);
  if (!url.hostname) throw new Error('it names no host');

  const agent = new EngineAgent({ keepAlive: true, maxFreeSockets: IDLE_CONNECTIONS });
  // dockerode's own SSH client does not check the host's key.
  agent.createConnection = url.protocol === 'ssh:' ? sshDialer(url, env) : await tcpDialer(url, tlsFolder);
  // This `socketPath` is a dummy and is never opened. Without one, VS Code would replace the agent with its proxy
  // agent.
  return { socketPath: 'remote', agent: outlivingErrors(agent), headers: { Host: url.host } } as Docker.DockerOptions;
}

/**
 * Node listens for a socket's errors only during a request, and while the socket is pooled. A write that fails in between,
 * as when the engine stops, would end the process. A request still hears of its own socket's error.
 */
function outlivingErrors(agent: Agent): Agent {
  const dial = agent.createConnection.bind(agent);
  agent.createConnection = (...args) => dial(...args)?.on('error', () => undefined);
  return agent;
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

/** Returns a Problem if the first request to an endpoint failed because of TLS or certificates. */
export function tlsFailure(endpoint: EngineEndpoint, error: unknown): Problem | undefined {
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
