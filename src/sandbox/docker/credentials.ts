import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import * as z from 'zod';
import { findHostProgram } from '../../base/files/host-programs';
import { errorCode, Problem } from '../../base/problem';

/** A registry's credentials, in the form that the engine takes. */
export interface Login {
  serveraddress: string;
  username?: string;
  password?: string;
  identitytoken?: string;
}

export const DOCKER_HUB = 'https://index.docker.io/v1/';
const HELPER_MS = 60_000;

const text = z.string().optional();
const configFile = z.object({
  auths: z.record(z.string(), z.object({ auth: text, username: text, password: text, identitytoken: text })).nullish(),
  credsStore: text,
  credHelpers: z.record(z.string(), z.string()).nullish(),
});
const helperReply = z.object({ Username: z.string(), Secret: z.string() });

/** The registry that an image's name points to. */
export function registryOf(image: string): string {
  const first = /^([^/]+)\//.exec(image)?.[1] ?? '';
  return /[.:]|^localhost$/.test(first) && hostOf(first) !== hostOf(DOCKER_HUB) ? first : DOCKER_HUB;
}

/** The registries that the user's Docker config names, other than Docker Hub. */
export async function knownRegistries(env: NodeJS.ProcessEnv): Promise<string[]> {
  const { auths, credHelpers } = await readConfig(env);
  return Object.keys({ ...auths, ...credHelpers })
    .map(hostOf)
    .filter((host) => host !== hostOf(DOCKER_HUB));
}

/**
 * Finds a registry's login where the Docker CLI would. If a credential helper fails, that is returned as `fault` and
 * not thrown, because a public image needs no login.
 */
export async function findLogin(
  registry: string,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<{ login?: Login; fault?: string }> {
  const { auths, credsStore, credHelpers } = await readConfig(env);
  const entryIn = <Value>(record: Record<string, Value> | null | undefined): Value | undefined =>
    Object.entries(record ?? {}).find(([key]) => hostOf(key) === hostOf(registry))?.[1];
  const helper = entryIn(credHelpers) ?? credsStore;
  const fromHelper = helper ? await askHelper(`docker-credential-${helper}`, registry, env, signal) : {};
  if (fromHelper.login) return fromHelper;

  const { auth = '', identitytoken, ...plain } = entryIn(auths) ?? {};
  const [, username = plain.username, password = plain.password] =
    /^([^:]*):(.*)$/s.exec(Buffer.from(auth, 'base64').toString()) ?? [];
  if (!username && !identitytoken) return fromHelper;
  return { login: { serveraddress: registry, username, password, identitytoken } };
}

function askHelper(
  program: string,
  registry: string,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<{ login?: Login; fault?: string }> {
  return new Promise((resolve) => {
    const helper = findHostProgram(program, env);
    if (!helper) return resolve({ fault: `${program} is not on the PATH` });
    const options = { env: helper.env, signal, timeout: HELPER_MS, cwd: homedir(), windowsHide: true };
    const child = execFile(helper.file, ['get'], options, (error, output) => {
      if (error && /credentials not found/i.test(output)) return resolve({});
      if (error) return resolve({ fault: `${program} failed` });
      try {
        const { Username, Secret } = helperReply.parse(JSON.parse(output));
        const secret = Username === '<token>' ? { identitytoken: Secret } : { username: Username, password: Secret };
        resolve(Secret ? { login: { serveraddress: registry, ...secret } } : {});
      } catch {
        resolve({ fault: `${program} gave a reply that Belay cannot read` });
      }
    });
    child.stdin?.on('error', () => undefined).end(registry);
  });
}

async function readConfig(env: NodeJS.ProcessEnv): Promise<z.infer<typeof configFile>> {
  const file = join(env.DOCKER_CONFIG || join(env.HOME ?? env.USERPROFILE ?? homedir(), '.docker'), 'config.json');
  try {
    return configFile.parse(JSON.parse((await readFile(file, 'utf8')).trim() || '{}'));
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR') return {};
    // A parser's message can quote the file, which holds passwords.
    const cause = errorCode(error) ?? 'it is not JSON of the form that Docker writes';
    throw new Problem('config', `Docker's ${file} cannot be read: ${cause}.`, 'Fix that file, then try again.');
  }
}

function hostOf(address: string): string {
  const host = address.replace(/^https?:\/\//, '').replace(/\/.*/, '');
  return /^(index\.|registry-1\.)?docker\.io$/.test(host) ? 'docker.io' : host;
}
