import { execFile } from 'node:child_process';
import { rmSync } from 'node:fs';
import { errorCode } from '../../../problem';
import { GuestError } from '../../sandbox';
import { commandEnvironment, findProgram } from '../shell/environment';

/** Gives the copy a repository with one commit of `paths`. One that already has a commit is left as it is. */
export async function commitBaseline(root: string, paths: string[]): Promise<void> {
  if (!findProgram('git')) return;
  if (await git(root, ['rev-parse', '--verify', 'HEAD']).catch(() => '')) return;
  rmSync(`${root}/.git`, { recursive: true, force: true });
  await git(root, ['-c', 'init.defaultBranch=main', 'init', '--quiet', '--template=']);
  await git(root, ['config', 'gc.auto', '0']);

  // From 2.37, git puts all the "big" files of one call in one pack, which is far quicker than a file per object.
  const [, major = 0, minor = 0] = (/(\d+)\.(\d+)/.exec(await git(root, ['version'])) ?? []).map(Number);
  const packed = major > 2 || minor >= 37 ? ['-c', 'core.bigFileThreshold=1'] : [];
  const add = ['-c', 'core.compression=0', '-c', 'core.safecrlf=false', 'update-index', '--add', '--remove'];
  await git(root, [...packed, ...add, '-z', '--stdin'], paths.sort().join('\0'));

  const tree = await git(root, ['write-tree']);
  const commit = await git(root, ['commit-tree', '--no-gpg-sign', '-m', 'The project as Belay received it', tree]);
  await git(root, ['update-ref', 'HEAD', commit]);
}

function git(root: string, parameters: string[], input = ''): Promise<string> {
  return new Promise((resolve, reject) => {
    const options = { cwd: root, env: commandEnvironment(), maxBuffer: 64 * 1024 * 1024 };
    const child = execFile('git', parameters, options, (error, stdout, stderr) => {
      if (error) reject(new GuestError(errorCode(error) ?? 'GIT_FAILED', `git failed: ${stderr || error.message}`));
      else resolve(stdout.trim());
    });
    // The exit status tells why git stopped reading.
    child.stdin?.on('error', () => undefined).end(input);
  });
}
