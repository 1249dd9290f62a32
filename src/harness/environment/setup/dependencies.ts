import { hostname } from 'node:os';
import { hashBytes } from '../../../files/entry';
import { messageOf } from '../../../problem';
import type { CacheName } from '../../../sandbox/backend';
import type { Sandbox } from '../../../sandbox/sandbox';
import type { Network } from '../../guards/network/network';
import type { SessionEvent } from '../../protocol/events';
import { stateOf } from '../../review/workspace';
import type { EnvironmentContext, Prepared } from '../context';
import { projectFiles } from './detect';
import { lockfilesHash } from './lockfiles';
import { lastOutcome, runPhase } from './phase';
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

/** Puts the project's dependencies in the copy, from the cache or by running `command`, unless it has them. */
export async function installDependencies(parts: DependencyParts, command: string): Promise<void> {
  const { context, prepared, sandbox, signal } = parts;
  const { log, worker, root, home } = context.workspace;
  const { base, proposed, ignoreRules } = stateOf(context.workspace);
  const { plan, spec, backend } = prepared;
  await setToolVariables(parts, command);

  // From the user's own files: an agent that changes a lockfile has installed what it needs.
  const lockfiles = await lockfilesHash(worker, base);
  const key = hashBytes(
    JSON.stringify([spec.image, spec.build?.text, spec.build?.args, spec.user, command, lockfiles]),
  );
  const history = log.all.slice(log.all.findLastIndex(({ type }) => type === 'copy_created'));
  // A failure is not repeated: the model has been told of it.
  if (signal.aborted || (lastOutcome(history, 'dependencies', key) ?? 'stopped') !== 'stopped') return;

  const isNew = !history.some(touchesCopy);
  const cache: CacheName = {
    project: cacheOwner(home, root),
    // Under the same ignore rules, no cached path can be one of the project's own files.
    key: hashBytes(JSON.stringify([key, ignoreRules, plan.variables])),
  };
  const fits = isNew && (proposed === base || (await lockfilesHash(worker, proposed)) === lockfiles);
  const unlessStopped = (what: string) => (error: unknown) => {
    if (!signal.aborted) log.append({ type: 'notice', level: 'warning', text: `${what}: ${messageOf(error)}` });
  };

  const { outcome } = await runPhase(context, { kind: 'dependencies', command, hash: key }, signal, async (run) => {
    const restoring = fits ? backend.setupCache?.restore(spec, cache, signal) : undefined;
    if (await restoring?.catch(unlessStopped("Setup's cache could not be used")))
      return { outcome: 'cached', output: '' };
    const script = await setupScript(command, await projectFiles(root));
    // An install runs the project's scripts. Once the agent has had a hand in them, each host is asked about as usual.
    const isUsersOwn = proposed === base && !history.some(bringsAgentOrSecret);
    return isUsersOwn ? parts.network.withPublicAccess(() => run(sandbox, script)) : run(sandbox, script);
  });
  if (sandbox.closed) return;
  const { mirror } = stateOf(context.workspace);
  // Also after a restore from the cache, whose ignored files must not pass for the work of the agent's first call.
  await parts.checkpoint();
  if (outcome === 'ok' && isNew && mirror === base)
    await saveCache(parts, cache, mirror).catch(unlessStopped("Setup's result was not cached"));
}

/** Names the project to which a cache belongs. */
export function cacheOwner(home: string, root: string): string {
  return hashBytes(JSON.stringify([hostname(), home, root]));
}

async function saveCache(parts: DependencyParts, cache: CacheName, before: string): Promise<void> {
  const { context, prepared, sandbox, signal } = parts;
  const { setupCache } = prepared.backend;
  if (!setupCache) return;
  // A later session would get the ignored half of the result without the other.
  const { mirror, undelivered } = stateOf(context.workspace);
  if (mirror !== before || undelivered.length > 0)
    throw new Error('it changed files that git does not ignore. Accept those changes, or ignore the files.');
  context.show({ type: 'progress', progress: { label: 'Caching the dependencies' } });
  await setupCache.save(prepared.spec, cache, await sandbox.listIgnored(), signal);
}

async function setToolVariables({ sandbox, signal, prepared }: DependencyParts, command: string): Promise<void> {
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
  return event.type === 'setup_started' ? event.kind === 'dependencies' : bringsAgentOrSecret(event);
}

function bringsAgentOrSecret(event: SessionEvent): boolean {
  return event.type === 'included' || (event.type === 'tool_started' && !event.readOnly);
}
