import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import type Docker from 'dockerode';
import { Problem } from '../../base/problem';
import type { PublishedImage, SandboxSpec } from '../backend';
import { findLogin, registryOf } from './credentials';
import { engineMessage } from './engine';
import { ensureGuestImage } from './guest-image';
import type { ImageOptions } from './image';

/** Builds the spec's image, and pushes it under a tag that stands for its content. */
export async function publishImage(
  docker: Docker,
  spec: SandboxSpec,
  repository: string,
  options: ImageOptions,
): Promise<PublishedImage> {
  const { signal, env } = options;
  const { id, user, labelled } = await ensureGuestImage(docker, spec, options);
  const tag = id.slice(-32);
  const image = `${repository}:${tag}`;
  options.onProgress({ label: `Pushing ${image}` });
  const { login = {} } = await findLogin(registryOf(repository), env, signal);
  await docker.getImage(id).tag({ repo: repository, tag });
  try {
    const input = (await docker.getImage(image).push({ authconfig: login, abortSignal: signal })) as Readable;
    for await (const line of createInterface({ input })) {
      const { error } = JSON.parse(line.trim() || '{}') as { error?: string };
      if (error) throw new Error(error);
    }
  } catch (error) {
    throw new Problem(
      'image_missing',
      `Pushing ${image} failed: ${engineMessage(error)}`,
      `Check "kubernetes.registry" in your config.json, and run \`docker login ${registryOf(repository)}\`.`,
    );
  } finally {
    // With a tag that is not Belay's, clean-up would keep the image. Another process may have removed the tag.
    await docker
      .getImage(image)
      .remove()
      .catch(() => undefined);
  }
  return { image, user, variables: labelled };
}
