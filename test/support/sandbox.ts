import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { GuestLink, SandboxBackend, SandboxSpec, StartOptions } from '../../src/sandbox/backend';
import { connectGuest } from '../../src/sandbox/connect';
import { dockerBackend } from '../../src/sandbox/docker/backend';
import type { Sandbox, ShellResult } from '../../src/sandbox/sandbox';
import { testEngine } from './engine';
import type { Files } from './folders';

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

export const quietStart: StartOptions = { signal: new AbortController().signal, onProgress() {} };

/** A connected sandbox on the real engine, holding `files`. A start takes about a second, so share one if you can. */
export async function testSandbox(files: Files = {}): Promise<TestSandbox> {
  const { dockerHost, image } = await testEngine();
  const backend = dockerBackend({ assets: builtAssets(), env: { DOCKER_HOST: dockerHost } });
  const spec = { sessionId: `test-${randomUUID()}`, image };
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

export function runIn(sandbox: Sandbox, command: string, timeoutMs = 100_000): Promise<ShellResult> {
  return sandbox.run({ command, timeoutMs, background: false }, { signal: quietStart.signal, onOutput() {} });
}

/** The folder with guest.js. `npm test` builds first; a lone test file builds only if nothing has been built yet. */
export function builtAssets(): string {
  const root = join(__dirname, '../..');
  if (!existsSync(join(root, 'dist/guest.js'))) execFileSync(process.execPath, ['esbuild.mjs'], { cwd: root });
  return join(root, 'dist');
}
