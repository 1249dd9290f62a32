import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { oldNodeImage } from '../../scripts/rig/images.mjs';
import { requirePrograms } from '../../scripts/rig/system-packages.mjs';
import { allBackends } from '../../src/harness/harness';
import type { GuestLink, SandboxBackend, SandboxSpec, StartOptions } from '../../src/sandbox/backend';
import { dockerBackend } from '../../src/sandbox/docker/backend';
import { localBackend } from '../../src/sandbox/local/backend';
import type { Sandbox, ShellResult } from '../../src/sandbox/sandbox';
import { connectGuest } from '../../src/sandbox/wire/connect';
import { usualNamespace } from './cluster';
import { testEngine } from './engine';
import { tempFolder, type Files } from './folders';

export interface TestSandbox {
  sandbox: Sandbox;
  backend: SandboxBackend;
  spec: SandboxSpec;
  link: GuestLink;
  /** Runs a command in the foreground, with a generous time limit. */
  sh(command: string): Promise<ShellResult>;
  /** Removes the container and the volume. */
  dispose(): Promise<void>;
}

export type SandboxKind = 'docker' | 'local' | 'kubernetes';

/** The sandbox of a scenario that names none. The platform tests set it, to run the shared tests on a cluster. */
export const USUAL_SANDBOX = (process.env.BELAY_TEST_SANDBOX ?? 'docker') as SandboxKind;
export const SANDBOXES: SandboxKind[] = USUAL_SANDBOX === 'docker' ? ['docker', 'local'] : [USUAL_SANDBOX];

export const quietStart: StartOptions = { signal: new AbortController().signal, onProgress() {} };

/** A connected sandbox on the real engine, holding `files`. A start takes about a second, so share one if you can. */
export async function testSandbox(files: Files = {}, kind: SandboxKind = 'docker'): Promise<TestSandbox> {
  const { backend, ...place } = await { docker: onTheEngine, local: onThisMachine, kubernetes: onTheCluster }[kind]();
  const spec = { sessionId: `test-${randomUUID()}`, ...place };
  const link = await backend.start(spec, quietStart);
  const sandbox = await connectGuest(link);
  await sandbox.apply(
    Object.entries(files).map(([path, content]) => {
      return { path, expected: null, content: { kind: 'file', bytes: Buffer.from(content) } };
    }),
  );
  async function dispose(): Promise<void> {
    await sandbox.close();
    await backend.remove(spec.sessionId);
  }
  return { sandbox, backend, spec, link, sh: (command) => runIn(sandbox, command), dispose };
}

/** The sandbox's own tests run on the oldest Node, which no scenario does. */
async function onTheEngine() {
  const { dockerHost } = await testEngine();
  return {
    backend: dockerBackend({ assets: builtAssets(), home: tempFolder(), env: { DOCKER_HOST: dockerHost } }),
    image: await oldNodeImage(dockerHost),
  };
}

async function onTheCluster() {
  const { env } = await usualNamespace();
  const backend = allBackends({ assets: builtAssets(), home: tempFolder(), env });
  return {
    backend: { ...backend, start: (spec, options) => backend.start({ ...spec, backend: 'kubernetes' }, options) },
    image: (await testEngine()).image,
  };
}

async function onThisMachine() {
  await requirePrograms('bwrap');
  const backend = localBackend({ assets: builtAssets(), home: tempFolder(), env: process.env });
  return { backend, image: 'unused', host: { project: tempFolder(), toolFolders: [] } };
}

export function runIn(sandbox: Sandbox, command: string, timeoutMs = 100_000): Promise<ShellResult> {
  return sandbox.run({ command, timeoutMs, background: false }, { signal: quietStart.signal, onOutput() {} });
}

/** The folder with guest.js. `npm test` builds first; a lone test file builds only if nothing has been built yet. */
export function builtAssets(): string {
  const root = join(__dirname, '../..');
  if (!existsSync(join(root, 'dist/guest.js'))) execFileSync(process.execPath, ['esbuild.mjs'], { cwd: root });
  return join(root, 'dist');
}
