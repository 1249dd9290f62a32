import type Docker from 'dockerode';
import type { SandboxSpec } from '../backend';
import { ensureBuilt } from './build';
import { chooseIdentity, userVariables, type Identity } from './identity';
import { ensureImage, type ImageOptions } from './image';
import { imageFacts } from './image-facts';
import { portableNode, type NodeRuntime } from './runtime';

/** All that a container needs in order to run a Node program as the sandbox's user. */
export interface GuestImage {
  id: string;
  node: NodeRuntime;
  identity: Identity;
  /** For the container's `User` and `Env`. */
  user: string;
  env: string[];
}

/** Pulls or builds the spec's image, and finds a user and a Node for it. Quick once the engine has seen the image. */
export async function ensureGuestImage(docker: Docker, spec: SandboxSpec, options: ImageOptions): Promise<GuestImage> {
  const id = await (spec.build
    ? ensureBuilt(docker, spec.build, spec.store, options)
    : ensureImage(docker, spec.image, options));
  const facts = await imageFacts(docker, id, spec.image, options.signal);
  const identity = chooseIdentity(facts, spec.user);
  const node = facts.node
    ? { command: [facts.node], mounts: [] }
    : await portableNode(docker, spec.runtimeImage, options);
  const added = userVariables(facts, identity);
  const known = new Map(Object.entries({ ...facts.variables, ...added }));
  for (const [name, value] of Object.entries(spec.derivedVariables ?? {})) {
    added[name] = value.replace(
      /\$\{containerEnv:(\w+)(?::([^}]*))?\}/g,
      (_, other: string, fallback?: string) => known.get(other) ?? fallback ?? '',
    );
  }
  const env = Object.entries(added).map(([name, value]) => `${name}=${value}`);
  return { id, node, identity, user: `${identity.uid}:${identity.gid}`, env };
}
