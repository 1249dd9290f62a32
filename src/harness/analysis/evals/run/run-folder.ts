import { existsSync, mkdirSync, readdirSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { replaceFile } from '../../../../base/files/write-file';
import { Problem, toProblem } from '../../../../base/problem';
import { environmentKeys } from '../../../environment/plan/config-keys';
import { ownPromptFile } from '../../../features/instructions/instruction-files';
import { budgetKeys } from '../../../llm/budget/limits';
import type { Settings } from '../../../protocol/settings';
import { ConfigFiles } from '../../../store/config/config-files';
import { openStore, storePaths } from '../../../store/home';
import { acquireLock, lockHolder } from '../../../store/lock';
import { storeId } from '../../../store/sandboxes';
import { telemetryKeys } from '../../telemetry/feature';
import type { EvalHost } from './case-session';
import type { Configuration } from './configurations';

/*
 * A run lives in `evals/<time>-<key>/` of the user's store. Each configuration has a store of its own in there, so its
 * sessions stay out of the user's session lists and do not get the user's instructions, memory, hooks or MCP servers.
 */

const KEPT_RUNS = 20;
const SWEEP_MS = 120_000;
const FINISHED = 'finished';
/** The name of a marker file for a run that needs no container engine. Its clean-up then ignores a missing engine. */
const LOCAL = 'local';

export interface RunFolder {
  path: string;
  projects: string;
  /** Makes the store of the configuration with this index. */
  store(index: number, configuration: Pick<Configuration, 'systemPrompt' | 'instructions'>): Promise<string>;
  /** Marks the run as finished, so that no later run resumes it. */
  finish(): void;
  /** Removes the run's sandboxes and releases the folder. Returns whether all of them could be removed. */
  close(): Promise<boolean>;
}

/** Returns whether any of these settings needs a container engine. Throws a Problem if what runs their sandboxes does not answer. */
export async function requireEngines(host: EvalHost, settings: Settings[]): Promise<boolean> {
  const { backend } = host.optionsFor(host.home);
  const chosen = new Set(settings.map(({ sandbox }) => backend.info(sandbox)));
  for (const { name } of chosen) await backend.describe(name, host.signal);
  return [...chosen].some(({ capabilities }) => capabilities.engine);
}

/**
 * Opens and locks the folder of the last run with this `key` if that is unfinished, or else a new folder. It also
 * cleans up after other runs, and deletes all but the newest `KEPT_RUNS`.
 */
export async function openRunFolder(
  host: EvalHost,
  key: string,
  { fresh, needsEngine }: { fresh: boolean; needsEngine: boolean },
): Promise<RunFolder> {
  openStore(host.home);
  const last = runFolders(host.home).find((folder) => folder.endsWith(`-${key}`));
  const unfinished = last !== undefined && !existsSync(join(last, FINISHED)) ? last : undefined;
  const name = `${new Date().toISOString().replace(/\D/g, '')}-${key}`;
  const path = unfinished && !fresh ? unfinished : join(host.home, 'evals', name);
  mkdirSync(path, { recursive: true, mode: 0o700 });
  const lock = await acquireLock(join(path, 'lease'), 0);
  if ('holder' in lock)
    throw new Problem(
      'session_busy',
      `This eval is running already, in process ${lock.holder.pid}.`,
      'Wait for it (in a terminal: --fresh starts another).',
    );
  if (!needsEngine) replaceFile(join(path, LOCAL), '');
  await cleanUpRun(host, path);
  for (const [age, other] of runFolders(host.home).entries()) {
    if (lockHolder(join(other, 'lease'))) continue;
    // A run leaves its projects behind only if it was killed or its clean-up failed.
    const isCleanedUp = !existsSync(join(other, 'projects')) || (await cleanUpRun(host, other));
    if (isCleanedUp && age >= KEPT_RUNS) rmSync(other, { recursive: true, force: true });
  }
  mkdirSync(join(path, 'projects'), { recursive: true });
  return {
    path,
    projects: join(path, 'projects'),
    store: (index, configuration) =>
      makeStore(join(path, 'stores', String(index)), host.optionsFor(host.home).config, configuration),
    finish: () => replaceFile(join(path, FINISHED), ''),
    close: () => cleanUpRun(host, path).finally(() => lock.release()),
  };
}

/** Finds the eval store that has a session whose id starts with `id`. */
export function storeOfAttempt(home: string, id: string): string | undefined {
  return runFolders(home)
    .flatMap((folder) => pathsIn(join(folder, 'stores')))
    .find((store) =>
      pathsIn(storePaths.sessions(store)).some((each) => each.startsWith(storePaths.session(store, id))),
    );
}

async function makeStore(
  store: string,
  config: ConfigFiles,
  { systemPrompt, instructions }: Pick<Configuration, 'systemPrompt' | 'instructions'>,
): Promise<string> {
  openStore(store);
  const { home } = config;
  const keys = { ...budgetKeys, ...environmentKeys, ...telemetryKeys };
  const { prices, limits, runtimeImage, localPaths, kubernetes, telemetry } = await config.user(keys);
  const inherited = { prices, limits, runtimeImage, localPaths, kubernetes, telemetry };
  replaceFile(storePaths.config(store), JSON.stringify(inherited));
  if (systemPrompt) replaceFile(ownPromptFile(store), systemPrompt);
  if (instructions) replaceFile(join(store, 'AGENTS.md'), instructions);
  // Link to the user's spending ledger, so that attempts count toward the user's daily cost and its limit.
  const ledgerOf = (owner: string): string => dirname(storePaths.ledger(owner, 'any'));
  mkdirSync(ledgerOf(home), { recursive: true, mode: 0o700 });
  if (!statSync(ledgerOf(store), { throwIfNoEntry: false })) {
    rmSync(ledgerOf(store), { force: true });
    symlinkSync(ledgerOf(home), ledgerOf(store), 'junction');
  }
  return store;
}

/** Removes a run's sandboxes, setup caches and temporary projects. On failure it warns and returns false. */
async function cleanUpRun(host: EvalHost, folder: string): Promise<boolean> {
  try {
    for (const store of pathsIn(join(folder, 'stores')).filter((each) => existsSync(storePaths.id(each)))) {
      const { backend } = host.optionsFor(store);
      const options = { measure: false, signal: AbortSignal.timeout(SWEEP_MS) };
      const unlessUnneeded = (error: unknown): void => {
        if (!existsSync(join(folder, LOCAL)) || !toProblem(error).code.startsWith('engine_')) throw error;
      };
      const resources = await backend.cleanup?.resources(storeId(store), options).catch(unlessUnneeded);
      for (const { sessionId } of resources ?? []) await backend.remove(sessionId);
      await backend.cleanup
        ?.prune(storeId(store), { ...options, before: Infinity, dryRun: false })
        .catch(unlessUnneeded);
    }
    rmSync(join(folder, 'projects'), { recursive: true, force: true });
    return true;
  } catch (error) {
    host.warn(`An eval's sandboxes could not be removed; the next eval tries again. ${toProblem(error).message}`);
    return false;
  }
}

/** The folders of all runs, newest first. */
export function runFolders(home: string): string[] {
  return pathsIn(join(home, 'evals'))
    .filter((folder) => /[\\/]\d{17}-\w+$/.test(folder))
    .sort()
    .reverse();
}

function pathsIn(folder: string): string[] {
  return existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];
}
