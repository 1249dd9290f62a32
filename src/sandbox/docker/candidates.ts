import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import * as z from 'zod';
import { hashBytes } from '../../base/files/entry';
import { errorCode, messageOf, Problem } from '../../base/problem';

export interface Endpoint {
  /** As in DOCKER_HOST. */
  host: string;
  /** The setting that chose it, if one did. */
  chosenBy?: string;
  /** Holds ca.pem, cert.pem and key.pem. */
  tlsFolder?: string;
  /** The environment in which to run `ssh`. */
  env?: NodeJS.ProcessEnv;
}

export interface Candidates {
  endpoints: Endpoint[];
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

/** For messages, so without any password. */
export function describeEndpoint({ host, chosenBy }: Endpoint): string {
  const address = host.replace(/^(\w+:\/\/[^/:@]*):.*@/s, '$1@');
  return chosenBy ? `${address}, set by ${chosenBy}` : address;
}

function chosenEndpoint(env: NodeJS.ProcessEnv, configFolder: string): Endpoint | undefined {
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
    throw new Problem('config', `Docker's ${file} cannot be read: ${cause}`, 'Mend that file, or set DOCKER_HOST.');
  }
}
