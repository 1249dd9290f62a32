import type { BackendInfo } from '../../sandbox/backend';
import type { EventLog } from '../store/event-log';
import type { UserConfig } from './config-keys';
import type { Plan } from './plan';

/** The plan less what the backend cannot do. That is dropped before the user is asked about it, and named in a warning. */
export function fitToBackend(plan: Plan, backend: BackendInfo, project: string, { localPaths }: UserConfig): Plan {
  const { capabilities, runs, warning } = backend;
  const { image, build } = plan.image;
  const services = Object.keys(plan.services);
  const isNamed = plan.origin !== undefined && !plan.origin.guessed;
  const dropped = [
    !capabilities.images && isNamed && `the image ${build ? `from ${build.dockerfile}` : image}`,
    !capabilities.packages && plan.packages.length > 0 && `the packages ${plan.packages.join(', ')}`,
    !capabilities.services && services.length > 0 && `the services ${services.join(', ')}`,
  ].filter(Boolean);
  const opening = runs.charAt(0).toUpperCase() + runs.slice(1);
  return {
    ...plan,
    image: capabilities.images ? plan.image : { image, host: { project, toolFolders: localPaths } },
    packages: capabilities.packages ? plan.packages : [],
    services: capabilities.services ? plan.services : {},
    warnings: [
      ...(warning ? [warning] : []),
      ...plan.warnings,
      ...(dropped.length > 0 ? [`${opening}, this project goes without ${dropped.join('; ')}.`] : []),
    ],
  };
}

/** Gives the model the backend's note, once on each branch. */
export function noteBackend(log: EventLog, { note }: BackendInfo): void {
  if (note && !log.branch.some((event) => event.type === 'note' && event.source === note.source))
    log.append({ type: 'note', ...note });
}

/** Tells the model, once, what the project asks for and does not get, so that it does not take the errors for bugs. */
export function noteWhatIsMissing(log: EventLog, wanted: Plan, agreed: Plan, backend: BackendInfo): void {
  const hasRun = log.all.some((event) => event.type === 'setup_started' && event.command === wanted.setup);
  const lacks = (opening: string, of: (plan: Plan) => string[], why = 'the user has not agreed to them'): string => {
    const names = of(wanted).filter((name) => !of(agreed).includes(name));
    return names.length > 0 ? `${opening}, since ${why}: ${names.join(', ')}.` : '';
  };
  const { capabilities } = backend;
  const unsupported = `this sandbox runs ${backend.runs}`;
  const texts = [
    !capabilities.images &&
      wanted.origin &&
      !wanted.origin.guessed &&
      `The project's image is not used, since ${unsupported}. You have the tools of the user's machine.`,
    wanted.setup !== agreed.setup &&
      !hasRun &&
      `The project's dependencies are not installed: the user has not agreed to run setup (${wanted.setup}).`,
    lacks(
      'These system packages are not installed',
      ({ packages }) => packages,
      capabilities.packages ? undefined : unsupported,
    ),
    lacks(
      "These services of the project's do not run",
      ({ services }) => Object.keys(services),
      capabilities.services ? undefined : unsupported,
    ),
    lacks('These files are not in the copy', ({ include }) => include),
    lacks('These variables are not set', ({ variables }) => Object.keys(variables)),
    lacks("These ports do not lead to the user's machine", ({ forward }) => forward.map(String)),
  ];
  for (const text of texts) {
    if (text && !log.branch.some((event) => event.type === 'note' && event.text === text))
      log.append({ type: 'note', source: 'setup', text });
  }
}
