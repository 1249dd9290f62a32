import { IgnoreRules } from '../../../base/files/ignore-rules';
import { GuestError, type Sandbox, type ScanResult } from '../../../sandbox/sandbox';
import type { Progress } from '../../protocol/events';
import { withheldPaths } from '../state/commits';
import { summarizePaths } from '../state/folds';
import { conflictNote, movedNote, undeliveredNote } from '../state/notes';
import { loadIgnoreSpec, stateOf, type Workspace } from '../state/workspace';
import type { Tree } from '../trees/trees';
import { GuestGit, type ScannedWork } from './guest-git';
import { withoutIncluded } from './included';
import {
  GIT_REVERTED_NOTE,
  isTerminalNote,
  revertedEvents,
  revertsChanges,
  sharedEvents,
  type TerminalUse,
} from './read-only';
import { pullFiles, pushFiles, type Pulled } from './transfer';
import { UndeliveredFiles } from './undelivered';

/** Moves files into and out of one guest, and logs the resulting mirror. Calls must not overlap. */
export class GuestCopy {
  private ignoreRules: string | undefined;
  /** Files that changed while the last pull fetched them. The next pull checks them again. */
  private unsettled: ScanResult['changes'] = [];
  private readonly undelivered = new UndeliveredFiles();
  readonly git: GuestGit;

  constructor(
    readonly sandbox: Sandbox,
    private readonly workspace: Workspace,
    private readonly terminals: TerminalUse,
    private readonly onProgress: (progress: Progress | null) => void,
    packedAhead?: Promise<void>,
  ) {
    this.git = new GuestGit(sandbox.git, workspace, onProgress, packedAhead);
  }

  /** Writes the proposal into the sandbox. Returns false if a file was not written because it had changed there. */
  async push(signal?: AbortSignal): Promise<boolean> {
    const ignoreRules = await this.sendRules();
    const { mirror, proposed } = stateOf(this.workspace);
    const reached = await this.pushTree(mirror, proposed, signal);
    if (reached !== mirror) {
      const purged = (await this.removesHidden(mirror, reached, ignoreRules)) || undefined;
      this.workspace.log.append({ type: 'copy_updated', mirror: reached, purged });
    }
    return reached === proposed;
  }

  pushTree(from: Tree, to: Tree, signal?: AbortSignal): Promise<Tree> {
    return pushFiles(this.sandbox, this.workspace.worker, from, to, {
      signal,
      onProgress: this.onProgress,
    });
  }

  /** Merges the sandbox's changes into the proposal, and logs a checkpoint. `wrote` lists what file tools wrote. */
  scan(wrote: string[]): Promise<void> {
    return this.git.scan((work) => this.scanFiles(wrote, work));
  }

  private async scanFiles(wrote: string[], gitMirror: ScannedWork | undefined): Promise<void> {
    const { log, worker } = this.workspace;
    const { mirror: oldMirror, unscannedCall, step, undelivered: known } = stateOf(this.workspace);
    const pulled = await this.pull(oldMirror, wrote);
    const { mirror } = pulled;
    const copyChanged = mirror !== oldMirror;
    const userTypedName = this.terminals.endScan();
    const { undelivered, moved } = await this.undelivered.update(this.sandbox, this.workspace, oldMirror, pulled);
    const newlyUndelivered = undelivered.filter(({ path }) => !known.some((file) => file.path === path));
    const listChanged = newlyUndelivered.length > 0 || undelivered.length !== known.length;
    if (!copyChanged && !unscannedCall && !listChanged && gitMirror === undefined) return;

    await this.workspace.queue.run(async () => {
      const { proposed } = stateOf(this.workspace);
      // The old mirror is the common ancestor of the proposal and of what the sandbox holds now.
      const sides = { base: oldMirror, ours: proposed, theirs: mirror };
      const unchanged = { tree: proposed, conflicts: [], changed: [] };
      const merge = copyChanged ? await worker.run('mergeTrees', sides) : unchanged;
      // To revert, the checkpoint moves the mirror but not the proposal. The next push then restores the files.
      const reverts = revertsChanges(log, this.terminals.isOpen);
      // If the user has ever had a terminal in this session, any change may be theirs, so none is thrown away. Files
      // whose names they typed are merged, and the other changes become conflicts.
      const isShared = reverts && copyChanged && log.all.some(isTerminalNote);
      const { tree, conflicts, changed } = isShared
        ? await worker.run('mergePaths', sides, merge.changed.filter(userTypedName))
        : reverts
          ? unchanged
          : merge;
      log.append({
        type: 'checkpoint',
        ...(unscannedCall ?? { step }),
        proposed: tree,
        mirror,
        changed: summarizePaths(changed),
        conflicts: conflicts.length > 0 ? conflicts : undefined,
        undelivered: listChanged ? undelivered : undefined,
        moved: moved.length > 0 && !reverts ? moved : undefined,
        gitMirror,
        gitWork: reverts ? undefined : gitMirror,
      });
      if (reverts && gitMirror !== undefined) log.append(GIT_REVERTED_NOTE);
      if (isShared) for (const event of sharedEvents(changed, conflicts)) log.append(event);
      else if (reverts && merge.changed.length > 0)
        for (const event of revertedEvents(merge.changed)) log.append(event);
      else if (conflicts.length > 0) log.append(conflictNote(conflicts));
      if (newlyUndelivered.length > 0) log.append(undeliveredNote(newlyUndelivered));
      if (moved.length > 0 && !reverts) log.append(movedNote(moved));
    });
  }

  /** Scans the sandbox and stores what differs from `mirror`. It logs nothing. */
  async pull(mirror: Tree, wrote: string[], expected?: Tree): Promise<Pulled & { scan: ScanResult }> {
    const ignoreRules = await this.sendRules();
    const { scan: found, altered } = withoutIncluded(
      this.workspace,
      await this.sandbox.scan().catch(skipAllIfOversize),
    );
    const scan = found.complete ? found : { ...found, changes: [...this.unsettled, ...found.changes] };
    const pulled = await pullFiles(this.sandbox, this.workspace.worker, {
      mirror,
      ignoreRules,
      scan,
      wrote: wrote.filter((path) => !altered.some((file) => file.path === path)),
      expected,
    });
    this.unsettled = pulled.unsettled;
    return { ...pulled, refused: [...pulled.refused, ...altered], scan };
  }

  /** Sends the current ignore rules to the guest unless it has them, and resolves to their blob's hash. */
  async sendRules(): Promise<string> {
    const { ignoreRules } = stateOf(this.workspace);
    if (ignoreRules === undefined) throw new Error('the sandbox was started before the first sync');
    if (this.ignoreRules !== ignoreRules) {
      await this.sandbox.setIgnoreRules(await loadIgnoreSpec(this.workspace, ignoreRules));
      this.ignoreRules = ignoreRules;
    }
    return ignoreRules;
  }

  /**
   * Whether a file was removed between `from` and `to` because it is now withheld or ignored. The agent could still read
   * it from a commit or a stash of its own.
   */
  private async removesHidden(from: Tree, to: Tree, ignoreRules: string): Promise<boolean> {
    const removed = (await this.workspace.worker.run('diffTrees', from, to)).flatMap(({ path, after }) =>
      after ? [] : path,
    );
    if (removed.length === 0) return false;
    const withheld = new Set(withheldPaths(this.workspace));
    const rules = new IgnoreRules(await loadIgnoreSpec(this.workspace, ignoreRules));
    return removed.some((path) => withheld.has(path) || rules.ignores(path));
  }
}

/**
 * Turns the error for a copy that is over the size limits into a scan that skips everything. The guest must keep
 * running, since only the agent can delete the excess files.
 */
function skipAllIfOversize(error: unknown): ScanResult {
  if (!(error instanceof GuestError) || !['TOO_MANY_FILES', 'TOO_LARGE'].includes(error.code)) throw error;
  return {
    complete: false,
    changes: [],
    skipped: [{ path: './', reason: `nothing new is delivered. ${error.message}` }],
  };
}
