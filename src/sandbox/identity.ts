import { Problem } from '../base/problem';
import { SANDBOX_ROOT } from './backend';

/** The user that the guest runs as, and with it every file tool and command. */
export interface Identity {
  uid: number;
  gid: number;
  name: string;
  home: string;
  /** Whether the image lacks a home that this user owns, and in which the tools' caches would last. */
  needsHome: boolean;
  /** The text of /etc/passwd and /etc/group, where the image's own do not describe this user. */
  accountFiles: Record<string, string>;
}

export const DEFAULT_ID = 1000;
export const DEFAULT_HOME = '/home/belay';
const DEFAULT_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** Chooses the `wanted` user, else the image's user, else uid 1000. It never chooses uid 0 or gid 0. */
export function chooseIdentity(facts: ImageFacts, wanted: string | undefined): Identity {
  const { users, groups, folders } = facts;
  const [userPart = '', groupPart = ''] = (wanted || facts.user).split(':');
  const asked = idOf(userPart, users, 'user');
  const uid = asked || DEFAULT_ID;
  const withId = users.filter(([, , id]) => Number(id) === uid);
  const entry = withId.find(([name]) => name === userPart) ?? withId[0];
  const gid = (asked && idOf(groupPart, groups, 'group')) || Number(entry?.[3]) || uid;
  const name = entry?.[0] ?? freeName(users, uid);
  const listedHome = entry?.[5] ?? '';
  // A VOLUME there, as in Gradle's image, is thrown away with the container, and setup's cache cannot be put in it.
  const losesCache = ['.gradle', '.m2'].some((cache) => facts.volumes.includes(`${listedHome}/${cache}`));
  const needsHome =
    losesCache || folders.get(listedHome)?.owner !== uid || `${listedHome}/`.startsWith(`${SANDBOX_ROOT}/`);
  const home = needsHome ? DEFAULT_HOME : listedHome;

  const accountFiles: Record<string, string> = {};
  const text = (rows: unknown[][]): string => rows.map((row) => `${row.join(':')}\n`).join('');
  if (home !== listedHome)
    accountFiles['/etc/passwd'] = text([
      ...users.filter((row) => !withId.includes(row)),
      [name, 'x', uid, gid, '', home, '/bin/sh'],
    ]);
  if (!groups.some(([, , id]) => Number(id) === gid))
    accountFiles['/etc/group'] = text([...groups, [freeName(groups, gid), 'x', gid, '']]);
  return { uid, gid, name, home, needsHome, accountFiles };
}

/** Returns the variables that override the image's, so that this user can install tools and write to their caches. */
export function userVariables(facts: ImageFacts, { uid, name, home }: Identity): Record<string, string> {
  const { variables, folders } = facts;
  const added: Record<string, string> = { HOME: home, USER: name };
  const programs = [`${home}/.local/bin`];
  for (const variable of CACHE_VARIABLES) {
    const folder = variables[variable];
    if (!folder?.startsWith('/')) continue;
    const isOwn = [home, '/tmp'].some((own) => folder.startsWith(`${own}/`)) || folders.get(folder)?.owner === uid;
    const isThrownAway = facts.volumes.some((volume) => volume !== home && `${folder}/`.startsWith(`${volume}/`));
    if ((isOwn || folders.get(folder)?.openToAll) && !isThrownAway) continue;
    const moved = (added[variable] = `${home}/.cache/${variable.toLowerCase()}`);
    if (['CARGO_HOME', 'GOPATH', 'GEM_HOME'].includes(variable)) programs.push(`${moved}/bin`);
    if (variable === 'PNPM_HOME') programs.push(moved);
    // The closing colon keeps Ruby's own folders on the path.
    if (variable === 'GEM_HOME') added.GEM_PATH = `${folder}:${variables.GEM_PATH ?? ''}`;
  }
  // Maven's image names a folder here, for its entrypoint. The classic mvnw passes it to Maven, as if it were a goal.
  if (variables.MAVEN_CONFIG?.startsWith('/')) added.MAVEN_CONFIG = '';
  // Lets `npm install -g` work without root. nvm has its own prefix, and refuses to work if this variable is set.
  if (!variables.NVM_DIR && !variables.NPM_CONFIG_PREFIX) added.NPM_CONFIG_PREFIX = `${home}/.local`;
  return { ...added, PATH: [...programs, variables.PATH || DEFAULT_PATH].join(':') };
}

/**
 * All that the guest gets on top of the image's variables: those of the user's shell, if it was `probed`, the user's own, and
 * then each set of `derived` ones, whose values may refer to the earlier.
 */
export function guestVariables(
  facts: ImageFacts,
  identity: Identity,
  probed: Record<string, string> | undefined,
  derived: (Record<string, string> | undefined)[],
): Record<string, string> {
  const added = { ...probed, ...userVariables({ ...facts, variables: probed ?? facts.variables }, identity) };
  for (const variables of derived) {
    const known = new Map(Object.entries({ ...facts.variables, ...added }));
    for (const [name, value] of Object.entries(variables ?? {})) {
      added[name] = value.replace(
        /\$\{containerEnv:(\w+)(?::([^}]*))?\}/g,
        (_, other: string, fallback?: string) => known.get(other) ?? fallback ?? '',
      );
    }
  }
  return added;
}

function idOf(nameOrId: string, rows: string[][], kind: string): number {
  if (nameOrId === '' || nameOrId === 'root') return 0;
  const id = /^\d{1,9}$/.test(nameOrId) ? nameOrId : rows.find(([name]) => name === nameOrId)?.[2];
  if (id !== undefined) return Number(id);
  throw new Problem(
    'config',
    `The sandbox's image has no ${kind} ${JSON.stringify(nameOrId.slice(0, 100))}.`,
    'Add it to the image, correct remoteUser in devcontainer.json, or name another image in .belay/config.json.',
  );
}

function freeName(rows: string[][], id: number): string {
  return rows.some(([name]) => name === 'belay') ? `belay${id}` : 'belay';
}

export interface ImageFacts {
  /** The path of its Node, if it has one that can run the guest. */
  node?: string;
  /** Its USER, or ''. */
  user: string;
  variables: Record<string, string>;
  /** The folders that it declares with VOLUME. */
  volumes: string[];
  labels?: Record<string, string>;
  /** The lines of /etc/passwd and /etc/group, split into fields. */
  users: string[][];
  groups: string[][];
  /** The homes and tool caches that exist and that any user can reach. */
  folders: Map<string, { owner: number; openToAll: boolean }>;
}

/** Variables that name a folder in which a tool must write. */
const CACHE_VARIABLES = [
  ...['CARGO_HOME', 'GOPATH', 'GOCACHE', 'GOMODCACHE', 'GEM_HOME', 'BUNDLE_APP_CONFIG'],
  ...['GRADLE_USER_HOME', 'COMPOSER_HOME', 'NUGET_PACKAGES', 'DOTNET_CLI_HOME', 'NPM_CONFIG_CACHE', 'PNPM_HOME'],
  ...['YARN_CACHE_FOLDER', 'PIP_CACHE_DIR', 'UV_CACHE_DIR', 'POETRY_CACHE_DIR', 'DENO_DIR', 'XDG_CACHE_HOME'],
];

/** A shell script that reports an image's users, folders and Node, for `readProbe`. */
export const PROBE = `folder() { about=$(ls -ldnL "$1" 2>/dev/null) && set -- "$1" $about && echo "folder $2:$4:$1"; }
set -f
node -p '"node " + (parseInt(process.versions.node, 10) >= 18 ? process.execPath : "")' 2>/dev/null
[ -r /etc/passwd ] && while IFS=: read -r name word id group about home shell || [ -n "$name" ]; do
  echo "user $name:$word:$id:$group:$about:$home:$shell"; folder "$home"
done </etc/passwd
[ -r /etc/group ] && while read -r line || [ -n "$line" ]; do echo "group $line"; done </etc/group
for cache in ${CACHE_VARIABLES.map((name) => `"$${name}"`).join(' ')}; do [ -z "$cache" ] || folder "$cache"; done
true`;

export function readProbe(report: string): Pick<ImageFacts, 'node' | 'users' | 'groups' | 'folders'> {
  const lines = (kind: string): string[] =>
    report.split('\n').flatMap((line) => (line.startsWith(`${kind} `) ? [line.slice(kind.length + 1)] : []));
  const rows = (kind: string): string[][] => lines(kind).map((line) => line.split(':'));
  return {
    node: lines('node').find((path) => path.startsWith('/')),
    users: rows('user').filter(([, , id = '']) => /^\d+$/.test(id)),
    groups: rows('group').filter(([, , id = '']) => /^\d+$/.test(id)),
    folders: new Map(
      rows('folder')
        .filter(([mode = '']) => mode.startsWith('d'))
        .map(([mode = '', owner, ...path]) => [path.join(':'), { owner: Number(owner), openToAll: mode[8] === 'w' }]),
    ),
  };
}

/** Variables from their `NAME=value` form. */
export function variablesOf(pairs: string[]): Record<string, string> {
  return Object.fromEntries(pairs.map((pair) => [pair.replace(/=.*/s, ''), pair.replace(/^[^=]*=?/, '')]));
}
