import { readFile, realpath, stat } from 'node:fs/promises';
import { posix, resolve } from 'node:path';
import { parseEnv } from 'node:util';
import * as z from 'zod';
import { decodeText } from '../../../base/files/encoding';
import { pathWithin } from '../../../base/files/host-paths';
import { orElse } from '../../../base/git/run';
import { messageOf, Problem } from '../../../base/problem';
import { MAX_YAML_DEPTH, nestsTooDeep } from '../../store/config/front-matter';
import { readOnlyGit } from '../../workspace/live/git';
import { withholdReason } from '../../workspace/secrets/secret-files';
import { fileSchema, serviceSchema, type WrittenService } from './compose-schema';
import { interpolate, secondsOf, splitWords, type ComposeVariable, type VariableLookup } from './compose-values';

export interface Compose {
  /** The first file, from the project's root, for messages. */
  file: string;
  services: Record<string, ComposeService>;
}

/**
 * A service after merging and interpolation. Paths start at the project's root, and may lead out of it. The user's own
 * values are never here: `environment`, `command`, `entrypoint` and `healthcheck` refer to them (see
 * `resolveVariables`), and the other keys take their defaults.
 */
export interface ComposeService {
  image?: string;
  /** `dockerfile` starts at the project's root too. `inline` is its text, where the Compose file holds that. */
  build?: { context: string; dockerfile: string; inline?: string; target?: string; args: Record<string, string> };
  user?: string;
  workingDir?: string;
  shmSize?: string;
  command?: string[];
  entrypoint?: string[];
  environment: Record<string, string>;
  /** The names that it has beside its own. */
  aliases: string[];
  ports: { target: number; published?: number }[];
  /** `seconds` is how long Compose would wait for it to pass. */
  healthcheck?: { command: string[]; seconds: number };
  /** By service, the condition, such as `service_healthy`. */
  dependsOn: Record<string, string>;
  binds: { source: string; target: string }[];
  /** The targets of its named and anonymous volumes. */
  volumes: string[];
  profiles: string[];
  /** The keys that it has and Belay never applies, such as `privileged`. */
  unapplied: string[];
  /** For the user, if the service is used. */
  warnings: string[];
}

const MAX_FILE_BYTES = 1024 * 1024;
const MAX_NESTING = 10;
const UNAPPLIED = [
  'privileged',
  'cap_add',
  'devices',
  'security_opt',
  'secrets',
  'configs',
  'group_add',
  'extra_hosts',
  'sysctls',
] as const;
/** Keys with which a service can ask for a namespace of the user's machine. */
const NAMESPACES = ['network_mode', 'pid', 'ipc'] as const;

/**
 * Reads Compose files, given from the project's root, and merges each into those before it. Throws a Problem that names
 * the file and its fault.
 */
export async function readCompose(root: string, files: string[], env: NodeJS.ProcessEnv): Promise<Compose> {
  const [file = ''] = files;
  const reader = new ComposeReader(root, env, await readEnvFile(root, posix.join(posix.dirname(file), '.env')));
  const merged = await reader.merged(files, 0);
  const services: Compose['services'] = {};
  for (const [name, service] of merged) services[name] = await reader.finish(name, service, file);
  for (const link of [...merged.values()].flatMap(({ links }) => links ?? [])) {
    const [name = '', alias] = link.split(':');
    if (alias && merged.has(name)) services[name]?.aliases.push(alias);
  }
  return { file, services };
}

/** A service whose paths start at the root, and whose variables are filled in. */
type ReadService = WrittenService & { warnings?: string[] };

class ComposeReader {
  private readonly documents = new Map<string, ReturnType<typeof readDocument>>();

  constructor(
    private readonly root: string,
    private readonly env: NodeJS.ProcessEnv,
    private readonly dotenv: Map<string, ComposeVariable> | undefined,
  ) {}

  /** Paths in all of `files` start in the folder of the first. */
  async merged(files: string[], depth: number): Promise<Map<string, ReadService>> {
    const services = new Map<string, ReadService>();
    const folder = posix.dirname(files[0] ?? '');
    for (const file of files) {
      if (depth > MAX_NESTING) throw composeFault(file, '"include" is circular');
      const document = await this.document(file);
      for (const paths of document.include) {
        const included = [paths].flat().map((path) => pathFrom(folder, this.plain(path)));
        for (const [name, service] of await this.merged(included, depth + 1)) services.set(name, service);
      }
      for (const [name, { replaced }] of document.services) {
        const earlier = Object.entries(services.get(name) ?? {}).filter(([key]) => !replaced.includes(key));
        services.set(name, mergeServices(Object.fromEntries(earlier), await this.extended(file, folder, name, 0)));
      }
    }
    return services;
  }

  async finish(name: string, service: ReadService, file: string): Promise<ComposeService> {
    const { build, healthcheck, command, entrypoint } = service;
    const warnings = [...(service.warnings ?? [])];
    const environment: Record<string, string> = {};
    for (const path of service.env_file ?? []) {
      const variables = await readEnvFile(this.root, path);
      if (!variables) warnings.push(`${file}: ${name} goes without ${path}, which is not a file of this project.`);
      for (const [variable, { text }] of variables ?? []) environment[variable] = text;
    }
    const context = build?.context ?? posix.dirname(file);
    const test = typeof healthcheck?.test === 'string' ? ['CMD-SHELL', healthcheck.test] : healthcheck?.test;
    const [kind = 'NONE', ...probe] = healthcheck?.disable === 'true' ? [] : (test ?? []);
    const { start_period = '', interval = '30s', retries = '3' } = healthcheck ?? {};
    const networks = Object.values(service.networks ?? {});
    return {
      image: service.image ?? undefined,
      build: build
        ? {
            context,
            dockerfile: pathFrom(context, build.dockerfile ?? 'Dockerfile'),
            inline: build.dockerfile_inline,
            target: build.target,
            args: valuesOf(build.args, (variable) => this.plainLookup(variable)),
          }
        : undefined,
      user: service.user || undefined,
      shmSize: service.shm_size || undefined,
      workingDir: service.working_dir || undefined,
      command: typeof command === 'string' ? splitWords(command) : (command ?? undefined),
      entrypoint: typeof entrypoint === 'string' ? splitWords(entrypoint) : (entrypoint ?? undefined),
      environment: { ...environment, ...valuesOf(service.environment, (variable) => this.lookup(variable)) },
      aliases: [service.container_name, service.hostname, ...networks.flatMap((one) => one?.aliases ?? [])].flatMap(
        (alias) => alias || [],
      ),
      ports: [...(service.ports ?? []), ...(service.expose ?? [])].flatMap(portOf),
      healthcheck:
        kind === 'NONE'
          ? undefined
          : {
              command: kind === 'CMD-SHELL' ? ['/bin/sh', '-c', probe.join(' ')] : probe,
              seconds: secondsOf(start_period) + secondsOf(interval) * (Number(retries) || 0),
            },
      dependsOn: Object.fromEntries(
        Object.entries(service.depends_on ?? {}).map(([other, how]) => [other, how?.condition ?? 'service_started']),
      ),
      // A later mount at the same target replaces an earlier one.
      binds: [...new Map(service.volumes?.map(mountOf).map((mount) => [mount.target, mount])).values()].filter(
        ({ source }) => /^[./~]/.test(source),
      ),
      volumes: (service.volumes ?? [])
        .map(mountOf)
        .flatMap(({ source, target }) => (/^[./~]/.test(source) ? [] : target)),
      profiles: service.profiles ?? [],
      unapplied: [
        ...UNAPPLIED.filter((key) => service[key]),
        ...NAMESPACES.filter((key) => service[key] === 'host').map((key) => `${key}: host`),
      ],
      warnings: [...new Set(warnings)],
    };
  }

  private async extended(file: string, folder: string, name: string, depth: number): Promise<ReadService> {
    const written = (await this.document(file)).services.get(name)?.service;
    if (!written) throw composeFault(file, `"extends" names the service ${name}, which is not there`);
    if (depth > MAX_NESTING) throw composeFault(file, `"extends" of ${name} is circular`);
    const { extends: base, ...own } = this.filledIn(written, file, name);
    const from = (path: string): string => pathFrom(folder, path);
    if (own.build) own.build = { ...own.build, ...(own.build.context && { context: from(own.build.context) }) };
    own.env_file &&= own.env_file.map(from);
    own.volumes &&= own.volumes.map((volume) => volume.replace(/^\.[^:]*(?=:)/, (source) => `./${from(source)}`));
    if (!base) return own;
    const other = base.file ? from(base.file) : file;
    return mergeServices(
      await this.extended(other, base.file ? posix.dirname(other) : folder, base.service, depth + 1),
      own,
    );
  }

  private filledIn(written: WrittenService, file: string, name: string): ReadService {
    const warnings: string[] = [];
    const entries = Object.entries(written).map(([key, value]): [string, unknown] => {
      const mayRefer = ['environment', 'command', 'entrypoint', 'healthcheck'].includes(key);
      const lookup: VariableLookup = (variable) => {
        if (key === 'volumes' && variable === 'PWD') return { text: '.', isPrivate: false, isEmpty: false };
        if (mayRefer) return this.lookup(variable);
        if (this.lookup(variable)?.isPrivate)
          warnings.push(`${file}: your variable ${variable} is not passed to "${key}" of ${name}.`);
        return this.plainLookup(variable);
      };
      const onMissing = (variable: string): void => {
        if (!this.lookup(variable)) warnings.push(`${file}: ${name} uses ${variable}, which is not set.`);
      };
      return [key, mapTexts(value, (text) => interpolate(text, lookup, onMissing))];
    });
    return { ...(Object.fromEntries(entries) as WrittenService), warnings };
  }

  private lookup(name: string): ComposeVariable | undefined {
    const own = this.env[name];
    if (typeof own !== 'string') return this.dotenv?.get(name);
    return { text: `\${env:${name}}`, isPrivate: true, isEmpty: own === '' };
  }

  private plainLookup(name: string): ComposeVariable | undefined {
    const found = this.dotenv?.get(name);
    return found?.isPrivate ? undefined : found;
  }

  private plain(text: string): string {
    return interpolate(
      text,
      (name) => this.plainLookup(name),
      () => undefined,
    );
  }

  private document(file: string): ReturnType<typeof readDocument> {
    const document = this.documents.get(file) ?? readDocument(this.root, file);
    this.documents.set(file, document);
    return document;
  }
}

/** `replaced` lists the keys of a service that `!reset` or `!override` keeps from being merged. */
async function readDocument(
  root: string,
  file: string,
): Promise<{
  include: (string | string[])[];
  services: Map<string, { service: WrittenService; replaced: string[] }>;
}> {
  const bytes = await readProjectFile(root, file);
  const text = bytes && (await decodeText(bytes))?.text;
  if (!bytes || text === undefined) throw composeFault(file, 'it is not a text file of this project, of at most 1 MiB');
  if (withholdReason({ path: file, bytes, isTracked: true })) throw composeFault(file, 'it looks like a secret');
  if (await nestsTooDeep(text)) throw composeFault(file, `it is nested more than ${MAX_YAML_DEPTH} deep`);
  const { parseDocument, isNode } = await import('yaml');
  const document = parseDocument(text, { merge: true, logLevel: 'error' });
  const check = <Value>(schema: z.ZodType<Value>, value: unknown, path: string[]): Value => {
    const { data, error } = schema.safeParse(value ?? {});
    if (!error) return data;
    const [issue] = error.issues;
    throw composeFault(file, `${[...path, ...(issue?.path ?? [])].join('.') || 'its top level'}: ${issue?.message}`);
  };
  let content: unknown;
  try {
    if (document.errors[0]) throw document.errors[0];
    content = document.toJS({ maxAliasCount: 10_000 });
  } catch (error) {
    // The lines after the first quote the file.
    throw composeFault(file, messageOf(error).replace(/:?\n[^]*/, ''));
  }
  const { include, services } = check(fileSchema, content, []);
  const entries = Object.entries(services ?? {}).map(([name, written]) => {
    const tagOf = (key: string): string | undefined => {
      const node = document.getIn(['services', name, key], true);
      return isNode(node) ? node.tag : undefined;
    };
    const kept = Object.entries(written ?? {}).filter(([key]) => tagOf(key) !== '!reset');
    const replaced = Object.keys(written ?? {}).filter((key) => ['!reset', '!override'].includes(tagOf(key) ?? ''));
    return [name, { service: check(serviceSchema, Object.fromEntries(kept), ['services', name]), replaced }] as const;
  });
  return { include: include ?? [], services: new Map(entries) };
}

/** The variables of a dotenv file. They are private unless git tracks the file, and it is no secret. */
export async function readEnvFile(root: string, path: string): Promise<Map<string, ComposeVariable> | undefined> {
  const bytes = await readProjectFile(root, path);
  if (!bytes) return undefined;
  const tracked = await readOnlyGit(root).text(['ls-files', '--', path]).catch(orElse(''));
  const isPrivate = tracked === '' || withholdReason({ path, bytes, isTracked: true }) !== undefined;
  const entries = Object.entries(parseEnv((await decodeText(bytes))?.text ?? ''));
  return new Map(
    entries
      .filter(([name]) => VARIABLE_NAME.test(name))
      .map(([name, value = '']) => [
        name,
        { text: isPrivate ? `\${file:${name}:${encodeURI(path)}}` : value, isPrivate, isEmpty: value === '' },
      ]),
  );
}

/** Undefined if the file is missing, too large, or outside the project. */
async function readProjectFile(root: string, path: string): Promise<Buffer | undefined> {
  const real = await realpath(resolve(root, path)).catch(() => undefined);
  if (real === undefined || pathWithin(await realpath(root), real) === undefined) return undefined;
  const stats = await stat(real);
  return stats.isFile() && stats.size <= MAX_FILE_BYTES ? readFile(real).catch(() => undefined) : undefined;
}

/** Maps are merged and lists are joined, but a command is replaced. */
function mergeServices(base: ReadService, own: ReadService): ReadService {
  const merge = (earlier: unknown, later: unknown, key: string): unknown => {
    if (['command', 'entrypoint', 'test'].includes(key)) return later;
    if (Array.isArray(earlier) && Array.isArray(later))
      return [...new Set<unknown>([...earlier, ...later] as unknown[])];
    if (!isMap(earlier) || !isMap(later)) return later;
    const merged = Object.entries(later).map(([name, value]) => [name, merge(earlier[name], value, name)]);
    return { ...earlier, ...Object.fromEntries(merged) };
  };
  return merge(base, own, '') as ReadService;
}

function mapTexts(value: unknown, change: (text: string) => string): unknown {
  if (typeof value === 'string') return change(value);
  if (Array.isArray(value)) return value.map((item) => mapTexts(item, change));
  if (!isMap(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapTexts(item, change)]));
}

function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

const VARIABLE_NAME = /^[A-Za-z_][\w.-]*$/;

function valuesOf(written: WrittenService['environment'], lookup: VariableLookup): Record<string, string> {
  return Object.fromEntries(
    Object.entries(written ?? {}).flatMap(([name, given]) => {
      const value = given ?? lookup(name)?.text;
      return value === undefined || value.includes('\0') || !VARIABLE_NAME.test(name) ? [] : [[name, value]];
    }),
  );
}

/** `[[ADDRESS:]PUBLISHED:]TARGET[/PROTOCOL]`. Ranges and UDP give nothing. */
function portOf(written: string): ComposeService['ports'] {
  const [target, published] = written
    .replace(/\/tcp$/, '')
    .split(':')
    .map((part) => (/^[1-9]\d*$/.test(part) && Number(part) < 65536 ? Number(part) : undefined))
    .reverse();
  return target ? [{ target, ...(published && { published }) }] : [];
}

function mountOf(written: string): { source: string; target: string } {
  const [source = '', target] = written.split(':');
  return target === undefined ? { source: '', target: source } : { source, target };
}

function pathFrom(folder: string, path: string): string {
  return /^([/~]|\w+:)/.test(path) ? path : posix.join(folder, path, '.');
}

function composeFault(file: string, what: string): Problem {
  return new Problem('config', `${file}: ${what}.`, 'Correct it, or set "services" in .belay/config.json.');
}
