import type { SandboxSpec } from '../../sandbox/backend';
import type { Settings } from '../protocol/settings';
import { chooseImage } from './choose-image';
import type { ProjectConfig, UserConfig } from './config-keys';

/** What the sandbox should be like, from the session's settings, the user's config and the project's files. */
export interface Plan {
  image: Pick<SandboxSpec, 'host' | 'image' | 'build' | 'user' | 'derivedVariables'>;
  /** How the project led to the image. Absent when the user's own setting names it. */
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
  /** For the user: what was found and cannot be honoured. */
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

export function withUsersOwn(plan: Plan, settings: Settings, config: UserConfig): Plan {
  return {
    ...plan,
    allowHosts: [...plan.allowHosts, ...config.allowHosts, ...(settings.allowHosts ?? [])],
    variables: { ...plan.variables, ...config.env },
  };
}

/** The names of the user's own variables that a value refers to. */
export function hostVariablesIn(value: string): string[] {
  return [...value.matchAll(/\$\{env:(\w+)\}/g)].map(([, name = '']) => name);
}
