import { execFile } from 'node:child_process';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { errorCode } from '../../../problem';
import { GuestError } from '../../sandbox';
import { commandEnvironment, findProgram } from '../shell/environment';
import { blobId, indexEntry, indexFile, packEntry, packFile, type StoredFile } from './git-formats';

/** Outranks the project's attributes, so that a checkout or a stash in the sandbox gives back the very same bytes. */
const RAW_BYTES = '* -text -filter -ident -working-tree-encoding\n';
const PACK_BYTES = 32 * 1024 * 1024;
const PACK_FILES = 20_000;

/** Gives the copy a repository with one commit of `files`. One that already has a commit is left as it is. */
export async function commitBaseline(root: string, files: Iterable<StoredFile>): Promise<void> {
  if (!findProgram('git')) return;
  if (await git(root, ['rev-parse', '--verify', 'HEAD']).catch(() => '')) return;
  rmSync(`${root}/.git`, { recursive: true, force: true });
  await git(root, ['-c', 'init.defaultBranch=main', 'init', '--quiet', '--template=']);
  await git(root, ['config', 'gc.auto', '0']);

  mkdirSync(`${root}/.git/info`, { recursive: true });
  writeFileSync(`${root}/.git/info/attributes`, RAW_BYTES);
  await addFiles(root, files);

  const tree = await git(root, ['-c', 'core.compression=0', 'write-tree']);
  const commit = await git(root, ['commit-tree', '--no-gpg-sign', '-m', 'The project as Belay received it', tree]);
  await git(root, ['update-ref', 'HEAD', commit]);
}

/** Hands git whole packs and a finished index, since `git add` spends most of its time on each file's overhead. */
async function addFiles(root: string, files: Iterable<StoredFile>): Promise<void> {
  const index: Buffer[] = [];
  const packed = new Set<string>();
  let pack: Buffer[] = [];
  let bytes = 0;
  const flush = async (): Promise<void> => {
    if (pack.length > 0) await git(root, ['-c', 'core.fsync=none', 'index-pack', '--stdin'], packFile(pack));
    [pack, bytes] = [[], 0];
  };
  for (const file of files) {
    const id = blobId(file.bytes);
    if (!packed.has(id.toString('hex'))) pack.push(packEntry(file.bytes));
    packed.add(id.toString('hex'));
    bytes += file.bytes.length;
    if (index.push(indexEntry(file, id)) % PACK_FILES === 0 || bytes > PACK_BYTES) await flush();
  }
  await flush();
  writeFileSync(`${root}/.git/index`, indexFile(index));
}

function git(root: string, parameters: string[], input?: Buffer): Promise<string> {
  return new Promise((resolve, reject) => {
    const options = {
      cwd: root,
      env: { ...commandEnvironment(), GIT_DEFAULT_HASH: 'sha1' },
      maxBuffer: 64 * 1024 * 1024,
    };
    const child = execFile('git', parameters, options, (error, stdout, stderr) => {
      if (error) reject(new GuestError(errorCode(error) ?? 'GIT_FAILED', `git failed: ${stderr || error.message}`));
      else resolve(stdout.trim());
    });
    // The exit status tells why git stopped reading.
    child.stdin?.on('error', () => undefined).end(input);
  });
}
