import { randomBytes } from 'node:crypto';
import { Problem } from '../../../base/problem';
import type { SandboxSpec, StartOptions } from '../../../sandbox/backend';
import { connectGuest } from '../../../sandbox/wire/connect';
import type { HarnessOptions } from '../../agent/host';
import { claiming } from '../../store/sandboxes';

const COMMAND_MS = 30_000;
/** What some kernels put, switched off, in every network namespace. */
const HARMLESS_INTERFACE = /^(lo|(tunl|gre|gretap|erspan|ip_vti|ip6_vti|sit|ip6tnl|ip6gre)0)$/;
const PROBE = 'echo written >probe && cat probe && if [ -e /proc/net/dev ]; then cat /proc/net/dev; fi';

/** Starts a sandbox of no session's, runs a command in it, and deletes it. */
export async function checkSandbox(
  { home, backend }: HarnessOptions,
  wanted: SandboxSpec,
  options: StartOptions,
): Promise<string> {
  const spec = { ...wanted, sessionId: `doctor-${randomBytes(5).toString('hex')}` };
  try {
    const sandbox = await connectGuest(await claiming(backend, home).start(spec, options));
    const { exitCode, head } = await sandbox
      .run({ command: PROBE, timeoutMs: COMMAND_MS, background: false }, { signal: options.signal, onOutput() {} })
      .finally(() => sandbox.close());
    if (exitCode !== 0 || !head.startsWith('written\n')) {
      const message = `The sandbox started, but could not write a file and read it: ${head.trim().slice(0, 300)}`;
      throw new Problem('sandbox_failed', message, 'Check that the image has sh and cat, and that the disk has room.');
    }
    const interfaces = [...head.matchAll(/^\s*(\S+):/gm)].map(([, name = '']) => name);
    const outward = interfaces.filter((name) => !HARMLESS_INTERFACE.test(name));
    if (outward.length > 0) {
      const message = `The sandbox has a way to the network that Belay did not give it: ${outward.join(', ')}.`;
      throw new Problem('sandbox_failed', message, 'Use an engine that honours `--network none`.');
    }
    return interfaces.length > 0 ? 'It ran a command, and has no network interface but loopback.' : 'It ran a command.';
  } finally {
    // What stays is removed by the next clean-up, as the sandbox of a deleted session.
    await backend.remove(spec.sessionId).catch(() => undefined);
  }
}
