import { execFile, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { commandEnvironment, findProgram } from '../shell/environment';
import {
  indexEntry,
  indexFile,
  indexName,
  readIndex,
  storeTrees,
  type IndexEntry,
  type StoredFile,
} from './git-formats';
import { GitPacks } from './git-packs';

/* The repository is written without git, which spends most of its time on its own start and on each file's overhead. */

const SETTINGS = {
  HEAD: 'ref: refs/heads/main\n',
  config: '[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n[gc]\n\tauto = 0\n',
  // Outranks the project's attributes, so that a checkout or a stash in the sandbox gives back the very same bytes.
  'info/attributes': '* -text -filter -ident -working-tree-encoding\n',
};

const MESSAGE = 'The project as Belay received it';

/** Takes paths, each ended by a NUL, as its input. A new folder leaves no stash, reflog or stray object behind. */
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

/** Gives the copy a repository with one commit of `files`. One that already has a commit is left as it is. */
export function commitBaseline(root: string, files: Iterable<StoredFile>): void {
  if (!findProgram('git') || hasCommit(root)) return;
  const repository = `${root}/.git`;
  rmSync(repository, { recursive: true, force: true });
  for (const folder of ['info', 'objects/info', 'objects/pack', 'refs/heads', 'refs/tags'])
    mkdirSync(`${repository}/${folder}`, { recursive: true });
  for (const [name, text] of Object.entries(SETTINGS)) writeFileSync(`${repository}/${name}`, text);
  commit(repository, [], files);
}

/**
 * Replaces a seed's commit by one in which the `changed` paths are gone or hold `files`. No object stays behind that
 * the new commit lacks: the user may have removed a secret.
 */
export function amendBaseline(root: string, changed: Set<string>, files: Iterable<StoredFile>): void {
  if (changed.size === 0 || !findProgram('git')) return;
  const repository = `${root}/.git`;
  const names = new Set([...changed].map(indexName));
  const kept = readIndex(readFileSync(`${repository}/index`)).filter(({ name }) => !names.has(name));
  commit(repository, kept, files);
}

/**
 * Leaves one commit, the last one less `paths`, so that uncommitted work stays uncommitted. This takes git, since the
 * agent may have used the repository. One that git cannot handle is replaced by a commit of `files`.
 */
export async function purgeFromGit(root: string, paths: string[], files: Iterable<StoredFile>): Promise<void> {
  if (!existsSync(`${root}/.git`)) return;
  const purge = promisify(execFile)('/bin/sh', ['-c', PURGE], {
    cwd: root,
    env: commandEnvironment(),
    timeout: 120_000,
  });
  purge.child.stdin?.on('error', () => undefined).end(paths.map((path) => `${path}\0`).join(''));
  await purge.catch(() => {
    rmSync(`${root}/.git`, { recursive: true, force: true });
    commitBaseline(root, files);
  });
}

function commit(repository: string, entries: IndexEntry[], files: Iterable<StoredFile>): void {
  const packs = new GitPacks(`${repository}/objects/pack`);
  for (const { id } of entries) packs.keep(id);
  for (const file of files) entries.push(indexEntry(file, packs.add('blob', file.bytes)));
  entries.sort((a, b) => (a.name < b.name ? -1 : 1));
  const tree = storeTrees(entries, (bytes) => packs.add('tree', bytes));
  const author = `Belay <belay@sandbox.invalid> ${Math.floor(Date.now() / 1000)} +0000`;
  const text = `tree ${tree}\nauthor ${author}\ncommitter ${author}\n\n${MESSAGE}\n`;
  const id = packs.add('commit', Buffer.from(text));
  packs.finish();
  writeFileSync(`${repository}/index`, indexFile(entries));
  writeFileSync(`${repository}/refs/heads/main`, `${id}\n`);
}

function hasCommit(root: string): boolean {
  if (!existsSync(`${root}/.git`)) return false;
  const options = { cwd: root, env: commandEnvironment(), stdio: 'ignore' as const, timeout: 30_000 };
  return spawnSync('git', ['rev-parse', '--verify', 'HEAD'], options).status === 0;
}
