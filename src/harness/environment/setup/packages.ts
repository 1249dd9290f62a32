import { hashBytes } from '../../../base/files/entry';
import type { SandboxBackend, SandboxSpec, StartOptions } from '../../../sandbox/backend';
import type { Sandbox } from '../../../sandbox/sandbox';
import type { EnvironmentContext } from '../context';
import { lastOutcome, runPhase, type Ending } from './phase';

export interface PackageParts {
  context: EnvironmentContext;
  backend: SandboxBackend;
  /** Gives a guest the session's proxy, with public hosts open, for the length of `action`. */
  online<Result>(sandbox: Sandbox, action: () => Promise<Result>): Promise<Result>;
}

/** The spec, with an image that has the packages. If they cannot be installed, the session goes on without them. */
export async function withPackages(
  parts: PackageParts,
  spec: SandboxSpec,
  packages: string[],
  options: StartOptions,
): Promise<SandboxSpec> {
  const { context, backend } = parts;
  const script = installScript(packages.toSorted().join(' '));
  const image = await backend.derive?.(spec, script, options);
  if (!image) return spec;
  const derived = { ...spec, image: image.name, build: undefined };
  if (image.exists) return derived;
  const hash = hashBytes(image.name);
  const earlier = lastOutcome(context.workspace.log.all, 'packages', hash);
  if (earlier === 'failed' || earlier === 'timed_out') return spec;

  const phase = { kind: 'packages', command: packages.join(' '), hash } as const;
  const { outcome } = await runPhase(context, phase, options.signal, async (run) => {
    const { connectGuest } = await import('../../../sandbox/wire/connect');
    let ending: Ending = { outcome: 'stopped', output: '' };
    let sandbox: Sandbox | undefined;
    try {
      await image.build(async (link) => {
        const builder = (sandbox = await connectGuest(link));
        ending = await parts.online(builder, () => run(builder, script));
        return ending.outcome === 'ok';
      });
    } finally {
      await sandbox?.close();
    }
    return ending;
  });
  options.signal.throwIfAborted();
  return outcome === 'ok' ? derived : spec;
}

/** The config's schema admits no name that means anything to a shell. */
function installScript(names: string): string {
  return `has() { command -v "$1" >/dev/null; }
if has apt-get; then
  apt-get update && apt-get install -y --no-install-recommends ${names} && apt-get clean && rm -rf /var/lib/apt/lists/*
elif has apk; then apk add --no-cache ${names}
elif has dnf; then dnf install -y ${names} && dnf clean all
elif has microdnf; then microdnf install -y ${names} && microdnf clean all
else echo 'This image has no apt, apk or dnf. Choose one that has, or one that holds these packages.'; exit 127
fi`;
}
