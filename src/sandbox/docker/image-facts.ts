import type Docker from 'dockerode';
import { Problem } from '../../base/problem';
import { engineMessage } from './engine';
import { remember } from './memo';
import { runScript } from './run-script';

export interface ImageFacts {
  /** The path of its Node, if it has one that can run the guest. */
  node?: string;
  /** Its USER, or ''. */
  user: string;
  variables: Record<string, string>;
  /** The lines of /etc/passwd and /etc/group, split into fields. */
  users: string[][];
  groups: string[][];
  /** The homes and tool caches that exist and that any user can reach. */
  folders: Map<string, { owner: number; openToAll: boolean }>;
}

/** Variables that name a folder in which a tool must write. */
export const CACHE_VARIABLES = [
  ...['CARGO_HOME', 'GOPATH', 'GOCACHE', 'GOMODCACHE', 'GEM_HOME', 'BUNDLE_APP_CONFIG', 'MAVEN_CONFIG'],
  ...['GRADLE_USER_HOME', 'COMPOSER_HOME', 'NUGET_PACKAGES', 'DOTNET_CLI_HOME', 'NPM_CONFIG_CACHE', 'PNPM_HOME'],
  ...['YARN_CACHE_FOLDER', 'PIP_CACHE_DIR', 'UV_CACHE_DIR', 'POETRY_CACHE_DIR', 'DENO_DIR', 'XDG_CACHE_HOME'],
];

const PROBE = `folder() { about=$(ls -ldnL "$1" 2>/dev/null) && set -- "$1" $about && echo "folder $2:$4:$1"; }
set -f
node -p '"node " + (parseInt(process.versions.node, 10) >= 18 ? process.execPath : "")' 2>/dev/null
[ -r /etc/passwd ] && while IFS=: read -r name word id group about home shell || [ -n "$name" ]; do
  echo "user $name:$word:$id:$group:$about:$home:$shell"; folder "$home"
done </etc/passwd
[ -r /etc/group ] && while read -r line || [ -n "$line" ]; do echo "group $line"; done </etc/group
for cache in ${CACHE_VARIABLES.map((name) => `"$${name}"`).join(' ')}; do [ -z "$cache" ] || folder "$cache"; done
true`;

/** Looks inside an image, once per engine. `name` is for messages. */
export async function imageFacts(
  docker: Docker,
  imageId: string,
  name: string,
  signal: AbortSignal,
): Promise<ImageFacts> {
  const probe = (): Promise<string> =>
    runScript(docker, { imageId, text: PROBE, user: '65534:65534' }, signal).catch((error: unknown) => {
      signal.throwIfAborted();
      throw new Problem(
        'sandbox_failed',
        `Belay could not run a shell in the image ${name}: ${engineMessage(error)}`,
        "Choose a Linux image that has /bin/sh and is built for your engine's processor.",
      );
    });
  const [{ Config }, report] = await Promise.all([
    docker.getImage(imageId).inspect(),
    remember(docker, imageId + PROBE, probe),
  ]);
  const lines = (kind: string): string[] =>
    report.split('\n').flatMap((line) => (line.startsWith(`${kind} `) ? [line.slice(kind.length + 1)] : []));
  const rows = (kind: string): string[][] => lines(kind).map((line) => line.split(':'));
  return {
    node: lines('node').find((path) => path.startsWith('/')),
    user: Config.User ?? '',
    variables: Object.fromEntries(
      (Config.Env ?? []).map((pair) => [pair.replace(/=.*/s, ''), pair.replace(/^[^=]*=?/, '')]),
    ),
    users: rows('user').filter(([, , id = '']) => /^\d+$/.test(id)),
    groups: rows('group').filter(([, , id = '']) => /^\d+$/.test(id)),
    folders: new Map(
      rows('folder')
        .filter(([mode = '']) => mode.startsWith('d'))
        .map(([mode = '', owner, ...path]) => [path.join(':'), { owner: Number(owner), openToAll: mode[8] === 'w' }]),
    ),
  };
}
