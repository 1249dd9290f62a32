import { setTimeout as delay } from 'node:timers/promises';
import { stripVTControlCharacters } from 'node:util';
import { Problem } from '../../base/problem';
import type { RunningService, SandboxBackend, ServiceSpec, StartOptions } from '../../sandbox/backend';
import type { Sandbox } from '../../sandbox/sandbox';

const POLL_MS = 100;
const PROBE_MS = 10_000;
const LOG_LINES = 20;

export interface Service extends ServiceSpec {
  port?: number;
  timeoutSeconds: number;
}

/** The services of one guest. `report` tells both the user and the model of a failure. */
export class Services {
  private readonly running = new Map<Service, RunningService>();

  constructor(
    private readonly backend: SandboxBackend,
    private readonly report: (text: string) => void,
  ) {}

  /** Resolves when each has opened its port or has been reported. Work goes on without one that failed. */
  async start(services: Service[], sandbox: Sandbox, options: StartOptions): Promise<void> {
    for (const service of services) {
      options.onProgress({ label: `Starting the service ${service.name}` });
      try {
        const started = await this.backend.startService?.(service, options);
        if (started) this.running.set(service, started);
      } catch (error) {
        if (options.signal.aborted || !(error instanceof Problem)) throw error;
        this.report(`The service ${service.name} did not start. ${error.message}`);
      }
    }
    const startedAt = Date.now();
    for (const [service, started] of this.running) {
      const { name, port, timeoutSeconds } = service;
      if (port === undefined) continue;
      options.onProgress({ label: `Waiting for the service ${name} on port ${port}` });
      while (!started.ending() && !(await isListening(sandbox, port, options.signal))) {
        if (Date.now() - startedAt > timeoutSeconds * 1000) {
          this.report(`The service ${name} did not open port ${port} in ${timeoutSeconds} s. ${logOf(started)}`);
          break;
        }
        await delay(POLL_MS, undefined, { signal: options.signal });
      }
    }
  }

  /** Reports each service that has ended, once. */
  check(): void {
    for (const [service, started] of this.running) {
      const ending = started.ending();
      if (!ending) continue;
      this.running.delete(service);
      this.report(`The service ${service.name} ${ending}. ${logOf(started)}`);
    }
  }
}

export function describeServices(services: Service[]): string[] {
  if (services.length === 0) return [];
  return [
    'These services run beside the sandbox, on its loopback. Do not start them yourself. They lose their data when the sandbox restarts.',
    ...services.map(({ name, image, port }) => `- ${name} (${image})${port ? ` at 127.0.0.1:${port}` : ''}`),
  ];
}

/** Asks the kernel's table: that needs no client in the image, and MySQL counts a bare connection as an attack. */
async function isListening(sandbox: Sandbox, port: number, signal: AbortSignal): Promise<boolean> {
  const { head, tail } = await sandbox.run(
    { command: 'cat /proc/net/tcp /proc/net/tcp6', timeoutMs: PROBE_MS, background: false },
    { signal, onOutput: () => undefined },
  );
  return new RegExp(`:${port.toString(16).padStart(4, '0')} 0+:0000 0A `, 'i').test(head + tail);
}

function logOf(service: RunningService): string {
  const lines = stripVTControlCharacters(service.lastOutput()).trim().split(/\r?\n/).slice(-LOG_LINES);
  return lines[0] ? `The end of its log:\n${lines.join('\n')}` : 'It printed nothing.';
}
