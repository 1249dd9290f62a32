import { hostname } from 'node:os';
import { hashBytes } from '../../../base/files/entry';
import { isInstalled } from '../../../base/files/ignore-rules';
import { messageOf } from '../../../base/problem';
import type { CacheName } from '../../../sandbox/backend';
import type { Sandbox } from '../../../sandbox/sandbox';
import type { SessionEvent } from '../../protocol/events';
import { stateOf } from '../../workspace/state/workspace';
import type { EnvironmentJobs } from '../build-context';
import type { EnvironmentContext, Prepared } from '../context';
import type { Network } from '../network/network';
import { projectFiles } from './detect';
import { lastOutcome, runPhase, type Ending, type RunScript } from './phase';
import { setupScript, toolVariables } from './toolchain';

export interface Installation {
  sandbox: Sandbox;
  signal: AbortSignal;
  /** Makes whatever has changed among the reviewed files a pending change. */
  checkpoint(): Promise<void>;
}

export interface DependencyParts extends Installation {
  context: EnvironmentContext;
  prepared: Prepared;
  network: Network;
}

/**
 * Puts the project's dependencies in the copy, from the cache or by running `command`, unless it has them. The part of
 * the command that builds runs again for other source files than it last saw, unless the caller sees to that.
 */
export async function installDependencies(
  parts: DependencyParts,
  command: string,
  { builds = true } = {},
): Promise<void> {
  const { context, prepared, sandbox, signal } = parts;
  const { log, worker, root, home } = context.workspace;
  const { base, proposed, ignoreRules } = stateOf(context.workspace);
  const { plan, spec, backend } = prepared;
  await setToolVariables(parts, command);

  // From the user's own files: an agent that changes a lockfile has installed what it needs.
  const { lockfiles, manifests, build } = await worker.of<EnvironmentJobs>().run('setupInputs', base, command);
  const key = hashBytes(
    JSON.stringify([spec.image, spec.build?.text, spec.build?.args, spec.user, command, lockfiles]),
  );
  const history = log.all.slice(log.all.findLastIndex(({ type }) => type === 'copy_created'));
  // An install runs the project's scripts. Once the agent has had a hand in them, each host is asked about as usual.
  const isOpen = !prepared.isSetupConfined && proposed === base && !history.some(bringsAgentOrSecret);
  const earlier = lastOutcome(history, 'dependencies', key) ?? 'stopped';
  if (signal.aborted) return;
  if (earlier !== 'stopped') {
    // A failure is not repeated: the model has been told of it.
    const hasWorked = earlier === 'ok' || earlier === 'cached';
    if (build && builds && hasWorked && isBuildStale(history)) await runSetupStep(parts, 'build', build, isOpen);
    return;
  }

  const isNew = !history.some(touchesCopy);
  // Where the build cannot be told from the install, the result holds for these very source files only.
  const isAllBuild = build === command;
  const cache: CacheName = {
    project: cacheOwner(home, root),
    // Under the same ignore rules, no cached path can be one of the project's own files.
    key: hashBytes(JSON.stringify([key, manifests, isAllBuild && base, ignoreRules, plan.variables])),
  };
  const fits =
    isNew &&
    (proposed === base ||
      (!isAllBuild &&
        (await worker.of<EnvironmentJobs>().run('setupInputs', proposed, command)).manifests === manifests));
  const unlessStopped = (what: string) => (error: unknown) => {
    if (!signal.aborted) log.append({ type: 'notice', level: 'warning', text: `${what}: ${messageOf(error)}` });
  };

  const { outcome } = await runPhase(context, { kind: 'dependencies', command, hash: key }, signal, async (run) => {
    const restoring = fits ? backend.setupCache?.restore(spec, cache, signal) : undefined;
    if (await restoring?.catch(unlessStopped("Setup's cache could not be used")))
      return { outcome: 'cached', output: '' };
    return runCommand(parts, run, command, isOpen);
  });
  if (sandbox.closed) return;
  const { mirror } = stateOf(context.workspace);
  // Also after a restore from the cache, whose ignored files must not pass for the work of the agent's first call.
  await parts.checkpoint();
  const buildsApart = build !== undefined && !isAllBuild;
  if (outcome === 'cached' && buildsApart && builds) await runSetupStep(parts, 'build', build, isOpen);
  if (outcome === 'ok' && isNew && mirror === base)
    await saveCache(parts, cache, mirror, buildsApart).catch(unlessStopped("Setup's result was not cached"));
}

/** Runs setup, or its part that builds, on what the copy holds now. With `isOpen`, public hosts need no question. */
export async function runSetupStep(
  parts: DependencyParts,
  kind: 'dependencies' | 'build',
  command: string,
  isOpen = false,
): Promise<void> {
  const { context, sandbox, signal } = parts;
  const hash = stateOf(context.workspace).mirror;
  await runPhase(context, { kind, command, hash }, signal, (run) => runCommand(parts, run, command, isOpen));
  if (!sandbox.closed) await parts.checkpoint();
}

async function runCommand(parts: DependencyParts, run: RunScript, command: string, isOpen: boolean): Promise<Ending> {
  const { context, sandbox, network } = parts;
  const script = await setupScript(command, await projectFiles(context.workspace.root));
  return isOpen ? network.withPublicAccess(() => run(sandbox, script)) : run(sandbox, script);
}

/** Whether the user's files have changed since setup last ran to its end. */
function isBuildStale(history: readonly SessionEvent[]): boolean {
  const last = history.findLast(
    (event) =>
      event.type === 'setup_started' ||
      event.type === 'setup_ended' ||
      (event.type === 'synced' && event.changed.count > 0),
  );
  return last?.type !== 'setup_ended' || last.outcome === 'stopped';
}

/** Names the project to which a cache belongs. */
export function cacheOwner(home: string, root: string): string {
  return hashBytes(JSON.stringify([hostname(), home, root]));
}

async function saveCache(
  parts: DependencyParts,
  cache: CacheName,
  before: string,
  withoutOutput: boolean,
): Promise<void> {
  const { context, prepared, sandbox, signal } = parts;
  const { setupCache } = prepared.backend;
  if (!setupCache || !prepared.backend.info(prepared.spec.backend).capabilities.setupCache) return;
  // A later session would get the ignored half of the result without the other.
  const { mirror, undelivered } = stateOf(context.workspace);
  if (mirror !== before || undelivered.length > 0)
    throw new Error('it changed files that git does not ignore. Accept those changes, or ignore the files.');
  context.show({ type: 'progress', progress: { label: 'Caching the dependencies' } });
  const ignored = await sandbox.listIgnored();
  await setupCache.save(prepared.spec, cache, withoutOutput ? ignored.filter(isInstalled) : ignored, signal);
}

export async function setToolVariables({ sandbox, signal, prepared }: DependencyParts, command: string): Promise<void> {
  const { head, exitCode } = await sandbox.run(
    { command: 'printf "%s\\n" "$HOME" "$PWD" "$PATH"', timeoutMs: 60_000, background: false },
    { signal, onOutput: () => undefined },
  );
  if (exitCode !== 0) return;
  const [home = '', project = '', path = ''] = head.trimEnd().split('\n').slice(-3);
  const variables = Object.entries(toolVariables(command, { home, project, path }));
  const isOurs = (name: string): boolean => name === 'PATH' || !(name in prepared.plan.variables);
  await sandbox.setVariables(Object.fromEntries(variables.filter(([name]) => isOurs(name))));
}

/** After any of these the copy may hold what no cache may: the agent's work, half an install, or a secret. */
function touchesCopy(event: SessionEvent): boolean {
  return event.type === 'setup_started' ? event.kind !== 'packages' : bringsAgentOrSecret(event);
}

function bringsAgentOrSecret(event: SessionEvent): boolean {
  return event.type === 'included' || (event.type === 'tool_started' && !event.readOnly);
}
