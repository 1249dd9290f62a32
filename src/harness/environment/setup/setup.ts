import { hostname } from 'node:os';
import { join } from 'node:path';
import { unlessAborted } from '../../../base/async';
import { hashBytes } from '../../../base/files/entry';
import { isInstalled } from '../../../base/files/ignore-rules';
import { commandAt, partsOf, workingFolder } from '../../../base/files/project';
import { messageOf } from '../../../base/problem';
import { joinOutput } from '../../../base/text/cut';
import type { CacheName, SandboxSpec, StartOptions } from '../../../sandbox/backend';
import type { Backends } from '../../../sandbox/backends';
import type { Sandbox, ShellResult } from '../../../sandbox/sandbox';
import type { BodyOf, SessionEvent } from '../../protocol/events';
import { setupOutputId, setupSubject, setupVerdict } from '../../protocol/presenter';
import { ownRepository } from '../../workspace/live/repositories';
import { stateOf } from '../../workspace/state/workspace';
import { Network, type NetworkContext } from '../network/network';
import type { Plan } from '../plan/plan';
import { folderFiles } from '../projects/folder-files';
import type { SetupJobs } from './inputs';
import { devcontainerSetup } from './start-command';
import { setupScript, toolVariables, usesPython } from './toolchain';

/* Installs what the user has agreed to: the project's dependencies in the copy, and system packages in the image. */

/** A plan that is ready for a turn, with the sandbox that it leads to. */
export interface PreparedPlan {
  /** Only what the user has agreed to. */
  plan: Plan;
  /**
   * The user agreed to setup for an earlier run only. Setup may run again, but every host that it contacts needs
   * consent.
   */
  isSetupConfined?: boolean;
  spec: SandboxSpec;
  backend: Backends;
}

export interface Installation {
  sandbox: Sandbox;
  signal: AbortSignal;
  /** Scans the sandbox, so that what setup changed outside ignored files becomes a pending change. */
  checkpoint(): Promise<void>;
}

export interface DependencyParts extends Installation {
  context: NetworkContext;
  prepared: PreparedPlan;
  network: Network;
}

/**
 * Installs the project's dependencies in the sandbox's copy, from the cache or by running `command`. If they are
 * installed already, only the build steps of `command` run again, and only if the user's files have changed. With
 * `builds` false, the build steps are never run separately. With `hasNewServices` they always run, since they may be what
 * fills a database.
 */
export async function installDependencies(
  parts: DependencyParts,
  command: string,
  { builds = true, hasNewServices = false } = {},
): Promise<void> {
  const { context, prepared, sandbox, signal } = parts;
  const { log, worker, folder, home } = context.workspace;
  const { base, proposed, ignoreRules } = stateOf(context.workspace);
  const { plan, backend } = prepared;
  // Packages that the agent asked for must not cause a new install, which would delete what it has installed itself.
  const spec = prepared.spec.original ?? prepared.spec;
  await setToolVariables(parts, command);

  // Lockfiles are read from base, not from the proposal: an agent that changes one has installed what it needs itself.
  const { lockfiles, manifests, build } = await worker.of<SetupJobs>().run('setupInputs', base, command, folder);
  const key = hashBytes(
    JSON.stringify([
      spec.image,
      spec.build?.text,
      spec.build?.args,
      spec.user,
      folder + command,
      lockfiles,
      ...(spec.features ?? []).map(({ id, options, digests }) => [id, options, digests]),
    ]),
  );
  const history = log.all.slice(log.all.findLastIndex(({ type }) => type === 'copy_created'));
  // An install runs the project's scripts. Once the agent may have changed them, each host is asked about as usual.
  const hasPublicAccess = !prepared.isSetupConfined && proposed === base && !history.some(bringsAgentOrSecret);
  const earlier = lastOutcome(history, 'dependencies', key) ?? 'stopped';
  if (signal.aborted) return;
  if (earlier !== 'stopped') {
    // This setup has run before. If it failed, it is not tried again, since the model has been told of the failure.
    const hasWorked = earlier === 'ok' || earlier === 'cached';
    if (build && builds && hasWorked && (hasNewServices || isBuildStale(history)))
      await runSetupStep(parts, 'build', build, hasPublicAccess);
    return;
  }

  // If the build steps cannot be separated from the install, the cache is valid only for exactly these source files.
  const isAllBuild = build === command;
  // The cache holds nothing of what the command put in a service.
  const isCacheable = !history.some(touchesCopy) && !(isAllBuild && hasNewServices);
  // A build may also take its version from git.
  const commit = ownRepository(context.workspace.blobs, stateOf(context.workspace).repositories)?.commit;
  const cache: CacheName = {
    project: backend.setupCache?.owner ?? cacheOwner(home, workingFolder(context.workspace)),
    // The cache holds ignored files. The ignore rules are in its key, so that a restore cannot overwrite a project
    // file.
    key: hashBytes(JSON.stringify([key, manifests, isAllBuild && [base, commit], ignoreRules, plan.variables])),
  };
  const canUseCache =
    isCacheable &&
    (proposed === base ||
      (!isAllBuild &&
        (await worker.of<SetupJobs>().run('setupInputs', proposed, command, folder)).manifests === manifests));
  const warnUnlessStopped = (what: string) => (error: unknown) => {
    if (!signal.aborted) log.append({ type: 'notice', level: 'warning', text: `${what}: ${messageOf(error)}` });
  };

  const isShared = canUseCache && backend.info(spec.backend).capabilities.setupCache;
  const letOthersGo = isShared ? await waitForFirstInstall(parts, JSON.stringify([spec.backend, cache])) : undefined;
  try {
    const { outcome } = await runPhase(context, { kind: 'dependencies', command, hash: key }, signal, async (run) => {
      const restoring = canUseCache ? backend.setupCache?.restore(spec, cache, signal) : undefined;
      if (await restoring?.catch(warnUnlessStopped("Setup's cache could not be used")))
        return { outcome: 'cached', output: '' };
      return runCommand(parts, run, command, hasPublicAccess);
    });
    if (outcome !== 'ok') letOthersGo?.();
    if (sandbox.closed) return;
    const { mirror } = stateOf(context.workspace);
    // Take a checkpoint after a restore too, or the restored files would be attributed to the agent's first call.
    await parts.checkpoint();
    const buildsApart = build !== undefined && !isAllBuild;
    if (outcome === 'cached' && buildsApart && builds) await runSetupStep(parts, 'build', build, hasPublicAccess);
    if (outcome === 'ok' && isCacheable && mirror === base)
      await saveCache(parts, cache, mirror, buildsApart).catch(warnUnlessStopped("Setup's result was not cached"));
  } finally {
    letOthersGo?.();
  }
}

/** The first install for each cache that this process is making. */
const firstInstalls = new Map<string, Promise<void>>();

/**
 * Has sandboxes that start together, as those of attempts do, wait for one of them to fill the cache. That one gets the function
 * which ends their wait. If it caches nothing, the others then install side by side.
 */
async function waitForFirstInstall(
  { context, signal }: DependencyParts,
  key: string,
): Promise<(() => void) | undefined> {
  const first = firstInstalls.get(key);
  if (first) {
    context.show({ type: 'progress', progress: { label: 'Waiting for the same setup in another sandbox' } });
    return void (await unlessAborted(first, signal).catch(() => undefined));
  }
  let finish = (): void => undefined;
  const own = new Promise<void>((resolve) => (finish = resolve));
  firstInstalls.set(key, own);
  void own.then(() => firstInstalls.delete(key));
  return finish;
}

/** Runs setup, or its part that builds, on what the copy holds now. With `hasPublicAccess`, public hosts need no question. */
export async function runSetupStep(
  parts: DependencyParts,
  kind: 'dependencies' | 'build',
  command: string,
  hasPublicAccess = false,
): Promise<void> {
  const { context, sandbox, signal } = parts;
  const hash = stateOf(context.workspace).mirror;
  await runPhase(context, { kind, command, hash }, signal, (run) => runCommand(parts, run, command, hasPublicAccess));
  if (!sandbox.closed) await parts.checkpoint();
}

async function runCommand(
  parts: DependencyParts,
  run: RunScript,
  typed: string,
  hasPublicAccess: boolean,
): Promise<PhaseResult> {
  const { context, network } = parts;
  const { root, folder } = context.workspace;
  const { devcontainer } = parts.prepared.plan;
  const all = partsOf(folder, typed);
  // One project's failure must not leave the others without their packages.
  async function runEach(): Promise<PhaseResult> {
    const results: PhaseResult[] = [];
    for (const { place, command } of all) {
      const script = await setupScript(command, await folderFiles(join(root, place)), {
        isOneOfSeveral: all.length > 1,
      });
      const result = await run(
        parts.sandbox.inFolder(place),
        devcontainer ? devcontainerSetup(script, devcontainer) : script,
      );
      if (all.length === 1 || result.outcome === 'stopped') return result;
      results.push({ ...result, output: `$ ${commandAt(folder, place, command)}\n${result.output}`.trimEnd() });
    }
    // Failures come last, since the model and the verdict are given the output's end.
    const ordered = results.toSorted((a, b) => Number(a.outcome !== 'ok') - Number(b.outcome !== 'ok'));
    return { outcome: 'ok', ...ordered.at(-1), output: ordered.map(({ output }) => output).join('\n') };
  }
  return hasPublicAccess ? network.withPublicAccess(runEach) : runEach();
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

/**
 * Prints a file that was installed among the image's own tools, as rustup and nvm do. The engine writes /etc/hostname when
 * the container starts.
 */
const FIND_SYSTEM_INSTALL = `find /usr/local /opt -xdev \\( -path '/opt/belay*' -o -path "$HOME" -o -name __pycache__ \\) -prune \\
  -o -type f -newer /etc/hostname -print 2>/dev/null | head -n 1`;

async function saveCache(
  parts: DependencyParts,
  cache: CacheName,
  before: string,
  withoutOutput: boolean,
): Promise<void> {
  const { context, prepared, sandbox, signal } = parts;
  const { setupCache } = prepared.backend;
  if (!setupCache || !prepared.backend.info(prepared.spec.backend).capabilities.setupCache) return;
  // The cache holds only ignored files. If setup changed other files too, a restore would not reproduce its result.
  const { mirror, undelivered } = stateOf(context.workspace);
  if (mirror !== before || undelivered.length > 0)
    throw new Error('it changed files that git does not ignore. Accept those changes, or ignore the files.');
  context.show({ type: 'progress', progress: { label: 'Caching the dependencies' } });
  const search = { command: FIND_SYSTEM_INSTALL, timeoutMs: 60_000, background: false };
  const outside = /^\/(usr|opt)\/.*/m.exec(
    (await sandbox.run(search, { signal, onOutput: () => undefined })).head,
  )?.[0];
  if (outside)
    throw new Error(
      `it installed ${outside}, and the cache holds only the project and HOME. Put that tool in the image.`,
    );
  const ignored = await sandbox.listIgnored();
  await setupCache.save(prepared.spec, cache, withoutOutput ? ignored.filter(isInstalled) : ignored, signal);
}

export async function setToolVariables(
  { context, sandbox, signal, prepared }: DependencyParts,
  command: string,
): Promise<void> {
  const parts = partsOf(context.workspace.folder, command);
  const [place = '', second] = new Set(parts.flatMap((part) => (usesPython(part.command) ? part.place : [])));
  const { head, exitCode } = await sandbox
    .inFolder(place)
    .run(
      { command: 'printf "%s\\n" "$HOME" "$PWD" "$PATH"', timeoutMs: 60_000, background: false },
      { signal, onOutput: () => undefined },
    );
  if (exitCode !== 0) return;
  const [home = '', project = '', path = ''] = head.trimEnd().split('\n').slice(-3);
  const variables = Object.entries(
    toolVariables(command, { home, path, project: second === undefined ? project : undefined }),
  );
  const isOurs = (name: string): boolean => name === 'PATH' || !(name in prepared.plan.variables);
  await sandbox.setVariables(Object.fromEntries(variables.filter(([name]) => isOurs(name))));
}

/**
 * Whether this event may put something in the copy that must not be cached: the agent's work, a partial install, or a
 * secret.
 */
function touchesCopy(event: SessionEvent): boolean {
  return event.type === 'setup_started' ? event.kind !== 'packages' : bringsAgentOrSecret(event);
}

function bringsAgentOrSecret(event: SessionEvent): boolean {
  return event.type === 'included' || (event.type === 'tool_started' && !event.readOnly);
}

/**
 * Returns the spec with an image that has the plan's system packages. If they cannot be installed, returns `spec` as it
 * is.
 */
export async function installPackages(
  context: NetworkContext,
  { plan, spec, backend }: PreparedPlan,
  options: StartOptions & { warn: (text: string) => void; retries?: boolean },
): Promise<SandboxSpec> {
  const { packages, allowHosts } = plan;
  if (packages.length === 0) return spec;
  const script = installScript(packages.toSorted().join(' '));
  const image = await backend.derive?.(spec, script, options);
  if (!image) return spec;
  const derived = { ...spec, image: image.name, build: undefined, features: undefined };
  if (image.exists) return derived;
  const hash = hashBytes(image.name);
  const earlier = lastOutcome(context.workspace.log.all, 'packages', hash);
  if (!options.retries && (earlier === 'failed' || earlier === 'timed_out')) return spec;

  const phase = { kind: 'packages', command: packages.join(' '), hash } as const;
  const { outcome } = await runPhase(context, phase, options.signal, async (run) => {
    const { connectGuest } = await import('../../../sandbox/wire/connect');
    let ending: PhaseResult = { outcome: 'stopped', output: '' };
    let sandbox: Sandbox | undefined;
    try {
      await image.build(async (link) => {
        const builder = (sandbox = await connectGuest(link));
        // The builder has a network of its own, so that the session's guest gains nothing from its public access.
        const network = new Network(context, options.warn);
        try {
          await network.prepare({ allowHosts, forward: [] }, options.signal);
          await network.attach(builder);
          ending = await network.withPublicAccess(() => run(builder, script));
        } finally {
          await network.close();
        }
        return ending.outcome === 'ok';
      });
    } finally {
      await sandbox?.close();
    }
    return ending;
  });
  options.signal.throwIfAborted();
  return outcome === 'ok' ? derived : spec;
}

/**
 * `names` needs no quoting, since the config's schema and `isPackageName` limit the characters of a package name. The `rm -rf` only
 * deletes apt's downloaded package lists, to keep the image small.
 */
function installScript(names: string): string {
  return `has() { command -v "$1" >/dev/null; }
if has apt-get; then
  apt-get update && apt-get install -y --no-install-recommends ${names} && apt-get clean && rm -rf /var/lib/apt/lists/*
elif has apk; then apk add --no-cache ${names}
elif has dnf; then dnf install -y ${names} && dnf clean all
elif has microdnf; then microdnf install -y ${names} && microdnf clean all
else echo 'This image has no apt, apk or dnf. Choose one that has, or one that holds these packages.'; exit 127
fi`;
}

const TIME_LIMIT_MS = 30 * 60_000;
const OUTPUT_FOR_MODEL = 3000;

type PhaseResult = Pick<BodyOf<'setup_ended'>, 'outcome' | 'exitCode' | 'output'>;
type RunScript = (sandbox: Sandbox, script: string) => Promise<PhaseResult>;

/** Shows and logs a piece of setup, however it ends, and tells the model if it did not succeed. */
async function runPhase(
  context: NetworkContext,
  phase: Omit<BodyOf<'setup_started'>, 'type'>,
  signal: AbortSignal,
  work: (run: RunScript) => Promise<PhaseResult>,
): Promise<PhaseResult> {
  const { log } = context.workspace;
  const startedAt = Date.now();
  const { id } = log.append({ type: 'setup_started', ...phase });
  const onOutput = (text: string): void => context.show({ type: 'tool_output', callId: setupOutputId(id), text });
  const end = (ending: PhaseResult): PhaseResult => {
    log.append({ type: 'setup_ended', started: id, ...ending, durationMs: Date.now() - startedAt });
    if (ending.outcome === 'failed' || ending.outcome === 'timed_out') {
      const text = `Setup (${setupSubject(phase)}) ${setupVerdict(ending)}, so parts may be missing. Its output ended:`;
      log.append({ type: 'note', source: 'setup', text: `${text}\n${ending.output.slice(-OUTPUT_FOR_MODEL)}` });
    }
    return ending;
  };
  const run: RunScript = async (sandbox, script) => {
    // Install scripts download with Node's `fetch`. Node 22 warns about its proxy support, so only setup has it there.
    const command = `export NODE_USE_ENV_PROXY=1 NODE_NO_WARNINGS=1; ${script}`;
    return phaseResultOf(
      await sandbox.run({ command, timeoutMs: TIME_LIMIT_MS, background: false }, { signal, onOutput }),
    );
  };
  return work(run).then(end, (error: unknown) =>
    end(signal.aborted ? { outcome: 'stopped', output: '' } : { outcome: 'failed', output: messageOf(error) }),
  );
}

/** How the phase's latest run ended, if it had this hash and did end. */
function lastOutcome(
  events: readonly SessionEvent[],
  kind: BodyOf<'setup_started'>['kind'],
  hash: string,
): PhaseResult['outcome'] | undefined {
  const last = events.findLast((event) => event.type === 'setup_started' && event.kind === kind);
  if (last?.type !== 'setup_started' || last.hash !== hash) return undefined;
  const ended = events.findLast((event) => event.type === 'setup_ended' && event.started === last.id);
  return ended?.type === 'setup_ended' ? ended.outcome : undefined;
}

function phaseResultOf({ ending, exitCode, ...ends }: ShellResult): PhaseResult {
  const output = joinOutput(ends).trimEnd();
  if (ending === 'stopped' || ending === 'timed_out') return { outcome: ending, output };
  return exitCode === 0 ? { outcome: 'ok', output } : { outcome: 'failed', exitCode: exitCode ?? undefined, output };
}
