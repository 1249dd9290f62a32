import type Docker from 'dockerode';
import { errorCode, messageOf, Problem } from '../../base/problem';
import { describeEndpoint, tlsFailure, transportTo, type Candidates, type EngineEndpoint } from './endpoints';

export interface Engine {
  docker: Docker;
  product: 'Docker' | 'Podman';
  /** Which engine it is, its version, and where it was found. */
  description: string;
  /** The CPUs and memory of the engine's machine. `cpus` is 0 if the engine cannot limit CPU use. */
  capacity(): Promise<{ cpus: number; memory: number }>;
  /** What the engine cannot limit. It accepts limits on memory and processes all the same, and drops them. */
  unlimited(): Promise<string[]>;
}

/** The part of the engine's `/info` that Belay reads. */
interface EngineInfo {
  NCPU: number;
  MemTotal: number;
  MemoryLimit?: boolean;
  CpuCfsQuota?: boolean;
  PidsLimit?: boolean;
  CgroupDriver?: string;
  CgroupVersion?: string;
  SecurityOptions?: string[] | null;
}

/** Minor versions of API 1.x. Belay speaks the preferred one, or the nearest that the engine takes. */
const OLDEST_API = 40;
const PREFERRED_API = 44;
const PROBE_MS = 20_000;

/** Connects to the first candidate that answers, or throws the Problem that best explains why none did. */
export async function findEngine({ endpoints, installed }: Candidates, signal: AbortSignal): Promise<Engine> {
  const failures: { endpoint: EngineEndpoint; error: unknown }[] = [];
  for (const endpoint of endpoints) {
    try {
      return await connect(endpoint, signal);
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof Problem) throw error;
      failures.push({ endpoint, error });
    }
  }

  const denied = failures.find(({ error }) => ['EACCES', 'EPERM'].includes(errorCode(error) ?? ''));
  if (denied) {
    throw new Problem(
      'engine_denied',
      `You have no permission to use Docker at ${describeEndpoint(denied.endpoint)}.`,
      'Join the docker group (`sudo usermod -aG docker $USER`) and log in again, or use rootless Docker.',
    );
  }
  const dead = failures.find(({ error }) => errorCode(error) !== 'ENOENT');
  const first = (dead ?? failures[0])?.endpoint;
  const where = first ? describeEndpoint(first) : 'any usual place';
  if (dead || installed) {
    const cause = dead ? (errorCode(dead.error) ?? messageOf(dead.error).slice(0, 200)) : 'no such socket';
    const orCorrect = first?.chosenBy ? `, or correct ${first.chosenBy}` : '';
    throw new Problem(
      'engine_not_running',
      `Docker is not running: nothing answers at ${where} (${cause}).`,
      `Start Docker (open Docker Desktop, or run \`sudo systemctl start docker\`)${orCorrect}, then try again.`,
    );
  }
  throw new Problem(
    'engine_missing',
    `Docker is not installed: there is no docker command, and no engine at ${where}.`,
    'Install Docker (https://docs.docker.com/get-docker/), or point DOCKER_HOST at an engine, then try again.',
  );
}

/** The Problem for an error from an engine that still answers. */
export function engineFailure(error: unknown): Problem {
  if (error instanceof Problem) return error;
  if (messageOf(error).includes('catatonit')) {
    return new Problem(
      'sandbox_failed',
      'Podman has no init program for containers.',
      'Install the package catatonit.',
    );
  }
  const nextStep = 'Check that Docker works and has disk space (`docker info`, `docker system df`), then try again.';
  return new Problem('sandbox_failed', `Docker could not run the sandbox: ${engineMessage(error)}`, nextStep);
}

/** The engine's own words, without dockerode's guess at what the status means. */
export function engineMessage(error: unknown): string {
  return messageOf(error)
    .replace(/^\(HTTP code \d+\) .*? - /, '')
    .trim()
    .slice(0, 1000);
}

export function statusOf(error: unknown): unknown {
  return error instanceof Error && 'statusCode' in error ? error.statusCode : undefined;
}

export function unlessMissing<Value>(request: Promise<Value>): Promise<Value | undefined> {
  return request.catch((error: unknown) => {
    if (statusOf(error) === 404) return undefined;
    throw error;
  });
}

/** Awaits a removal, and ignores the errors for "not found" (404) and "in use" (409). */
export async function unlessMissingOrUsed(removal: Promise<unknown>): Promise<void> {
  await removal.catch((error: unknown) => {
    if (statusOf(error) !== 404 && statusOf(error) !== 409) throw error;
  });
}

async function connect(endpoint: EngineEndpoint, signal: AbortSignal): Promise<Engine> {
  const docker = await client(endpoint);
  const abortSignal = AbortSignal.any([signal, AbortSignal.timeout(PROBE_MS)]);
  const probe = docker as unknown as { version(options: object): Promise<Partial<Docker.DockerVersion>> };
  const { ApiVersion, MinAPIVersion, Os, Version, Components } = await probe
    .version({ abortSignal })
    .catch((error: unknown) => {
      throw abortSignal.aborted
        ? new Error(`no reply in ${PROBE_MS / 1000} s`)
        : (tlsFailure(endpoint, error) ?? error);
    });
  if (typeof ApiVersion !== 'string') throw new Error('the reply is not from a Docker engine');
  const minor = (version = '1.0'): number => Number(version.split('.')[1]);
  if (!(minor(ApiVersion) >= OLDEST_API)) {
    const message = `The Docker engine at ${describeEndpoint(endpoint)} is too old (API ${ApiVersion}).`;
    throw new Problem('engine_missing', message, 'Upgrade to Docker 19.03 or later.');
  }
  if (Os === 'windows') {
    throw new Problem('config', 'Docker is set to run Windows containers.', 'Switch it to Linux containers.');
  }
  const api = `1.${Math.max(Math.min(PREFERRED_API, minor(ApiVersion)), minor(MinAPIVersion))}`;
  Object.assign(docker.modem, { version: `v${api}` });
  const product = Components?.some(({ Name }) => Name.includes('Podman')) ? 'Podman' : 'Docker';
  let asked: Promise<EngineInfo> | undefined;
  const readInfo = (): Promise<EngineInfo> =>
    (asked ??= docker.info() as Promise<EngineInfo>).catch((error: unknown) => {
      asked = undefined;
      throw error;
    });
  return {
    docker,
    product,
    description: `${product} ${Version} (API ${api}) at ${describeEndpoint(endpoint)}`,
    async capacity() {
      const info = await readInfo();
      return { cpus: info.CpuCfsQuota === false ? 0 : info.NCPU, memory: info.MemTotal };
    },
    unlimited: async () => unlimitedIn(await readInfo(), product),
  };
}

function unlimitedIn(info: EngineInfo, product: Engine['product']): string[] {
  const isRootless = info.SecurityOptions?.includes('name=rootless');
  const hasNoCgroups = info.CgroupDriver === 'none' || (isRootless && info.CgroupVersion === '1');
  // Podman can report false for these two on cgroup v2, where it does set both limits.
  const { MemoryLimit, PidsLimit }: Partial<EngineInfo> = product === 'Docker' ? info : {};
  return Object.entries({ memory: MemoryLimit, CPU: info.CpuCfsQuota, processes: PidsLimit }).flatMap(
    ([name, canLimit]) => (hasNoCgroups || canLimit === false ? [name] : []),
  );
}

async function client(endpoint: EngineEndpoint): Promise<Docker> {
  const { default: Dockerode } = await import('dockerode');
  try {
    // dockerode takes whatever is not given from this process's own DOCKER_* variables.
    const blank = { host: undefined, port: undefined, ca: undefined, cert: undefined, key: undefined };
    return new Dockerode({ ...blank, timeout: undefined, protocol: 'http', ...(await transportTo(endpoint)) });
  } catch (error) {
    throw new Problem(
      'config',
      `Belay cannot use the Docker address ${describeEndpoint(endpoint)}: ${messageOf(error)}.`,
      'Use unix://PATH, npipe://PATH, ssh://[USER@]HOST[:PORT], or tcp://HOST:PORT with certificates in PEM form.',
    );
  }
}
