import { isDeepStrictEqual } from 'node:util';
import { Queue } from '../../../base/async';
import { Problem } from '../../../base/problem';
import type { GuestLink, SandboxBackend, SandboxSpec, StartOptions } from '../../../sandbox/backend';
import { GuestError, type Sandbox } from '../../../sandbox/sandbox';
import type { Progress } from '../../protocol/events';
import { newContainerNote, newCopyNote } from '../notes';
import { EMPTY_TREE, type Tree } from '../trees';
import { stateOf, type Workspace } from '../workspace';
import { GuestCopy } from './guest-copy';
import { growFromSeed, seedOffer } from './seed';
import { TerminalUse } from './terminal-use';

interface Guest {
  sandbox: Sandbox;
  files: GuestCopy;
  spec: SandboxSpec;
  equipped?: true;
}

/** A guest in which nothing has run. Its copy holds `mirror`, as its one commit. */
export interface UnusedGuest {
  sandbox: Sandbox;
  spec: SandboxSpec;
  copyId: string;
  mirror: Tree;
}

/**
 * Keeps the sandbox's files and the proposal in step. The agent's changes come out as checkpoints; the user's syncs,
 * rejections and edits go in. Where both changed a file since it was last mirrored, the user's side wins the merge.
 * Only this class moves the mirror, one operation at a time, and only while its caller holds the session's lease.
 */
export class WorkingCopy {
  readonly terminals = new TerminalUse();
  private guest: Guest | undefined;
  private readonly operations = new Queue();

  constructor(
    private readonly workspace: Workspace,
    private readonly parts: {
      backend: SandboxBackend;
      /** A guest of this spec that was started before the session was. */
      unused?(spec: SandboxSpec, options: StartOptions): Promise<UnusedGuest | undefined>;
      /** Readies a new guest for work, once it holds the proposal. */
      equip(sandbox: Sandbox, signal: AbortSignal): Promise<void>;
      /** Follows that, and comes before each later use too. */
      supply(sandbox: Sandbox, signal: AbortSignal, checkpoint: () => Promise<void>): Promise<void>;
      onProgress(progress: Progress | null): void;
    },
  ) {}

  get connected(): boolean {
    return this.guest?.sandbox.closed === false;
  }

  /** The running sandbox, readied for work or not. Only for reading its files. */
  get running(): Sandbox | undefined {
    return this.connected ? this.guest?.sandbox : undefined;
  }

  /** The running sandbox, if it has been readied for work. */
  get working(): Sandbox | undefined {
    return this.connected && this.guest?.equipped ? this.guest.sandbox : undefined;
  }

  /** The same, once all that is under way, such as setup, has finished. */
  whenSettled(): Promise<Sandbox | undefined> {
    return this.operations.run(() => Promise.resolve(this.working));
  }

  /** A sandbox that holds the proposal, once every earlier checkpoint is in. Starts one if need be. */
  ready(spec: SandboxSpec, signal: AbortSignal): Promise<Sandbox> {
    return this.operations.run(async () => {
      signal.throwIfAborted();
      if (!isDeepStrictEqual(this.guest?.spec, spec)) await this.disconnect();
      const guest = await this.equipped(spec, signal);
      await this.guarded(() => this.parts.supply(guest.sandbox, signal, () => guest.files.scan([])));
      return guest.sandbox;
    });
  }

  /** Starts a session's first sandbox while its first sync runs, and fills it once that has ended. */
  async startBeside(synced: Promise<unknown>, spec: SandboxSpec, signal: AbortSignal): Promise<void> {
    if (stateOf(this.workspace).copyId !== undefined) return;
    await this.operations.run(async () => {
      if (!this.guest && !signal.aborted) await this.guarded(() => this.connect(spec, signal, { synced }));
    });
  }

  /** Starts a guest on the copy and no more: until `ready`, it has no proxy, no variables and no setup. */
  startAhead(spec: SandboxSpec, signal: AbortSignal): Promise<void> {
    return this.operations.run(async () => {
      if (!this.connected) await this.guarded(() => this.connect(spec, signal, { ahead: true }));
    });
  }

  /** Gives up the guest that `startAhead` has just filled, for another copy's `unused`. */
  handOver(): UnusedGuest | undefined {
    const { guest } = this;
    const { copyId, mirror } = stateOf(this.workspace);
    this.guest = undefined;
    return guest && copyId !== undefined ? { sandbox: guest.sandbox, spec: guest.spec, copyId, mirror } : undefined;
  }

  /** Call when no tool is running. Without a guest it does nothing, and the next one's first scan makes up for it. */
  checkpoint(wrote: string[]): Promise<void> {
    return this.withGuest((guest) => guest.files.scan(wrote));
  }

  /** Hands the user's decisions to a running guest. A file that it cannot write yet is left for `ready`. */
  catchUp(): Promise<void> {
    return this.withGuest((guest) => guest.files.push());
  }

  /** Runs a command that must meet no checkpoint and no running process, once the guest has ended. */
  withoutGuest<Result>(command: () => Promise<Result>): Promise<Result> {
    return this.operations.run(() => this.disconnect().then(() => this.workspace.queue.run(command)));
  }

  /** Does not wait for its turn, so it also frees an operation that waits on a guest which has hung. */
  async disconnect(): Promise<void> {
    const { guest } = this;
    this.guest = undefined;
    await guest?.sandbox.close();
  }

  private async equipped(spec: SandboxSpec, signal: AbortSignal): Promise<Guest> {
    const guest =
      this.guest?.sandbox.closed === false ? this.guest : await this.guarded(() => this.connect(spec, signal));
    return this.guarded(async () => {
      if (!(await guest.files.push(signal))) {
        await guest.files.scan([]);
        await guest.files.push(signal);
      }
      if (!guest.equipped) {
        await this.parts.equip(guest.sandbox, signal);
        guest.equipped = true;
      }
      return guest;
    });
  }

  private withGuest(action: (guest: Guest) => Promise<unknown>): Promise<void> {
    return this.operations.run(async () => {
      const { guest } = this;
      if (guest?.sandbox.closed === false) await this.guarded(() => action(guest));
    });
  }

  /** A guest reports each change once. After any failure it is dropped, so that the next scan is a complete one. */
  private async guarded<Result>(action: () => Promise<Result>): Promise<Result> {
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
      this.parts.onProgress(null);
    }
  }

  private async connect(
    spec: SandboxSpec,
    signal: AbortSignal,
    { synced, seeded = true, ahead = false }: { synced?: Promise<unknown>; seeded?: boolean; ahead?: boolean } = {},
  ): Promise<Guest> {
    const { workspace } = this;
    const options = { signal, ahead, onProgress: (progress: Progress) => ahead || this.parts.onProgress(progress) };
    const unused = await this.parts.unused?.(spec, options);
    const inherited = unused && (await this.inherit(unused, signal, synced));
    if (inherited) return inherited;
    const offer = seeded ? seedOffer(workspace, synced, options) : undefined;
    const seeding = { filledCopyId: stateOf(workspace).copyId, offer };
    const link = await this.parts.backend.start(spec, { ...options, seeding });
    const { connectGuest } = await import('../../../sandbox/wire/connect');
    const guest = this.attach(await connectGuest(link), spec);
    const { files } = guest;
    if (link.copyId === stateOf(workspace).copyId) {
      const { disownsChanges, mirror } = stateOf(workspace);
      if (!disownsChanges) await files.scan([]);
      else workspace.log.append({ type: 'copy_updated', mirror: (await files.pull(mirror, [])).mirror });
      if (link.newContainer) workspace.log.append(newContainerNote());
      return guest;
    }
    await synced;
    signal.throwIfAborted();
    // Nothing of the agent's is there yet, so Stop need not wait for the guest.
    const cut = (): void => void this.disconnect();
    signal.addEventListener('abort', cut);
    if (await this.fill(files, link, signal).finally(() => signal.removeEventListener('abort', cut))) return guest;
    await this.disconnect();
    return this.connect(spec, signal, { seeded: false, ahead });
  }

  private attach(sandbox: Sandbox, spec: SandboxSpec): Guest {
    const { blobs, queue: commands } = this.workspace;
    const files = new GuestCopy(sandbox, this.workspace, { ...this.parts, blobs, commands, terminals: this.terminals });
    return (this.guest = { sandbox, files, spec });
  }

  /** Leaves the guest as `fill` would have. One that fails is removed, with a commit that may be out of date. */
  private async inherit(
    unused: UnusedGuest,
    signal: AbortSignal,
    synced?: Promise<unknown>,
  ): Promise<Guest | undefined> {
    const { sandbox, spec, copyId } = unused;
    const guest = this.attach(sandbox, spec);
    try {
      await synced;
      signal.throwIfAborted();
      await guest.files.sendRules();
      const mirror = await guest.files.pushTree(unused.mirror, stateOf(this.workspace).base, signal);
      if (mirror !== unused.mirror) {
        const uncommit = { command: 'rm -rf .git', timeoutMs: 60_000, background: false };
        await sandbox.run(uncommit, { signal, onOutput: () => undefined });
        await sandbox.commitBaseline();
      }
      this.workspace.log.append({ type: 'copy_created', copyId, mirror });
      return guest;
    } catch {
      await this.disconnect();
      await this.parts.backend.remove(spec.sessionId);
      return undefined;
    }
  }

  /**
   * The copy counts only once it is whole, so one that was left half made is never read as the agent's work. Says
   * false if its seed was of no use.
   */
  private async fill(files: GuestCopy, { copyId, seed }: GuestLink, signal: AbortSignal): Promise<boolean> {
    const { base, copyId: earlier, unscannedCall } = stateOf(this.workspace);
    let mirror = base;
    if (seed) {
      if (!(await growFromSeed(files, this.workspace.worker, seed, base, signal))) return false;
    } else {
      const leftover = await files.pull(EMPTY_TREE, [], base);
      mirror = await files.pushTree(leftover.mirror, base, signal);
      this.parts.onProgress({ label: 'Setting up git in the sandbox' });
      await files.sandbox.commitBaseline();
    }
    // In this order, a crash between the two repeats the note. In the other, it would lose it.
    if (earlier !== undefined) this.workspace.log.append(newCopyNote(unscannedCall !== undefined));
    this.workspace.log.append({ type: 'copy_created', copyId, mirror });
    return true;
  }
}
