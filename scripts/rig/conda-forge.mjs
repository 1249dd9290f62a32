import { join } from 'node:path';
import { exclusively, installedOnce } from './cache.mjs';
import { findProgram, run } from './programs.mjs';

export const actionlintProgram = () => programOf('actionlint', '1.7.12');
export const ffmpegProgram = () => programOf('ffmpeg', '6');
export const ghProgram = () => programOf('gh', '2.98');
export const gitLfsProgram = () => programOf('git-lfs', '3.3');

/** Installs conda-forge's `packages` in `prefix`. Installs take turns: two at once damage micromamba's own cache. */
export async function condaInstall(prefix, packages, { flags = [], env } = {}) {
  const micromamba = findProgram('micromamba');
  if (!micromamba)
    throw new Error(`Missing: micromamba, which installs ${packages.join(', ')}. Put it on your PATH and try again.`);
  const args = ['create', '--yes', '--prefix', prefix, ...flags, '--channel', 'conda-forge', ...packages];
  await exclusively('micromamba', () => run(micromamba, args, { env: { ...process.env, ...env } }));
}

/** The folder of the cache that holds a package of conda-forge's. */
export function condaFolder(name, spec, options) {
  return installedOnce(name, `Installing ${name} from conda-forge`, (folder) => condaInstall(folder, [spec], options));
}

/** The path of a program: the user's own, else conda-forge's. */
async function programOf(name, leastVersion) {
  return findProgram(name) ?? join(await condaFolder(name, `${name}>=${leastVersion}`), 'bin', name);
}
