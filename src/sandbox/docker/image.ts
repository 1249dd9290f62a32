import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import type Docker from 'dockerode';
import * as z from 'zod';
import { Problem } from '../../base/problem';
import type { StartOptions } from '../backend';
import { DOCKER_HUB, findLogin, registryOf, type Login } from './credentials';
import { engineMessage, statusOf, unlessMissing } from './engine';

export interface ImageOptions extends StartOptions {
  /** The user's variables, which lead to their registry logins. */
  env: NodeJS.ProcessEnv;
}

const pullEvent = z.object({
  id: z.string().optional(),
  status: z.string().optional(),
  error: z.string().optional(),
  errorDetail: z.object({ message: z.string().optional() }).optional(),
  progressDetail: z.object({ current: z.number().optional(), total: z.number().optional() }).nullish(),
});

/** Pulls the image unless the engine has it, and gives its id. */
export async function ensureImage(docker: Docker, image: string, options: ImageOptions): Promise<string> {
  // The name becomes part of a request's path.
  if (!/^[a-z0-9][\w.:/@-]{0,511}$/i.test(image) || /\.\.|\/\.?(\/|$)/.test(image)) throw badName(image);
  try {
    const present = await unlessMissing(docker.getImage(image).inspect());
    if (present) return present.Id;
  } catch (error) {
    throw statusOf(error) === 400 ? badName(image) : error;
  }
  if (options.ahead) throw new Problem('image_missing', `The image ${image} is not on this machine.`, 'Pull it.');
  const registry = registryOf(image);
  const { login, fault } = await findLogin(registry, options.env, options.signal);
  try {
    await pull(docker, image, login, options);
    return (await docker.getImage(image).inspect()).Id;
  } catch (error) {
    const logIn = registry === DOCKER_HUB ? 'docker login' : `docker login ${registry}`;
    throw new Problem(
      'image_missing',
      `The image ${image} is not on this machine, and pulling it failed: ${engineMessage(error)}${fault ? ` (${fault})` : ''}`,
      `Check the name and your network. For a private image, run \`${logIn}\`.`,
    );
  }
}

async function pull(
  docker: Docker,
  image: string,
  authconfig: Login | undefined,
  { signal, onProgress }: StartOptions,
): Promise<void> {
  const label = `Pulling ${image}`;
  onProgress({ label });
  // Without a tag or digest, the engine would pull every tag.
  const fromImage = /[:@][^/]*$/.test(image) ? image : `${image}:latest`;
  const input = (await docker.createImage({ fromImage, authconfig, abortSignal: signal })) as Readable;
  const layers = new Map<string, { done: number; total: number }>();
  try {
    for await (const line of createInterface({ input })) {
      if (line.trim() === '') continue;
      const { id = '', status, error, errorDetail, progressDetail } = pullEvent.parse(JSON.parse(line));
      if (error ?? errorDetail) throw new Error(error ?? errorDetail?.message);
      const total = status === 'Downloading' ? progressDetail?.total : layers.get(id)?.total;
      if (!total || total < 0) continue;
      layers.set(id, { done: status === 'Downloading' ? (progressDetail?.current ?? 0) : total, total });
      const sum = (key: 'done' | 'total'): number => [...layers.values()].reduce((all, layer) => all + layer[key], 0);
      onProgress({ label, done: sum('done'), total: sum('total') });
    }
  } finally {
    input.on('error', () => undefined).destroy();
  }
}

function badName(image: string): Problem {
  const message = `${JSON.stringify(image.slice(0, 200))} is not the name of an image.`;
  return new Problem('config', message, 'Use a name such as node:22-bookworm.');
}
