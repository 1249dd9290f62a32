import * as z from 'zod';
import { pricesSchema } from '../cost/prices';
import { limitsSchema } from '../limits/caps';
import { settingsSchema } from '../protocol/settings';
import { purposeSchema } from '../protocol/spend';

const port = z.number().int().min(1).max(65535);
const variableName = z.string().regex(/^[A-Za-z_]\w*$/, 'expected the name of an environment variable');
const hosts = z
  .array(z.string().min(1))
  .default([])
  .describe('Hosts that the sandbox may reach, as HOST or HOST:PORT.');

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
  timeoutSeconds: z.number().positive().max(3600).default(60).describe('How long to wait for the port.'),
});

const modelName = z.string().regex(/^[^/]+\/./, 'expected a model as provider/id');
const modelChoice = z.union(
  [
    modelName.transform((model) => ({ model })),
    z.strictObject({
      ...settingsSchema.pick({ baseUrl: true, effort: true, contextWindow: true }).shape,
      model: modelName,
    }),
  ],
  'expected a model as provider/id, or an object with "model" and "baseUrl"',
);

/** `.belay/config.json` in a project. Whatever here reaches past the sandbox's wall waits for the user's consent. */
export const projectConfigSchema = z.strictObject({
  $schema: z.string().optional(),
  image: z.string().min(1).optional().describe("The sandbox's image, unless your own setting names one."),
  packages: z
    .array(z.string().regex(/^[a-z0-9][\w.+=:~-]*$/i, 'expected the name of a package'))
    .default([])
    .describe("System packages to add to the image, with the image's own package manager."),
  setup: z
    .union([z.string().min(1), z.literal(false)])
    .optional()
    .describe(
      "The command that installs the project's dependencies, or false for none. By default the lockfile decides.",
    ),
  allowHosts: hosts,
  services: z
    .record(z.string().regex(/^[a-z][a-z0-9-]{0,30}$/, 'expected a short name in lower case'), service)
    .default({})
    .describe("Throwaway containers on the sandbox's loopback."),
  forward: z.array(port).default([]).describe('Ports on your own loopback that the sandbox reaches on its own.'),
  include: z
    .array(z.string().min(1).max(1024))
    .max(100)
    .default([])
    .describe('Ignored or withheld files, folders or globs to put in the copy. They never come back.'),
  env: variables,
});

/** `config.json` in the store. It is the user's own, so it needs no consent. */
export const userConfigSchema = z.strictObject({
  $schema: z.string().optional(),
  roles: z
    .partialRecord(purposeSchema.exclude(['main']), modelChoice)
    .default({})
    .describe("A model for each kind of work. A role with none uses the session's model."),
  fallback: z.array(modelChoice).max(8).default([]).describe('Models to go on with, in order, when a provider fails.'),
  localPaths: z
    .array(z.string().min(1))
    .default([])
    .describe('Folders of tools, such as ~/.cargo/bin, that the sandbox may read when it runs without Docker.'),
  limits: limitsSchema,
  prices: pricesSchema,
  storeLimitGb: z.number().positive().default(20).describe('No turn starts while the store is larger than this.'),
  idleMinutes: z
    .number()
    .positive()
    .max(10_080)
    .default(30)
    .describe('A sandbox stops when nothing has used it for this long.'),
  runtimeImage: z.string().min(1).optional().describe('The image that lends its Node to images that have none.'),
  allowHosts: hosts,
  env: variables,
});

export type ProjectConfig = z.infer<typeof projectConfigSchema>;
export type UserConfig = z.infer<typeof userConfigSchema>;
