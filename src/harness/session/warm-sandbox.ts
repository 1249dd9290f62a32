import { fork, type ChildProcess } from 'node:child_process';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { Queue } from '../../base/async';
import type { SandboxSpec, StartOptions } from '../../sandbox/backend';
import type { SessionServices } from '../agent/feature';
import type { Host } from '../agent/host';
import { environmentKeys } from '../environment/config-keys';
import { projectPlan } from '../environment/plan';
import { Secrets } from '../environment/secrets';
import { SessionImage } from '../environment/session-image';
import { openProvider } from '../llm/providers/open-provider';
import type { Settings } from '../protocol/settings';
import { BlobStore } from '../store/blobs';
import { EventLog } from '../store/event-log';
import { openStore } from '../store/home';
import { claiming, hasLiveOwner, storeId } from '../store/sandboxes';
import { sync } from '../workspace/commands/sync';
import { WorkingCopy, type UnusedGuest } from '../workspace/copy/working-copy';
import { stateOf, type Workspace } from '../workspace/state/workspace';
import { WorkerClient } from '../workspace/worker/client';
import { cleanUpKeys, requireRoom } from './clean-up';
import { newSessionId } from './new-session';
import { waitForCleanUp } from './session-lock';

const MINUTE_MS = 60_000;

/**
 * A running sandbox with a copy of a folder, for a session that does not exist yet and will take this id. Nothing of it
 * is among the store's sessions, and nothing has run in it, so it can be thrown away at any time.
 */
export class WarmSandbox {
  readonly id = newSessionId();
  readonly worker: WorkerClient;
  private readonly steps = new Queue();
  private readonly ended = new AbortController();
  private held: UnusedGuest | undefined;
  /** Runs for as long as the engine may hold something under this id. */
  private reaper: ChildProcess | undefined;
  private idleTimer: NodeJS.Timeout | undefined;
  /** The turn that waits for it. */
  private taker: StartOptions | undefined;

  constructor(
    private readonly options: Host,
    readonly root: string,
  ) {
    this.worker = new WorkerClient(options.assets, options.home);
  }

  /** Starts the sandbox, or brings it up to date. Says whether it is ready; the turn reports why it is not. */
  warm(settings: Settings): Promise<boolean> {
    return this.steps.run(async () => {
      clearTimeout(this.idleTimer);
      await this.fill(settings).catch(() => this.remove());
      return this.held !== undefined;
    });
  }

  /** Gives the guest away if it fits. Otherwise it is removed, so that the session starts from nothing. */
  take(spec: SandboxSpec, taker: StartOptions): Promise<UnusedGuest | undefined> {
    const stop = (): void => this.ended.abort();
    taker.signal.addEventListener('abort', stop);
    this.taker = taker;
    return this.steps.run(async () => {
      taker.signal.removeEventListener('abort', stop);
      const taken = await this.takeIfFits(spec);
      this.ended.abort();
      clearTimeout(this.idleTimer);
      this.dismissReaper();
      return taken;
    });
  }

  /** Leaves alone a guest that has been taken, and the worker, which a session may share. */
  discard(): Promise<void> {
    this.ended.abort();
    return this.steps.run(() => this.remove());
  }

  private async fill(settings: Settings): Promise<void> {
    const { home, backend, keys, config } = this.options;
    const { signal } = this.ended;
    signal.throwIfAborted();
    openStore(home);
    const { idleMinutes, storeLimitGb } = await config.user(cleanUpKeys);
    requireRoom(home, storeLimitGb);
    const secrets = new Secrets(this.options, this.root);
    await Promise.all([openProvider(settings, keys), secrets.learn(), waitForCleanUp(home)]);
    const blobs = new BlobStore(home);
    const log = scratchLog(join(home, `spare-${this.id}`), blobs);
    try {
      const workspace: Workspace = {
        home,
        root: this.root,
        config,
        log,
        blobs,
        worker: this.worker,
        queue: new Queue(),
        flaggers: [],
        redactor: secrets.redactor,
      };
      const spec = await predictSpec(workspace, this.id, settings, this.options);
      if (!spec) return await this.remove();
      await backend.prepare(spec, { signal, ahead: true, onProgress: () => undefined });
      await sync(workspace, { signal });
      let earlier = await this.takeIfFits(spec);
      const copy = new WorkingCopy(workspace, {
        backend: claiming(backend, home),
        unused() {
          const given = earlier;
          earlier = undefined;
          return Promise.resolve(given);
        },
        initialize: () => Promise.resolve(),
        runSetup: () => Promise.resolve(),
        onProgress: (progress) => progress && this.taker?.onProgress(progress),
      });
      this.reaper ??= startReaper(this.options, this.id);
      await copy.startAhead(spec, signal);
      this.held = copy.handOver();
    } finally {
      log.endWriting();
    }
    const rest = (): void => void this.steps.run(() => this.remove());
    this.idleTimer = setTimeout(rest, idleMinutes * MINUTE_MS).unref();
  }

  private async takeIfFits(spec: SandboxSpec): Promise<UnusedGuest | undefined> {
    const { held } = this;
    if (held?.sandbox.closed !== false || !isDeepStrictEqual(held.spec, spec)) {
      await this.remove();
      return undefined;
    }
    this.held = undefined;
    return held;
  }

  /** What cannot be removed now is an orphan, which the next sweep finds. */
  private async remove(): Promise<void> {
    const { held } = this;
    this.held = undefined;
    clearTimeout(this.idleTimer);
    await held?.sandbox.close().catch(() => undefined);
    const { home, backend } = this.options;
    if (this.reaper && !hasLiveOwner(home, this.id)) await backend.remove(this.id).catch(() => undefined);
    this.dismissReaper();
  }

  private dismissReaper(): void {
    this.reaper?.kill();
    this.reaper = undefined;
  }
}

/** Its file has no name once it is open, so a crash leaves nothing. */
function scratchLog(file: string, blobs: BlobStore): EventLog {
  const log = new EventLog(file, blobs);
  log.beginWriting();
  rmSync(file);
  return log;
}

function startReaper({ assets, home, env }: Host, id: string): ChildProcess {
  const stdio = ['ignore', 'ignore', 'ignore', 'ipc'] as const;
  const reaper = fork(join(assets, 'reaper.js'), [home, id], { env, detached: true, execArgv: [], stdio: [...stdio] });
  reaper.on('error', () => undefined).unref();
  reaper.channel?.unref();
  return reaper;
}

/**
 * The spec that the next turn will arrive at, found without a question or a line in the log. There is none where the
 * image depends on the user's consent, or where the backend has no warm start. A wrong guess costs only time.
 */
export async function predictSpec(
  workspace: Workspace,
  sessionId: string,
  settings: Settings,
  { backend, env }: Pick<Host, 'backend' | 'env'>,
): Promise<SandboxSpec | undefined> {
  const { name, capabilities } = backend.info(settings.sandbox);
  if (!capabilities.warmStart) return undefined;
  const { root, home, config } = workspace;
  const [project, { runtimeImage }] = await Promise.all([
    config.project(root, environmentKeys),
    config.user(environmentKeys),
  ]);
  const plan = await projectPlan(root, settings, project, env);
  if (plan.image.build || plan.packages.length > 0) return undefined;
  return {
    backend: name,
    sessionId,
    store: storeId(home),
    ...plan.image,
    image: new SessionImage(workspace).nameFor(plan),
    runtimeImage,
  };
}

/** Starts a stored session's sandbox again, ahead of a follow-up. The caller holds the lease. */
export async function resumeAhead(
  { id: sessionId, host, workspace, environment, control }: SessionServices,
  settings: Settings,
  signal: AbortSignal,
): Promise<void> {
  // A start would end the guest that another window has, with its background jobs.
  if (stateOf(workspace).copyId === undefined || hasLiveOwner(workspace.home, sessionId)) return;
  const spec = await predictSpec(workspace, sessionId, settings, host);
  if (spec) await environment.copy.startAhead(spec, signal).finally(control.keepAwake());
}
