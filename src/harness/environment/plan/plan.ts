import type { BackendInfo, SandboxSpec } from '../../../sandbox/backend';
import type { Settings } from '../../protocol/settings';
import type { ProjectConfig, UserConfig } from './config-keys';
import { readDevcontainer } from './devcontainer';
import { languageImage } from './language';

/** What the sandbox should be like, from the session's settings, the user's config and the project's files. */
export interface Plan {
  image: Pick<SandboxSpec, 'host' | 'image' | 'build' | 'user' | 'derivedVariables'>;
  /**
   * Why this image was chosen, and whether it was guessed from the language. Absent when the user's own setting names
   * it.
   */
  origin?: { reason: string; guessed?: boolean };
  packages: string[];
  setup?: string;
  browser?: boolean;
  allowHosts: string[];
  services: ProjectConfig['services'];
  forward: number[];
  include: string[];
  /** A value of the form `${env:NAME}` is still unresolved. */
  variables: Record<string, string>;
  /** Warnings for the user about what the project asks for and Belay cannot provide. */
  warnings: string[];
}

/** What the project asks for. None of it has been agreed to yet. */
export async function projectPlan(
  root: string,
  settings: Settings,
  config: ProjectConfig,
  userEnv: NodeJS.ProcessEnv,
): Promise<Plan> {
  const { packages, setup, allowHosts, services, forward, include, env } = config;
  const chosen = await chooseImage(root, settings, config, userEnv);
  return {
    ...chosen,
    ...(config.browser !== undefined && { browser: config.browser }),
    packages,
    setup: (setup ?? chosen.setup) || undefined,
    allowHosts,
    services,
    forward,
    include,
    variables: { ...chosen.variables, ...env },
  };
}

/** Adds the user's own hosts and variables, which need no consent. */
export function withUserSettings(plan: Plan, settings: Settings, config: UserConfig): Plan {
  return {
    ...plan,
    allowHosts: [...plan.allowHosts, ...config.allowHosts, ...(settings.allowHosts ?? [])],
    variables: { ...plan.variables, ...config.env },
  };
}

/** The first source that names an image wins. A devcontainer's user, variables and commands go only with its image. */
async function chooseImage(
  root: string,
  settings: Settings,
  config: ProjectConfig,
  env: NodeJS.ProcessEnv,
): Promise<Pick<Plan, 'image' | 'origin' | 'setup' | 'variables' | 'warnings'>> {
  const bare = { variables: {}, warnings: [] };
  if (settings.image) return { ...bare, image: { image: settings.image } };
  if (config.image)
    return { ...bare, image: { image: config.image }, origin: { reason: '.belay/config.json names it' } };
  const found = await readDevcontainer(root, env);
  if (found?.image) {
    const { file, ...rest } = found;
    return { ...rest, image: found.image, origin: { reason: `${file} names it` } };
  }
  const { image, reason, warnings } = await languageImage(root);
  return {
    ...bare,
    image: { image },
    origin: { reason, guessed: true },
    warnings: [...(found?.warnings ?? []), ...warnings],
  };
}

/** Removes from the plan what the backend cannot do, and adds a warning about it. Call it before asking for consent. */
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
