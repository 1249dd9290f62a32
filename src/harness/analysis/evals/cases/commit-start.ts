import { createWriteStream, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { FileEntry } from '../../../../base/files/entry';
import { describeObjects, readObjects, type GitEntry } from '../../../../base/git/objects';
import { asInput, GitError, orElse, splitOutput, type Git } from '../../../../base/git/run';
import { Problem } from '../../../../base/problem';
import { readOnlyGit } from '../../../workspace/live/git';

/** A case's starting point in a repository on this machine. */
export interface CommitStart {
  repository: string;
  commit: string;
}

const KINDS: Record<string, FileEntry['kind']> = { '100755': 'executable', '120000': 'link' };

/** The commit's files, without submodules, each with its size. */
export async function entriesAt(start: CommitStart): Promise<(GitEntry & { size: number })[]> {
  const git = readOnlyGit(start.repository);
  const [found] = await describeObjects(git, [`${start.commit}^{commit}`]).catch(orElse([]));
  if (!found) throw lacking(start, 'it does not have that commit');
  const rows = splitOutput(await git.text(['ls-tree', '-r', '-z', '--long', '--full-tree', start.commit]), '\0');
  return rows.flatMap((row) => {
    const [, mode = '', id = '', size, path] = /^(\d+) blob (\w+) +(\w+)\t(.*)$/s.exec(row) ?? [];
    return path === undefined ? [] : { path, mode, id, size: Number(size) };
  });
}

/** The content of these entries, by path. */
export async function readEntries(
  start: CommitStart,
  entries: GitEntry[],
): Promise<Map<string, { kind: FileEntry['kind']; bytes: Buffer }>> {
  const contents = new Map<string, Buffer>();
  const ids = [...new Set(entries.map(({ id }) => id))];
  for await (const { id, bytes } of readObjects(readOnlyGit(start.repository), ids)) contents.set(id, bytes);
  return new Map(
    entries.map(({ path, mode, id }) => {
      const bytes = contents.get(id);
      if (!bytes) throw lacking(start, `it lacks a version of ${path}`);
      return [path, { kind: KINDS[mode] ?? 'file', bytes }];
    }),
  );
}

/**
 * Gives the new repository at `root` the commit as its `main`, with its ancestors and their tags. No other object enters, so
 * nothing there can tell what came later.
 */
export async function writeHistory(root: string, own: Git, start: CommitStart): Promise<void> {
  const { repository, commit } = start;
  const source = readOnlyGit(repository);
  const inGit = (...names: string[]): string => join(root, '.git', ...names);
  if (commit.length > 40)
    writeFileSync(inGit('config'), '[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n');
  try {
    const tags = await source.text([
      'for-each-ref',
      `--merged=${commit}`,
      '--format=%(objectname) %(refname)',
      'refs/tags',
    ]);
    const tips = [commit, ...splitOutput(tags).map((line) => line.slice(0, commit.length))];
    const pack = inGit('objects', 'pack', 'pack-history.pack');
    mkdirSync(inGit('objects', 'pack'));
    await pipeline(
      source.stream(['pack-objects', '--revs', '--stdout', '--delta-base-offset', '--quiet'], asInput(tips)),
      createWriteStream(pack),
    );
    if ((await source.text(['rev-parse', '--is-shallow-repository'])).trim() === 'true')
      writeFileSync(inGit('shallow'), await source.text(['rev-list', '--max-parents=0', commit]));
    writeFileSync(inGit('packed-refs'), `${commit} refs/heads/main\n${tags}`);
    await own.text(['index-pack', pack]);
    await own.text(['read-tree', 'HEAD']);
  } catch (error) {
    throw error instanceof GitError ? lacking(start, error.message) : error;
  }
}

function lacking({ repository, commit }: CommitStart, cause: string): Problem {
  return new Problem(
    'config',
    `A case starts at ${commit.slice(0, 10)} of the repository ${repository}, and ${cause}.`,
    'Fetch its whole history, or correct "repository" in case.json.',
  );
}
