import { existsSync } from 'node:fs';
import { Problem } from '../../base/problem';
import type { LocalSpec, SandboxBackend, SandboxSpec } from '../backend';
import type { Confinement } from './confinement';
import { copyFolder, removeCopy } from './copy-folder';

export interface LocalOptions {
  /** The folder that holds the built guest.js. */
  assets: string;
  /** The store's folder. */
  home: string;
  env: NodeJS.ProcessEnv;
  platform?: NodeJS.Platform;
}

/** Runs the guest on this machine, under the system's own sandbox, on a copy in the store. */
export function localBackend(options: LocalOptions): SandboxBackend & { holds(sessionId: string): boolean } {
  let confinement: Confinement | undefined;

  async function prepared({ local }: SandboxSpec): Promise<Parameters<Confinement>[0] & { confine: Confinement }> {
    const { exposure } = await import('./exposure');
    if (!local) throw new Error('the local backend was given a spec for Docker');
    confinement ??= await findConfinement(options, local);
    return { ...exposure(local, options), confine: confinement };
  }

  return {
    prepare: async (spec) => void (await prepared(spec)),
    async start(spec, startOptions) {
      const [{ startGuest }, { confine, ...exposed }] = await Promise.all([import('./start'), prepared(spec)]);
      const folder = copyFolder(options.home, spec.sessionId);
      return startGuest(folder, options.assets, (copy) => confine(exposed, copy), startOptions);
    },
    remove: (sessionId) => removeCopy(copyFolder(options.home, sessionId)),
    holds: (sessionId) => existsSync(copyFolder(options.home, sessionId)),
  };
}

async function findConfinement(
  { platform = process.platform, env }: LocalOptions,
  { project }: LocalSpec,
): Promise<Confinement> {
  if (platform === 'linux') return (await import('./bubblewrap')).findBubblewrap(env, project);
  if (platform === 'darwin') return (await import('./seatbelt')).findSeatbelt();
  throw new Problem(
    'sandbox_failed',
    `Belay has no sandbox without Docker on ${platform === 'win32' ? 'Windows' : platform}, and never runs commands unconfined.`,
    `Install Docker and set the sandbox to "docker"${platform === 'win32' ? ', or open the project in WSL 2' : ''}.`,
  );
}
