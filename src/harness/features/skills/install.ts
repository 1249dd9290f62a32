import { readFile, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { contains } from '../../../base/files/host-paths';
import { messageOf } from '../../../base/problem';
import { shellQuote } from '../../../sandbox/sandbox';
import { ToolRefusal, type ToolContext } from '../../agent/tool';
import { listFolder } from '../../store/config/markdown-files';
import type { Redactor } from '../../workspace/secrets/redactor';
import { withholdingOf } from '../../workspace/secrets/secret-files';
import type { Skill } from './list-skills';

const MAX_SKILL_BYTES = 16 * 1024 * 1024;

interface SkillFile {
  path: string;
  bytes: Buffer;
  executable: boolean;
}

/** Puts a skill of the user's in the sandbox, outside the project. Gives its folder there, and what was kept back. */
export async function installSkill(
  skill: Skill,
  redactor: Redactor,
  { sandbox, signal }: ToolContext,
): Promise<{ folder: string; skipped: string[] }> {
  const run = async (command: string): Promise<string> => {
    const options = { signal, onOutput: (): void => undefined };
    const { exitCode, head } = await sandbox.run({ command, timeoutMs: 30_000, background: false }, options);
    if (exitCode !== 0) throw new ToolRefusal(`The skill's files could not be put in the sandbox: ${head}`);
    return head.trim();
  };
  const { files, skipped } = await readFiles(skill, redactor);
  const folder = await run('mktemp -d "${TMPDIR:-/tmp}/skill-XXXXXX"');
  for (const { path, bytes } of files) await sandbox.writeFile(`${folder}/${path}`, bytes);
  const programs = files.filter(({ executable }) => executable).map(({ path }) => shellQuote(`${folder}/${path}`));
  if (programs.length > 0) await run(`chmod +x ${programs.join(' ')}`);
  return { folder, skipped };
}

/** A skill is often a stranger's work, so its links must stay within it. */
async function readFiles(
  { place, folder }: Skill,
  redactor: Redactor,
): Promise<{ files: SkillFile[]; skipped: string[] }> {
  const files: SkillFile[] = [];
  const skipped: string[] = [];
  const skip =
    (what: string) =>
    (error: unknown): undefined =>
      void skipped.push(`${what} (${messageOf(error)})`);
  let room = MAX_SKILL_BYTES;
  const take = async (path: string): Promise<void> => {
    const [top, file] = await Promise.all([
      realpath(join(place.root, folder)),
      realpath(join(place.root, folder, path)),
    ]);
    if (!contains(top, file)) throw new Error('a link that leaves the skill');
    const stats = await stat(file);
    if (!stats.isFile()) throw new Error('not a regular file');
    if (stats.size > room) throw new Error(`past the limit of ${MAX_SKILL_BYTES / 1024 / 1024} MiB`);
    const bytes = await readFile(file);
    const text = bytes.toString();
    const isSecret = withholdingOf({ path, bytes, isTracked: false }) || redactor.redact(text) !== text;
    if (isSecret) throw new Error('it holds a secret');
    room -= bytes.length;
    files.push({ path, bytes, executable: (stats.mode & 0o100) !== 0 || text.startsWith('#!') });
  };
  for (const path of (await listFolder(place, folder, { deep: true }).catch(skip('all files'))) ?? [])
    await take(path).catch(skip(path));
  return { files, skipped };
}
