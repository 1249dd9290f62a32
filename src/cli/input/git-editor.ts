import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findHostProgram } from '../../base/files/host-programs';
import { removeFolder } from '../../base/files/write-file';
import { Problem } from '../../base/problem';

/** Lets the user edit a text in the editor that git would open in `root`. Editors choose their syntax by `fileName`. */
export function editInGitEditor(root: string, fileName: string, text: string): string {
  const git = findHostProgram('git', process.env);
  const folder = mkdtempSync(join(tmpdir(), 'belay-'));
  const file = join(folder, fileName);
  try {
    writeFileSync(file, `${text}\n`);
    // This opens any file, and leaves it to git to choose the editor and to start it on each platform.
    const args = ['config', '--file', file, '--edit'];
    const status = git && spawnSync(git.file, args, { cwd: root, env: git.env, stdio: [0, 2, 2] }).status;
    if (status !== 0)
      throw new Problem(
        'git_failed',
        "Git's editor failed, so nothing was changed.",
        'Choose one with "git config --global core.editor NAME".',
      );
    return readFileSync(file, 'utf8').replaceAll('\r\n', '\n').replace(/\n$/, '');
  } finally {
    removeFolder(folder);
  }
}
