import * as z from 'zod';
import { fromFolder } from '../../../base/files/project';
import { clusterConfigSchema } from '../../../sandbox/cluster-config';
import { configKey, type ConfigValues, type FolderConfigs } from '../../store/config/config-files';
import { isHostRule } from '../../../base/network/hosts';
import { permissionKeys } from './permission-rules';

const port = z.number().int().min(1).max(65535);
const variableName = z.string().regex(/^[A-Za-z_]\w*$/, 'expected the name of an environment variable');

const variables = z
  .record(
    variableName,
    z
      .union(
        [z.string().regex(/^[^\0]*$/, 'a variable cannot hold a zero byte'), z.int(), z.boolean()],
        'expected text, a whole number, true or false',
      )
      .transform(String),
  )
  .default({})
  .describe('Variables for commands in the sandbox. The value "${env:NAME}" takes your own NAME, and keeps it secret.');

const service = z.strictObject({
  image: z.string().min(1).describe("The service's image."),
  env: variables.describe('Variables for the service. The value "${env:NAME}" takes your own NAME.'),
  command: z.array(z.string()).optional().describe("Replaces the image's command."),
  user: z.string().optional().describe("Replaces the image's user."),
  port: port.optional().describe('The first command waits until this port takes connections.'),
  healthcheck: z
    .array(z.string())
    .min(1)
    .optional()
    .describe('The first command waits until this succeeds in the service.'),
  timeoutSeconds: z
    .number()
    .positive()
    .max(3600)
    .default(60)
    .describe('How long to wait for the port and the health check.'),
});

export const environmentKeys = {
  image: configKey(
    'project',
    z.string().min(1).optional().describe("The sandbox's image, unless your own setting names one."),
  ),
  devcontainer: configKey(
    'project',
    z
      .string()
      .regex(/^[^./\\][^/\\]*$/, "expected a folder's name")
      .optional()
      .describe('The subfolder of .devcontainer whose devcontainer.json to use, where there are several.'),
  ),
  packages: configKey(
    'project',
    z
      .array(z.string().regex(/^[a-z0-9][\w.+=:~-]*$/i, 'expected the name of a package'))
      .default([])
      .describe("System packages to add to the image, with the image's own package manager."),
  ),
  setup: configKey(
    'project',
    z
      .union(
        [z.string().regex(/^[^\0]+$/, 'expected a command, with no zero byte'), z.literal(false)],
        'expected a command or false',
      )
      .optional()
      .describe(
        "The command that installs the project's dependencies, or false for none. By default, the dev container's commands and each project's install.",
      ),
  ),
  services: configKey(
    'project',
    z
      .record(z.string().regex(/^[a-z][a-z0-9-]{0,30}$/, 'expected a short name in lower case'), service)
      .optional()
      .describe(
        "Throwaway containers, reached by name or on the sandbox's loopback. By default, the databases, caches and queues of your Compose file; {} for none.",
      ),
  ),
  include: configKey(
    'project',
    z
      .array(z.string().min(1).max(1024))
      .max(100)
      .default([])
      .describe('Ignored or withheld files, folders or globs to put in the copy. They never come back.'),
  ),
  env: configKey('both', variables),
  browser: configKey(
    'both',
    z
      .boolean()
      .optional()
      .describe("Offers the browser tool. By default on if `packages` has chromium, or the image is Playwright's."),
  ),
  allowHosts: configKey(
    'both',
    z
      .array(z.string().refine(isHostRule, 'expected HOST, HOST:PORT or *.DOMAIN, with no scheme or path'))
      .default([])
      .describe('Hosts that the sandbox may reach, as HOST, HOST:PORT or *.DOMAIN.'),
  ),
  forward: configKey(
    'project',
    z
      .array(z.int().min(1).max(65535))
      .default([])
      .describe('Ports on your own loopback that the sandbox reaches on its own.'),
  ),
  ...permissionKeys,
  runtimeImage: configKey(
    'user',
    z
      .string()
      .min(1)
      .optional()
      .describe(
        'The image that lends its Node to images that have none. On Kubernetes, it also proves each pod cut off.',
      ),
  ),
  kubernetes: configKey(
    'user',
    clusterConfigSchema.optional().describe('For the [Kubernetes sandbox](kubernetes.md).'),
  ),
  localPaths: configKey(
    'user',
    z
      .array(z.string().min(1))
      .default([])
      .describe('Folders of tools, such as ~/.cargo/bin, that the sandbox may read when it runs without Docker.'),
  ),
};

export type ProjectConfig = ConfigValues<typeof environmentKeys, 'project'>;
export type UserConfig = ConfigValues<typeof environmentKeys, 'user'>;

/**
 * The config in force for a project: for each key, the value of the nearest folder that has one. `include` starts in
 * the project's `folder`. `image` and `setup` are the folder's own, since the root's rank below its other files.
 */
export function nearestConfig(configs: FolderConfigs<ProjectConfig>): ProjectConfig {
  const [own, top] = configs;
  if (!own) throw new Error('a project has at least one config');
  if (!top) return own;
  const nearest = <Key extends 'packages' | 'env' | 'allowHosts' | 'forward'>(key: Key): ProjectConfig[Key] =>
    (Object.keys(own[key]).length > 0 ? own : top)[key];
  return {
    ...own,
    packages: nearest('packages'),
    services: own.services ?? top.services,
    env: nearest('env'),
    allowHosts: nearest('allowHosts'),
    forward: nearest('forward'),
    browser: own.browser ?? top.browser,
    include: own.include.length > 0 ? own.include : top.include.map((path) => `${fromFolder(own.folder, '')}/${path}`),
  };
}
