import type { SandboxBackend } from '../../sandbox/backend';
import { LOCAL_SANDBOX_WARNING } from '../protocol/settings';
import type { EventLog } from '../store/event-log';
import type { UserConfig } from './config-keys';
import type { Plan } from './plan';

/** The plan for the local sandbox. What needs an engine is dropped before the user is asked about it, and named. */
export function withoutDocker(plan: Plan, project: string, { localPaths }: UserConfig): Plan {
  const { image, build } = plan.image;
  const services = Object.keys(plan.services);
  const isNamed = plan.origin !== undefined && !plan.origin.guessed;
  const dropped = [
    ...(isNamed ? [`the image ${build ? `from ${build.dockerfile}` : image}`] : []),
    ...(plan.packages.length > 0 ? [`the packages ${plan.packages.join(', ')}`] : []),
    ...(services.length > 0 ? [`the services ${services.join(', ')}`] : []),
  ];
  return {
    ...plan,
    image: { image, local: { project, toolFolders: localPaths } },
    packages: [],
    services: {},
    warnings: [
      LOCAL_SANDBOX_WARNING,
      ...plan.warnings,
      ...(dropped.length > 0 ? [`Without Docker, this project goes without ${dropped.join('; ')}.`] : []),
    ],
  };
}

/** Leaves out all that only an engine can do, such as caching setup. */
export function withoutEngine(backend: SandboxBackend): SandboxBackend {
  return {
    prepare: (spec, options) => backend.prepare(spec, options),
    start: (spec, options) => backend.start(spec, options),
    remove: (sessionId) => backend.remove(sessionId),
  };
}

/** The system text speaks of /workspace and /tmp, which hold everywhere but under Seatbelt. */
export function noteSeatbelt(log: EventLog): void {
  if (process.platform !== 'darwin' || log.branch.some((event) => event.type === 'note' && event.source === 'macos'))
    return;
  const text =
    'This sandbox is on macOS. Use relative paths in place of /workspace, and $TMPDIR in place ' +
    'of /tmp. A command cannot connect to a local port, even one that you opened.';
  log.append({ type: 'note', source: 'macos', text });
}
