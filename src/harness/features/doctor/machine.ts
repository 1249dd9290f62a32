import { execFile } from 'node:child_process';
import { rmSync, statfsSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { findHostProgram } from '../../../base/files/host-programs';
import { Problem } from '../../../base/problem';
import { openProvider } from '../../llm/providers/open-provider';
import type { KeySource } from '../../llm/providers/provider';
import { parseModel } from '../../protocol/providers';
import type { Settings } from '../../protocol/settings';
import { formatBytes } from '../../protocol/wording';
import { cleanUpKeys, requireStoreSpace } from '../../session/clean-up';
import { ConfigFiles } from '../../store/config/config-files';
import { storeSize } from '../../store/disk-space';
import { openStore, storeFailure } from '../../store/home';

/** What was found, in words. A check that fails throws a Problem. */
export type Outcome = string | { status: 'warning' | 'unused'; detail: string; nextStep?: string };

const OLDEST_NODE = 20;
const LITTLE_SPACE = 1024 ** 3;

export function checkNode(version: string): Outcome {
  if (parseInt(version, 10) >= OLDEST_NODE) return `Node ${version}`;
  throw new Problem('config', `Node ${version} is too old.`, `Install Node ${OLDEST_NODE} or later.`);
}

export async function checkStore(files: ConfigFiles): Promise<Outcome> {
  const { home } = files;
  openStore(home);
  const probe = join(home, `probe-${process.pid}`);
  try {
    writeFileSync(probe, 'probe');
    rmSync(probe);
  } catch (error) {
    throw storeFailure(`write to ${home}`, error);
  }
  const config = await files.user(cleanUpKeys).catch(() => undefined);
  if (config) requireStoreSpace(home, config.storeLimitGb);
  const { bavail, bsize } = statfsSync(home);
  const detail = `${home} is writable and holds ${formatBytes(storeSize(home))}, with ${formatBytes(bavail * bsize)} free.`;
  if (bavail * bsize >= LITTLE_SPACE) return detail;
  return { status: 'warning', detail, nextStep: 'Run "belay gc", free some space, or move the store with BELAY_HOME.' };
}

export async function checkGit(env: NodeJS.ProcessEnv): Promise<Outcome> {
  const git = findHostProgram('git', env);
  const options = { env: git?.env, cwd: homedir(), timeout: 10_000, windowsHide: true };
  const version = git && (await promisify(execFile)(git.file, ['--version'], options).catch(() => undefined));
  if (version) return version.stdout.trim();
  const detail = 'git does not run, so Belay cannot see a switch of branch, or which files are tracked.';
  return { status: 'warning', detail, nextStep: 'Install git, and put it on the PATH.' };
}

export async function checkModel(settings: Settings, keys: KeySource): Promise<Outcome> {
  await openProvider(settings, keys);
  const key = await keys.get(parseModel(settings.model).provider.id);
  return `${settings.model}, ${key ? 'with a key' : 'which needs no key'}. No request was sent.`;
}
