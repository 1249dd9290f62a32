import { statSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { Queue } from '../../../base/async';
import { Problem } from '../../../base/problem';
import type {
  GuestLink,
  SandboxBackend,
  SandboxSpec,
  SeedOffer,
  SeedUnderCopy,
  StartOptions,
} from '../../../sandbox/backend';
import { GuestError, type Sandbox } from '../../../sandbox/sandbox';
import type { Progress } from '../../protocol/events';
import { storePaths } from '../../store/home';
import { newContainerNote, newCopyNote } from '../state/notes';
import { stateOf, type Workspace } from '../state/workspace';
import { EMPTY_TREE, type Tree } from '../trees/trees';
import type { WorkerClient } from '../worker/client';
import { GuestCopy } from './guest-copy';
import { TerminalUse } from './read-only';
import { pushFiles } from './transfer';

interface Guest {
  sandbox: Sandbox;
  files: GuestCopy;
  spec: SandboxSpec;
  isInitialized?: true;
  /** The tree of the copy's one commit. It is set only while nothing has run in a first copy that was started ahead. */
  unusedCommit?: Tree;
}

interface WorkingCopyOptions {
  backend: SandboxBackend;
  /** Runs once for each new guest, after it has received the proposal. */
  initialize(sandbox: Sandbox, signal: AbortSignal): Promise<void>;
  /**
   * Runs before each use of the sandbox, after `initialize`, since what must be installed can change between calls.
   */
  runSetup(sandbox: Sandbox, signal: AbortSignal, checkpoint: () => Promise<void>): Promise<void>;
  onProgress(progress: Progress | null): void;
}

/**
 * Keeps the sandbox's files and the proposal in step. The agent's changes come out as checkpoints; the user's syncs,
 * rejections and edits go in. Where both changed a file since it was last mirrored, the user's side wins the merge.
 * Only this class moves the mirror, one operation at a time, and only while its caller holds the session's lease.
 */
export class WorkingCopy {
  readonly terminals = new TerminalUse();
  private guest: Guest | undefined;
  /** A copy that was removed before anything had run in it. */
  private unusedCopyId: string | undefined;
  /** An operation may wait for the workspace's queue. They are two queues so that review goes on during a long setup. */
  private readonly operations = new Queue();

  constructor(
    private readonly workspace: Workspace,
    private readonly options: WorkingCopyOptions,
  ) {}

  get connected(): boolean {
    return this.guest?.sandbox.closed === false;
  }

  /** The running sandbox, initialized or not. Use it only to read files. */
  get connectedSandbox(): Sandbox | undefined {
    return this.connected ? this.guest?.sandbox : undefined;
  }

  /** The running sandbox, if it has been initialized. */
  get initializedSandbox(): Sandbox | undefined {
    return this.connected && this.guest?.isInitialized ? this.guest.sandbox : undefined;
  }

  /** Resolves to `initializedSandbox` once all earlier operations, such as setup or a checkpoint, have finished. */
  whenSettled(): Promise<Sandbox | undefined> {
    return this.operations.run(() => Promise.resolve(this.initializedSandbox));
  }

  /** A sandbox that holds the proposal, once every earlier checkpoint is in. Starts one if need be. */
  ready(spec: SandboxSpec, signal: AbortSignal): Promise<Sandbox> {
    return this.operations.run(async () => {
      signal.throwIfAborted();
      await this.updateUnused(spec, signal);
      if (!isDeepStrictEqual(this.guest?.spec, spec)) await this.disconnect();
      delete this.guest?.unusedCommit;
      const guest = await this.initializedGuest(spec, signal);
      await this.disconnectOnError(() => this.options.runSetup(guest.sandbox, signal, () => guest.files.scan([])));
      return guest.sandbox;
    });
  }

  /** Starts a session's first sandbox while its first sync runs, and fills it once that has ended. */
  async startDuringSync(synced: Promise<unknown>, spec: SandboxSpec, signal: AbortSignal): Promise<void> {
    if (stateOf(this.workspace).copyId !== undefined) return;
    await this.operations.run(async () => {
      if (!this.guest && !signal.aborted) await this.disconnectOnError(() => this.connect(spec, signal, { synced }));
    });
  }

  /** Starts a guest and fills its copy. Until `ready`, it has no proxy, no variables and no setup. */
  startAhead(spec: SandboxSpec, signal: AbortSignal): Promise<void> {
    return this.operations.run(async () => {
      await this.updateUnused(spec, signal);
      if (this.connected) return;
      const isFirst = !this.hadCopy;
      const guest = await this.disconnectOnError(() => this.connect(spec, signal, { ahead: true }));
      if (isFirst) guest.unusedCommit = stateOf(this.workspace).mirror;
    });
  }

  /**
   * Brings the sandbox's changes into the proposal. Call it when no tool is running. Without a guest it does nothing,
   * since the next guest's first scan finds the same changes.
   */
  checkpoint(wrote: string[]): Promise<void> {
    return this.withGuest((guest) => guest.files.scan(wrote));
  }

  /** Hands the user's decisions to a running guest. A file that it cannot write yet is left for `ready`. */
  pushProposal(): Promise<void> {
    return this.withGuest((guest) => guest.files.push());
  }

  /**
   * Stops the guest, then runs a command in the workspace's queue. No checkpoint or process of the guest's can overlap
   * it.
   */
  withoutGuest<Result>(command: () => Promise<Result>): Promise<Result> {
    return this.operations.run(() => this.disconnect().then(() => this.workspace.queue.run(command)));
  }

  /** Stops the guest without waiting in the queue, so that it also frees an operation that waits on a hung guest. */
  async disconnect(): Promise<void> {
    const { guest } = this;
    this.guest = undefined;
    await guest?.sandbox.close();
  }

  private async initializedGuest(spec: SandboxSpec, signal: AbortSignal): Promise<Guest> {
    const guest =
      this.guest?.sandbox.closed === false
        ? this.guest
        : await this.disconnectOnError(() => this.connect(spec, signal));
    return this.disconnectOnError(async () => {
      if (!(await guest.files.push(signal))) {
        await guest.files.scan([]);
        await guest.files.push(signal);
      }
      if (!guest.isInitialized) {
        await this.options.initialize(guest.sandbox, signal);
        guest.isInitialized = true;
      }
      return guest;
    });
  }

  private withGuest(action: (guest: Guest) => Promise<unknown>): Promise<void> {
    return this.operations.run(async () => {
      const { guest } = this;
      if (guest?.sandbox.closed === false) await this.disconnectOnError(() => action(guest));
    });
  }

  /**
   * Drops the guest if the action fails. A guest reports each change only once, so the next scan must be a new guest's.
   */
  private async disconnectOnError<Result>(action: () => Promise<Result>): Promise<Result> {
    try {
      return await action();
    } catch (error) {
      await this.disconnect();
      if (!(error instanceof GuestError)) throw error;
      throw new Problem(
        'sandbox_failed',
        `The sandbox could not keep its copy of the project: ${error.message}`,
        'Mend that, then continue the session.',
      );
    } finally {
      this.options.onProgress(null);
    }
  }

  private async connect(
    spec: SandboxSpec,
    signal: AbortSignal,
    { synced, seeded = true, ahead = false }: { synced?: Promise<unknown>; seeded?: boolean; ahead?: boolean } = {},
  ): Promise<Guest> {
    const { workspace } = this;
    const start = { signal, ahead, onProgress: (progress: Progress) => ahead || this.options.onProgress(progress) };
    const offer = seeded ? seedOffer(workspace, synced, start) : undefined;
    const seeding = { filledCopyId: stateOf(workspace).copyId, offer };
    const link = await this.options.backend.start(spec, { ...start, seeding });
    const { connectGuest } = await import('../../../sandbox/wire/connect');
    const guest = this.attach(await connectGuest(link), spec);
    const { files } = guest;
    if (link.copyId === stateOf(workspace).copyId) {
      const { discardsChanges, mirror } = stateOf(workspace);
      if (!discardsChanges) await files.scan([]);
      else workspace.log.append({ type: 'copy_updated', mirror: (await files.pull(mirror, [])).mirror });
      if (link.newContainer) workspace.log.append(newContainerNote());
      return guest;
    }
    await synced;
    signal.throwIfAborted();
    // The copy holds no work of the agent's yet, so Stop can disconnect at once.
    const disconnect = (): void => void this.disconnect();
    signal.addEventListener('abort', disconnect);
    if (await this.fill(files, link, signal).finally(() => signal.removeEventListener('abort', disconnect)))
      return guest;
    await this.disconnect();
    return this.connect(spec, signal, { seeded: false, ahead });
  }

  private attach(sandbox: Sandbox, spec: SandboxSpec): Guest {
    const files = new GuestCopy(sandbox, this.workspace, this.terminals, (progress) =>
      this.options.onProgress(progress),
    );
    return (this.guest = { sandbox, files, spec });
  }

  /**
   * Brings a copy in which nothing has run up to base, its commit included, as if it had just been made. If that fails
   * or the spec has changed, the sandbox is removed.
   */
  private async updateUnused(spec: SandboxSpec, signal: AbortSignal): Promise<void> {
    const { guest } = this;
    const { base, mirror: before, copyId } = stateOf(this.workspace);
    if (guest?.unusedCommit === undefined || guest.sandbox.closed || copyId === undefined) return;
    const update = async (): Promise<boolean> => {
      await guest.files.sendRules();
      const mirror = await guest.files.pushTree(before, base, signal);
      if (mirror !== guest.unusedCommit) {
        const uncommit = { command: 'rm -rf .git', timeoutMs: 60_000, background: false };
        await guest.sandbox.run(uncommit, { signal, onOutput: () => undefined });
        await guest.sandbox.commitBaseline();
        guest.unusedCommit = mirror;
      }
      this.workspace.log.append({ type: 'copy_created', copyId, mirror });
      return true;
    };
    if (isDeepStrictEqual(guest.spec, spec) && (await update().catch(() => false))) return;
    await this.disconnect();
    await this.options.backend.remove(spec.sessionId);
    this.unusedCopyId = copyId;
  }

  /** Whether the session has had a copy whose loss the model would notice. */
  private get hadCopy(): boolean {
    const { copyId } = stateOf(this.workspace);
    return copyId !== undefined && copyId !== this.unusedCopyId;
  }

  /**
   * Fills a new copy with base. It is logged only once it is whole, so that a half-made copy is never read as the
   * agent's work. False if the copy's seed was unusable.
   */
  private async fill(files: GuestCopy, { copyId, seed }: GuestLink, signal: AbortSignal): Promise<boolean> {
    const { base, unscannedCall } = stateOf(this.workspace);
    let mirror = base;
    if (seed) {
      if (!(await growFromSeed(files, this.workspace.worker, seed, base, signal))) return false;
    } else {
      const leftover = await files.pull(EMPTY_TREE, [], base);
      mirror = await files.pushTree(leftover.mirror, base, signal);
      this.options.onProgress({ label: 'Setting up git in the sandbox' });
      await files.sandbox.commitBaseline();
    }
    // The note comes first: a crash between the two events then repeats it, instead of losing it.
    if (this.hadCopy) this.workspace.log.append(newCopyNote(unscannedCall !== undefined));
    this.workspace.log.append({ type: 'copy_created', copyId, mirror });
    return true;
  }
}

/* A backend may keep a large project as a seed, and lay each new copy over it. These functions supply the files. */

const MIN_STAT_CACHE_ROW_BYTES = 100;

function seedOffer(workspace: Workspace, synced: Promise<unknown> | undefined, options: StartOptions): SeedOffer {
  const { home, root, worker } = workspace;
  const statCache = statSync(storePaths.statCache(home, root), { throwIfNoEntry: false });
  return {
    project: root,
    mayHave: (files) => !statCache || statCache.size >= files * MIN_STAT_CACHE_ROW_BYTES,
    async content() {
      await synced;
      const { base } = stateOf(workspace);
      return {
        tree: base,
        files: await worker.runWith({ signal: options.signal }, 'countFiles', base),
        async write(sandbox) {
          if ((await pushFiles(sandbox, worker, EMPTY_TREE, base, options)) !== base)
            throw new Error('a write was refused');
        },
      };
    },
  };
}

/** Makes a copy that lies on a seed hold `base` and nothing else. Says whether it could. */
function growFromSeed(
  files: GuestCopy,
  worker: WorkerClient,
  seed: SeedUnderCopy,
  base: Tree,
  signal: AbortSignal,
): Promise<boolean> {
  return seed.adopt(files.sandbox, async () => {
    const changes = await worker.run('diffTrees', seed.tree, base);
    return (await files.pushTree(seed.tree, base, signal)) === base ? changes.length : undefined;
  });
}
