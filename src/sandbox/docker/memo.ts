import type Docker from 'dockerode';
import { hashBytes } from '../../base/files/entry';
import { unlessMissing } from './engine';
import { MEMO_LABEL } from './labels';

/**
 * Works a text out once per engine, which spares each new process the start of a container. The text is kept as the
 * label of an empty volume, and deleting that costs only time.
 */
export async function remember(docker: Docker, key: string, workOut: () => Promise<string>): Promise<string> {
  const known = await recall(docker, key);
  if (known !== undefined) return known;
  const text = await workOut();
  // Some engines refuse when another process has just made the same one.
  await docker
    .createVolume({ Name: volumeFor(docker, key).name, Labels: { [MEMO_LABEL]: text } })
    .catch(() => undefined);
  return text;
}

export async function recall(docker: Docker, key: string): Promise<string | undefined> {
  return (await unlessMissing(volumeFor(docker, key).inspect()))?.Labels?.[MEMO_LABEL];
}

export async function forget(docker: Docker, key: string): Promise<void> {
  await unlessMissing(volumeFor(docker, key).remove());
}

function volumeFor(docker: Docker, key: string): Docker.Volume {
  return docker.getVolume(`belay-memo-${hashBytes(key).slice(0, 24)}`);
}
