import type Docker from 'dockerode';
import { hashBytes } from '../../base/files/entry';
import type { SandboxSpec } from '../backend';
import { resourceName } from './container';
import type { GuestImage } from './guest-image';
import { SESSION_LABEL, volumeMount } from './labels';

/**
 * HOME outlives the container. The engine fills a new volume with the image's own HOME, which an old volume would hide,
 * so another image or user gets another volume.
 */
export function homeMount(spec: SandboxSpec, { user, identity }: GuestImage): Docker.MountSettings {
  const owner = hashBytes(JSON.stringify([spec.image, spec.build?.text, spec.build?.args, user, identity.home])).slice(
    0,
    8,
  );
  const labels = { [SESSION_LABEL]: spec.sessionId };
  return volumeMount(`${resourceName(spec.sessionId)}-home-${owner}`, identity.home, labels, spec.store);
}
