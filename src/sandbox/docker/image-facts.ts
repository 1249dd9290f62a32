import type Docker from 'dockerode';
import { Problem } from '../../base/problem';
import { PROBE, readProbe, variablesOf, type ImageFacts } from '../identity';
import { engineMessage } from './engine';
import { readMemo, writeMemo } from './memo';
import { runScript } from './run-script';

/**
 * Finds an image's users, folders and Node by running a script in it. The result is kept as a memo in the store. `name`
 * is for messages.
 */
export async function imageFacts(
  docker: Docker,
  imageId: string,
  name: string,
  { home, signal }: { home: string; signal: AbortSignal },
): Promise<ImageFacts> {
  const key = imageId + PROBE;
  const probe = async (): Promise<string> => {
    const text = await runScript(docker, { imageId, text: PROBE, user: '65534:65534' }, signal).catch(
      (error: unknown) => {
        signal.throwIfAborted();
        throw new Problem(
          'sandbox_failed',
          `Belay could not run a shell in the image ${name}: ${engineMessage(error)}`,
          "Choose a Linux image that has /bin/sh and is built for your engine's processor.",
        );
      },
    );
    writeMemo(home, key, text);
    return text;
  };
  const [{ Config }, report] = await Promise.all([docker.getImage(imageId).inspect(), readMemo(home, key) ?? probe()]);
  return {
    ...readProbe(report),
    user: Config.User ?? '',
    labels: Config.Labels,
    variables: variablesOf(Config.Env ?? []),
    volumes: Object.keys(Config.Volumes ?? {}).map((path) => path.replace(/\/+$/, '')),
  };
}
