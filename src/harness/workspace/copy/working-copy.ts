import { statSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { Queue, unlessAborted } from '../../../base/async';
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
import { formatList } from '../../protocol/wording';
import { storePaths } from '../../store/home';
import { includedFilesFold } from '../state/folds';
import { newContainerNote, newCopyNote } from '../state/notes';
import { stateOf, type Workspace } from '../state/workspace';
import { EMPTY_TREE, type Tree } from '../trees/trees';
import type { WorkerClient } from '../worker/client';
import { GuestCopy } from './guest-copy';
import { packAhead } from './guest-git';
import { TerminalUse } from './read-only';
import { pushFiles } from './transfer';

const SAVE_MS = 300_000;

interface Guest {
  sandbox: Sandbox;
  files: GuestCopy;
  spec: SandboxSpec;
  link: GuestLink;
  isInitialized?: true;
  /** Set while the session's first sandbox was started ahead and nothing has run in it yet. */
  isUnused?: true;
}

interface WorkingCopyOptions extends Pick<StartOptions, 'onWait' | 'onLost'> {
  backend: SandboxBackend;
  /** Takes the session's lock for the update of git that precedes a command, since the command's caller may not hold it. */
  withLock(work: () => Promise<void>): Promise<void>;
  /** Runs once for each new guest, after it has received the proposal. */
  initialize(sandbox: Sandbox, signal: AbortSignal): Promise<void>;
  /**
   * Runs before each use of the sandbox, after `initialize`, since what must be installed can change between calls.
   */
  runSetup(sandbox: Sandbox, signal: AbortSignal, checkpoint: () => Promise<void>): Promise<void>;
  onProgress(progress: Progress | null): void;
}

interface ConnectOptions {
  /** A sync that is still running. A new copy is filled only after it, since the sync decides what base is. */
  synced?: Promise<unknown>;
  /** Whether a new copy may be laid over a seed. True by default. */
  useSeed?: boolean;
  /** Set for a start that no message has asked for yet. The backend's progress is then not shown. */
  ahead?: boolean;
}

/**
 * Keeps the sandbox's files and the proposal in step. The agent's changes come out as checkpoints; the user's syncs,
 * rejections and edits go in. Where both changed a file since it was last mirrored, the user's side wins the merge.
 * Only this class moves the mirror, one operation at a time, and only while its caller holds the session's lock.
 */
export class WorkingCopy {
  readonly terminals = new TerminalUse();
  private guest: Guest | undefined;
  /** The packing of history that runs beside the first copy. `done` never rejects. */
  private packing: { stop: AbortController; done: Promise<void> } | undefined;
  /** A copy that was removed before anything had run in it. */
  private unusedCopyId: string | undefined;
  /**
   * Runs operations on the guest one at a time. It is separate from `workspace.queue`, so that the user can review
   * during a long setup. An operation may wait for `workspace.queue`, but never the other way round.
   */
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

  /**
   * Resolves to a sandbox that holds the proposal and is set up, starting one if needed. Waits for earlier checkpoints.
   */
  ready(spec: SandboxSpec, signal: AbortSignal): Promise<Sandbox> {
    return this.operations.run(async () => {
      signal.throwIfAborted();
      await this.refreshUnusedSandbox(spec, signal);
      if (!isDeepStrictEqual(this.guest?.spec, spec)) await this.disconnect();
      delete this.guest?.isUnused;
      const guest = await this.initializedGuest(spec, signal);
      guest.files.git.preload();
      await this.disconnectOnError(() => this.options.runSetup(guest.sandbox, signal, () => guest.files.scan([])));
      return guest.sandbox;
    });
  }

  /** Starts a session's first sandbox while the first sync runs, and fills its copy once `synced` resolves. */
  async startDuringSync(synced: Promise<unknown>, spec: SandboxSpec, signal: AbortSignal): Promise<void> {
    if (stateOf(this.workspace).copyId !== undefined) return;
    await this.operations.run(async () => {
      if (this.guest || signal.aborted) return;
      const stop = new AbortController();
      const done = synced.then(() => packAhead(this.workspace, stop.signal)).catch(() => undefined);
      this.packing = { stop, done };
      await this.disconnectOnError(() => this.connect(spec, signal, { synced }));
    });
  }

  /** Starts a guest and fills its copy. Until `ready`, it has no proxy, no variables and no setup. */
  startAhead(spec: SandboxSpec, signal: AbortSignal): Promise<void> {
    return this.operations.run(async () => {
      await this.refreshUnusedSandbox(spec, signal);
      if (this.connected) return;
      const isFirst = !this.hadCopy;
      const guest = await this.disconnectOnError(() => this.connect(spec, signal, { ahead: true }));
      if (isFirst) guest.isUnused = true;
      guest.files.git.preload();
    });
  }

  /**
   * Brings the sandbox's changes into the proposal. Call it when no tool is running. Without a guest it does nothing,
   * since the next guest's first scan finds the same changes.
   */
  checkpoint(wrote: string[]): Promise<void> {
    return this.withGuest((guest) => guest.files.scan(wrote));
  }

  /** Writes the proposal into a running guest. A file that has changed there meanwhile is left for `ready` to merge. */
  pushProposal(): Promise<void> {
    return this.withGuest(async ({ files }) => {
      await files.push();
      // A command updates git as it starts, but the user may type in a terminal at any time.
      if (this.terminals.isOpen) await files.git.update();
    });
  }

  /** Brings a running guest's git up to date, as happens by itself before each command. */
  updateGit(): Promise<void> {
    return this.withGuest(({ files }) => files.git.update());
  }

  /**
   * Stops the guest, then runs `command` in `workspace.queue`. No checkpoint or sandbox process can overlap with it.
   */
  withoutGuest<Result>(command: () => Promise<Result>): Promise<Result> {
    return this.operations.run(() => this.disconnect().then(() => this.workspace.queue.run(command)));
  }

  /** Stops the guest without waiting in the queue, so that it also frees an operation that waits on a hung guest. */
  async disconnect(): Promise<void> {
    const { guest, packing } = this;
    [this.guest, this.packing] = [undefined, undefined];
    packing?.stop.abort();
    await Promise.all([guest?.sandbox.close(), guest?.files.git.close(), packing?.done]);
  }

  /** Stops the guest. Where its files would go with it, they are saved first if it has any that no checkpoint or setup holds. */
  async saveAndDisconnect(): Promise<void> {
    const guest = this.connected ? this.guest : undefined;
    const hasWritten = (): boolean =>
      this.workspace.log.all.some((event) => event.type === 'tool_started' && !event.readOnly);
    try {
      const signal = AbortSignal.timeout(SAVE_MS);
      if (guest?.link.saveFiles && hasWritten()) {
        const ignored = await unlessAborted(guest.sandbox.ignoredFiles([]), signal);
        const { included } = this;
        if (stateOf(this.workspace).undelivered.length > 0 || ignored.some(({ path }) => !included.includes(path)))
          await guest.link.saveFiles(included, signal);
      }
    } catch {
      // The next sandbox says what is gone.
    }
    await this.disconnect();
  }

  /** Stops the guest to free its room, with its files kept. Returns why it stays, if something in it would be lost. */
  giveWay(signal: AbortSignal): Promise<string | undefined> {
    return this.operations.run(async () => {
      const { guest } = this;
      if (guest?.sandbox.closed !== false) return undefined;
      if (this.terminals.isOpen) return 'its terminal is open';
      const job = (await guest.sandbox.listJobs()).find(({ state }) => state === 'running');
      if (job || stateOf(this.workspace).unscannedCall)
        return `${job?.command ?? 'a command'} still runs in it; tell the agent to stop that`;
      await guest.link.saveFiles?.(this.included, signal);
      await this.disconnect();
      return undefined;
    });
  }

  /** Disconnects a guest that is still busy `graceMs` after `signal` aborts. Returns the function that calls this off. */
  disconnectAfterAbort(signal: AbortSignal, graceMs: number): () => void {
    let timer: NodeJS.Timeout | undefined;
    const start = (): void => void (timer = setTimeout(() => void this.disconnect(), graceMs));
    signal.addEventListener('abort', start);
    return () => {
      signal.removeEventListener('abort', start);
      clearTimeout(timer);
    };
  }

  private async initializedGuest(spec: SandboxSpec, signal: AbortSignal): Promise<Guest> {
    const guest =
      this.guest?.sandbox.closed === false
        ? this.guest
        : await this.disconnectOnError(() => this.connect(spec, signal));
    return this.disconnectOnError(async () => {
      // A push leaves out files that changed in the sandbox since the last scan. Merge those in, then push again.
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
   * Stops the guest if the action fails. A guest reports each change only once, so a change could be lost in the
   * failure. A new guest's first scan lists every file again.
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

  /** Starts a guest. It resumes the session's copy if the backend still has that, and otherwise fills a new one. */
  private async connect(spec: SandboxSpec, signal: AbortSignal, options: ConnectOptions = {}): Promise<Guest> {
    const link = await this.startBackend(spec, signal, options);
    const { connectGuest } = await import('../../../sandbox/wire/connect');
    const beforeCommand = async (): Promise<void> => {
      if (!guest.files.git.isCurrent) await this.options.withLock(() => guest.files.git.update());
    };
    const guest: Guest = this.attach(await connectGuest(link, undefined, beforeCommand), spec, link);
    if (link.copyId === stateOf(this.workspace).copyId) {
      await this.resumeCopy(guest.files, link);
      await this.connectAbsoluteLinks(link);
      return guest;
    }

    await options.synced;
    signal.throwIfAborted();
    // The new copy holds no work of the agent's yet, so Stop may disconnect in the middle of filling it.
    const disconnect = (): void => void this.disconnect();
    signal.addEventListener('abort', disconnect);
    const isFilled = await this.fill(guest.files, link, signal).finally(() =>
      signal.removeEventListener('abort', disconnect),
    );
    if (isFilled) {
      await this.connectAbsoluteLinks(link);
      return guest;
    }

    // The seed under the copy was unusable, so start again with an empty copy.
    await this.disconnect();
    return this.connect(spec, signal, { useSeed: false, ahead: options.ahead });
  }

  private startBackend(
    spec: SandboxSpec,
    signal: AbortSignal,
    { synced, useSeed = true, ahead = false }: ConnectOptions,
  ): Promise<GuestLink> {
    const onProgress = (progress: Progress): void => {
      if (!ahead) this.options.onProgress(progress);
    };
    const start = { signal, ahead, onProgress };
    const offer = useSeed ? seedOffer(this.workspace, synced, start) : undefined;
    const seeding = { filledCopyId: stateOf(this.workspace).copyId, offer };
    const { backend, onWait, onLost } = this.options;
    return backend.start(spec, { ...start, seeding, onWait, onLost });
  }

  /**
   * Makes the user's absolute links into the project lead to the copy. The links themselves stay as they are, so that
   * git and review see no change.
   */
  private async connectAbsoluteLinks(link: GuestLink): Promise<void> {
    if (!link.linkToCopy) return;
    const { worker, root } = this.workspace;
    for (const path of await worker.run('linkedRoots', stateOf(this.workspace).base, root)) await link.linkToCopy(path);
  }

  /** Catches up with what changed in an existing copy since its last checkpoint. */
  private async resumeCopy(files: GuestCopy, link: GuestLink): Promise<void> {
    const { log } = this.workspace;
    if (link.saveFiles && this.included.length > 0)
      log.append({ type: 'included', files: this.included.map((path) => ({ path, stamp: null })) });
    const { discardsChanges, mirror } = stateOf(this.workspace);
    if (discardsChanges) {
      // After a rewind, only the mirror takes the changes in. The next push then overwrites them with the proposal.
      const pulled = await files.pull(mirror, []);
      log.append({ type: 'copy_updated', mirror: pulled.mirror });
    } else {
      await files.scan([]);
    }
    if (link.newContainer) log.append(newContainerNote());
  }

  private attach(sandbox: Sandbox, spec: SandboxSpec, link: GuestLink): Guest {
    const onProgress = (progress: Progress | null): void => this.options.onProgress(progress);
    const files = new GuestCopy(sandbox, this.workspace, this.terminals, onProgress, this.packing?.done);
    return (this.guest = { sandbox, files, spec, link });
  }

  /**
   * Handles a sandbox that `startAhead` started and in which nothing has run. The user may have changed files or
   * settings since. Its copy is brought up to date, or, if the spec has changed or that fails, the sandbox is removed.
   */
  private async refreshUnusedSandbox(spec: SandboxSpec, signal: AbortSignal): Promise<void> {
    const { guest } = this;
    const { copyId } = stateOf(this.workspace);
    if (!guest?.isUnused || guest.sandbox.closed || copyId === undefined) return;
    if (isDeepStrictEqual(guest.spec, spec)) {
      try {
        return await this.refillUnusedCopy(guest, copyId, signal);
      } catch {
        // The sandbox holds no work, so it is simply removed below, and the caller starts a new one.
      }
    }
    await this.disconnect();
    await this.options.backend.remove(spec.sessionId);
    this.unusedCopyId = copyId;
  }

  /** Updates an unused copy's files to the current base, as if the copy had just been made. */
  private async refillUnusedCopy(guest: Guest, copyId: string, signal: AbortSignal): Promise<void> {
    const { base, mirror: oldMirror } = stateOf(this.workspace);
    await guest.files.sendRules();
    const mirror = await guest.files.pushTree(oldMirror, base, signal);
    this.workspace.log.append({ type: 'copy_created', copyId, mirror });
  }

  /** The included files in the copy. They may be secrets, so a saved copy lacks them. */
  private get included(): string[] {
    return [...this.workspace.log.fold(includedFilesFold).keys()];
  }

  /** Whether the session has had a copy whose loss the model would notice. */
  private get hadCopy(): boolean {
    const { copyId } = stateOf(this.workspace);
    return copyId !== undefined && copyId !== this.unusedCopyId;
  }

  /**
   * Fills a new copy with base. `copy_created` is logged only at the end, so that the files missing from a half-filled
   * copy are never taken for the agent's deletions. Returns false if the copy's seed was unusable.
   */
  private async fill(files: GuestCopy, { copyId, seed }: GuestLink, signal: AbortSignal): Promise<boolean> {
    const { base, unscannedCall, undelivered } = stateOf(this.workspace);
    let mirror = base;
    if (seed) {
      if (!(await fillFromSeed(files, this.workspace.worker, seed, base, signal))) return false;
    } else {
      // An interrupted attempt may have left files in the copy, so scan it before writing.
      const leftover = await files.pull(EMPTY_TREE, [], base);
      mirror = await files.pushTree(leftover.mirror, base, signal);
    }
    // The note comes first: a crash between the two events then repeats it, instead of losing it.
    if (this.hadCopy) this.workspace.log.append(newCopyNote(unscannedCall !== undefined));
    if (this.hadCopy && undelivered.length > 0) {
      const text = `The last sandbox ended before its files could be saved. Its HOME is gone, and so is what was left in it: ${formatList(undelivered.map(({ path }) => path))}.`;
      this.workspace.log.append({ type: 'notice', level: 'warning', text });
    }
    this.workspace.log.append({ type: 'copy_created', copyId, mirror });
    return true;
  }
}

/* A backend may keep a large project as a seed, and lay each new copy over it. These functions supply the files. */

/** The stat cache has a row for each file, so its size bounds the number of files without being read. */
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

/**
 * Writes the difference between the seed's tree and `base` into a new copy that was laid over that seed. Returns false
 * if the seed is unusable.
 */
function fillFromSeed(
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
