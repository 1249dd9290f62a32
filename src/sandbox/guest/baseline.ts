import { execFile } from 'node:child_process';
import { existsSync, lstatSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { messageOf } from '../../base/problem';
import { GuestError } from '../sandbox';
import { commandEnvironment, findProgram, GIT_IDENTITY } from './environment';
import { findObstacle } from './files';

/**
 * The files of a new `.git`. `git init` is not used, since its result depends on the image's git version and config.
 */
const SETTINGS = {
  HEAD: 'ref: refs/heads/main\n',
  config: '[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n[gc]\n\tauto = 0\n',
  // Outranks the project's attributes, so that a checkout or a stash in the sandbox gives back the very same bytes.
  'info/attributes': '* -text -filter -ident -working-tree-encoding\n',
};

const MESSAGE = 'The project as Belay received it';

/**
 * The script of `purgeFromGit`, which reads NUL-terminated paths from stdin. It builds a new repository in `.git/next`
 * and deletes the old one, so that no stash, reflog or stray object survives.
 */
const PURGE = `set -e
git reset -q
git update-index --force-remove -z --stdin
id=$(git commit-tree -m '${MESSAGE}' "$(git write-tree)")
mkdir -p .git/next/objects/pack .git/next/refs/heads
echo $id | git pack-objects -q --revs --window=0 .git/next/objects/pack/pack
echo $id >.git/next/refs/heads/main
mv .git/index .git/config .git/info .git/next
find .git -mindepth 1 -maxdepth 1 ! -name next -exec rm -rf {} +
mv .git/next/* .git
rmdir .git/next
echo '${SETTINGS.HEAD.trim()}' >.git/HEAD`;

const GIT_OPTIONS = [
  // The user is waiting, and compression would take most of the time.
  'core.looseCompression=0',
  // A reflog would keep a seed's commit, and with it the files that the user has since removed.
  'core.logAllRefUpdates=false',
  // Otherwise git leaves out names that are only a danger on Windows or macOS, such as `git~1`.
  'core.protectNTFS=false',
  'core.protectHFS=false',
].flatMap((option) => ['-c', option]);

/**
 * Creates a repository in the copy, with one commit of `paths`. A repository that already has a commit is left alone.
 */
export async function commitBaseline(root: string, paths: string[]): Promise<void> {
  const repository = `${root}/.git`;
  if (!(await succeeds(git(root, ['--version'])))) return;
  if (existsSync(repository) && (await succeeds(git(root, ['rev-parse', '--verify', 'HEAD'])))) return;
  rmSync(repository, { recursive: true, force: true });
  for (const folder of ['info', 'objects/info', 'objects/pack', 'refs/heads', 'refs/tags'])
    mkdirSync(`${repository}/${folder}`, { recursive: true });
  for (const [name, text] of Object.entries(SETTINGS)) writeFileSync(`${repository}/${name}`, text);
  await commit(root, paths);
}

/**
 * Replaces a seed's commit with one that has the current content of the `changed` paths. Objects that only the old
 * commit used are pruned, because the user may have removed a secret. That is cheap, since a seed's objects are loose
 * and not packed.
 */
export async function amendBaseline(root: string, changed: string[]): Promise<void> {
  if (changed.length === 0 || !existsSync(`${root}/.git`)) return;
  await git(root, ['update-index', '--force-remove', '-z', '--stdin'], changed);
  await commit(root, changed);
  await git(root, ['prune', '--expire=now']);
}

/**
 * Replaces the history with a single commit: the last commit without `paths`. Uncommitted work stays uncommitted. If
 * the agent has broken the repository, it is replaced by a new one with a commit of `allPaths`.
 */
export async function purgeFromGit(root: string, paths: string[], allPaths: string[]): Promise<void> {
  if (!existsSync(`${root}/.git`)) return;
  const options = { cwd: root, env: commandEnvironment(), timeout: 120_000 };
  if (await succeeds(run('/bin/sh', ['-c', PURGE], options, paths))) return;
  rmSync(`${root}/.git`, { recursive: true, force: true });
  await commitBaseline(root, allPaths);
}

/** Adds those of `paths` that are files or links to the index, and makes the index the branch's only commit. */
async function commit(root: string, paths: string[]): Promise<void> {
  const folders = new Set<string>();
  const present = paths.filter((path) => {
    const stats = findObstacle(root, path, folders)
      ? undefined
      : lstatSync(`${root}/${path}`, { throwIfNoEntry: false });
    return stats?.isFile() || stats?.isSymbolicLink();
  });
  // Sorted for speed: in any other order, git shifts part of its index for each file.
  await git(root, ['update-index', '--add', '--replace', '-z', '--stdin'], present.sort());
  const tree = await git(root, ['write-tree']);
  await git(root, ['update-ref', 'HEAD', await git(root, ['commit-tree', '-m', MESSAGE, tree])]);
}

/** Runs git on the copy's repository, without the config and `GIT_*` variables of the image or the project. */
async function git(root: string, args: string[], input: string[] = []): Promise<string> {
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('GIT_'))),
    ...GIT_IDENTITY,
    GIT_DIR: '.git',
    GIT_CONFIG_NOSYSTEM: '1',
    HOME: undefined,
    XDG_CONFIG_HOME: undefined,
    TZ: 'UTC',
  };
  try {
    return await run(findProgram('git') ?? 'git', [...GIT_OPTIONS, ...args], { cwd: root, env }, input);
  } catch (error) {
    // The message is the command line, followed by what git printed.
    const cause = messageOf(error).replace(/^.*\n/, '').trim();
    throw new GuestError('GIT_FAILED', `git ${args[0]} failed: ${cause}`);
  }
}

/** Runs a program with the NUL-terminated `paths` as its input, and returns its output. */
async function run(
  program: string,
  args: string[],
  options: { cwd: string; env: NodeJS.ProcessEnv; timeout?: number },
  paths: string[],
): Promise<string> {
  const running = promisify(execFile)(program, args, options);
  running.child.stdin?.on('error', () => undefined).end(paths.map((path) => `${path}\0`).join(''));
  return (await running).stdout.trim();
}

function succeeds(work: Promise<unknown>): Promise<boolean> {
  return work.then(
    () => true,
    () => false,
  );
}
