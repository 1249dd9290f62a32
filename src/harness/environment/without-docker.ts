import type { UserConfig } from '../config/schema';
import { LOCAL_SANDBOX_WARNING } from '../protocol/settings';
import type { Plan } from './plan';

/** The plan for the local sandbox. What needs an engine is dropped before the user is asked about it, and named. */
export function withoutDocker(plan: Plan, project: string, { localPaths }: UserConfig): Plan {
  const { image, build } = plan.image;
  const services = Object.keys(plan.services);
  const dropped = [
    ...(build ? [`the image from ${build.dockerfile}`] : []),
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
