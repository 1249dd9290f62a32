import { hashBytes } from '../../../base/files/entry';
import type { ConsentItem } from '../../protocol/questions';
import { warningAbout } from '../../../base/network/hosts';
import type { Plan } from './plan';
import { templatesOf, type PlannedService } from './services';
import { envFilesIn, hostVariablesIn, isKeyVariable } from './variables';

/** Each thing in a project's plan that needs the user's consent. */
export function consentItems(plan: Plan): ConsentItem[] {
  const items: ConsentItem[] = [];
  // `filterPlan` visits every item, so a filter that allows them all can collect them.
  filterPlan(plan, (item) => items.push(item) > 0);
  return [...new Map(items.map((item) => [item.grant, item])).values()];
}

/**
 * Returns the plan without the items that `allows` refuses. Each grant names the exact setting, so the user is asked
 * again when a setting changes.
 */
export function filterPlan(plan: Plan, allows: (item: ConsentItem) => boolean): Plan {
  const keeps = (grant: string, text: string): boolean => allows({ grant, text });
  // The user is not asked about a provider's API key, since `resolveVariables` refuses it whatever the answer.
  const keepsVariables = (value: string): boolean =>
    [
      ...hostVariablesIn(value).map(
        (name) => isKeyVariable(name) || keeps(`env ${name}`, `Give the sandbox your environment variable ${name}`),
      ),
      ...envFilesIn(value).map((path) =>
        keeps(`envFile ${path}`, `Give the sandbox and its services the variables in your ${path}`),
      ),
    ].every(Boolean);
  const { features = [], ...image } = plan.image;
  const { build } = image;
  const { packages, setup, devcontainer } = plan;
  const buildsOnline =
    build &&
    keeps(
      `build ${hashBytes(JSON.stringify([build.text, build.args])).slice(0, 16)}`,
      `Build ${build.dockerfile} with your engine's network. Its steps can send your project's files to any host, local ones too, without asking and without a log`,
    );
  const hasFeatures =
    features.length > 0 &&
    keeps(
      `features ${hashBytes(JSON.stringify(features)).slice(0, 16)}`,
      `Download and install the dev container features ${features.map(({ id }) => id).join(', ')}, and those that they depend on, with your engine's network. They can send the image's files to any host, local ones too, without asking and without a log`,
    );
  const packageList = packages.join(' ');
  return {
    ...plan,
    image: {
      ...image,
      ...(hasFeatures && { features }),
      ...(build && { build: { ...build, network: buildsOnline === true } }),
    },
    packages:
      packages.length > 0 &&
      keeps(`packages ${packageList}`, `Install system packages from public hosts: ${packageList}`)
        ? packages
        : [],
    setup:
      setup &&
      keeps(
        `setup ${setup}`,
        `Run this in the sandbox. It and every install script that it starts can send your project's files to any public host: ${setup}`,
      )
        ? setup
        : undefined,
    ...(devcontainer?.postStart &&
      !keeps(
        `postStartCommand ${devcontainer.postStart}`,
        `Run this whenever the sandbox starts: ${devcontainer.postStart}`,
      ) && {
        devcontainer: { ...devcontainer, postStart: undefined },
      }),
    allowHosts: plan.allowHosts.filter((host) =>
      keeps(`allowHosts ${host}`, `Let the sandbox reach ${host}${warningAbout(host) ?? ''}`),
    ),
    services: filterEntries(plan.services, (name, service) => {
      const { image, env, command, user, composeFile, entrypoint, healthcheck, binds } = service;
      const settings = [env, command, user, ...(composeFile || healthcheck ? [entrypoint, healthcheck, binds] : [])];
      return [
        keeps(
          // The settings are hashed because they may hold a password, and a grant stays stored after the config
          // changes.
          `service ${name} ${image} ${hashBytes(JSON.stringify(settings)).slice(0, 16)}`,
          describeService(name, service),
        ),
        ...templatesOf(service).map(keepsVariables),
      ].every(Boolean);
    }),
    forward: plan.forward.filter((port) =>
      keeps(
        `forward ${port}`,
        `Let the sandbox reach port ${port} on your machine. You cannot review what it writes there`,
      ),
    ),
    include: plan.include.filter((path) =>
      keeps(`include ${path}`, `Copy your ${path} into the sandbox, where commands can read it`),
    ),
    variables: filterEntries(plan.variables, (_, value) => keepsVariables(value)),
  };
}

/**
 * Describes a service for the consent question, with every setting that the grant covers. `${env:NAME}` stays
 * unresolved, and values are quoted so that the user can see where each ends.
 */
function describeService(name: string, service: PlannedService): string {
  const { image, env, user, composeFile, entrypoint, healthcheck, binds = [] } = service;
  const command = entrypoint ? [...entrypoint, ...(service.command ?? [])] : service.command;
  const variables = Object.entries(env).map(([variable, value]) => `${variable}=${JSON.stringify(value)}`);
  return [
    `Start the service ${name}${composeFile ? ` of ${composeFile}` : ''} from the image ${image}`,
    ...(user === undefined ? [] : [`as ${JSON.stringify(user)}`]),
    ...(command ? [`running ${JSON.stringify(command)}`] : []),
    ...(variables.length > 0 ? [`with ${variables.join(' ')}`] : []),
    ...(healthcheck ? [`checked by ${JSON.stringify(healthcheck)}`] : []),
    ...(binds.length > 0 ? [`with a copy of ${binds.map(({ source }) => JSON.stringify(source)).join(' ')}`] : []),
  ].join(', ');
}

function filterEntries<Value>(
  record: Record<string, Value>,
  keeps: (name: string, value: Value) => boolean,
): Record<string, Value> {
  return Object.fromEntries(Object.entries(record).filter(([name, value]) => keeps(name, value)));
}
