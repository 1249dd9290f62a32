import { readFileSync } from 'node:fs';
import { basename, join, posix } from 'node:path';
import dockerignore from '@balena/dockerignore';
import { decodeText } from '../../../../base/files/encoding';
import { hashBytes } from '../../../../base/files/entry';
import { Problem } from '../../../../base/problem';
import { SANDBOX_ROOT, type BuildContext, type ImageBuild } from '../../../../sandbox/backend';
import { shellQuote } from '../../../../sandbox/sandbox';
import { BlobStore } from '../../../store/blobs';
import { storePaths } from '../../../store/home';
import { decodeIgnoreFile } from '../../../workspace/live/ignore-files';
import type { EvalCase } from '../case';
import { readFiles } from '../case-content';

/** The project's volume hides what an image has at its place, so that is kept here and copied in at the start. */
export const HIDDEN_START = '/opt/belay-start';

export function startsUnderVolume({ workdir }: EvalCase): boolean {
  return `${workdir}/`.startsWith(`${SANDBOX_ROOT}/`);
}

/** The case's own image, with the folders that the sandbox's user must write in. Undefined if a named one will do. */
export async function caseBuild(evalCase: EvalCase, home: string, network: boolean): Promise<ImageBuild | undefined> {
  const { build, image, workdir, check, solution } = evalCase;
  const folders = [
    workdir,
    check.rewardFile && posix.dirname(check.rewardFile),
    ...[...check.files, ...(solution?.files ?? [])].map(({ to }) => to),
  ].flatMap((folder) => (folder && folder !== '/' ? [shellQuote(folder)] : []));
  if (!build && (folders.length === 0 || !image)) return undefined;
  const script = [
    `mkdir -p ${folders.join(' ')}`,
    `chown -hR 1000:1000 ${folders.join(' ')}`,
    ...(startsUnderVolume(evalCase) ? [`mkdir -p /opt`, `cp -a ${SANDBOX_ROOT} ${HIDDEN_START}`] : []),
  ].join(' && ');
  const own = build ? await dockerfileText(build.dockerfile) : `FROM ${image}`;
  return {
    dockerfile: `${evalCase.name}/${basename(build?.dockerfile ?? 'Dockerfile')}`,
    text: folders.length > 0 ? `${own}\n\nUSER 0\nRUN ${JSON.stringify(['/bin/sh', '-c', script])}\n` : own,
    args: {},
    folder: '',
    context: build && contextOf(build.context, home),
    network,
  };
}

async function dockerfileText(file: string): Promise<string> {
  const decoded = await decodeText(readFileSync(file));
  if (decoded) return decoded.text;
  throw new Problem('config', `${file} is not text.`, 'Save it as UTF-8.');
}

function contextOf(folder: string, home: string): BuildContext {
  const all = readFiles(folder);
  const patterns = decodeIgnoreFile(all.get('.dockerignore')?.bytes ?? Buffer.alloc(0)).split(/\r?\n/);
  const rules = dockerignore({ ignorecase: false }).add(patterns);
  const kept = [...all].filter(([path]) => !rules.ignores(path)).sort(([a], [b]) => (a < b ? -1 : 1));
  const blobs = new BlobStore(home);
  return {
    id: hashBytes(JSON.stringify(kept.map(([path, { kind, bytes }]) => [path, kind, hashBytes(bytes)]))),
    // A link's target has to be the content of a file.
    files: kept.map(([path, { kind, bytes }]) => ({
      path,
      kind,
      source: kind === 'link' ? storePaths.blob(home, blobs.put(bytes)) : join(folder, path),
    })),
  };
}
