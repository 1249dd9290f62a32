import type { Queue } from '../../../base/async';
import { IgnoreRules, type IgnoreSpec } from '../../../base/files/ignore-rules';
import { GuestError, type Sandbox, type ScanResult } from '../../../sandbox/sandbox';
import type { Progress } from '../../protocol/events';
import { isWithheld } from '../../protocol/review';
import { formatList } from '../../protocol/wording';
import type { BlobStore } from '../../store/blobs';
import { conflictNote, movedNote, undeliveredNote } from '../notes';
import { summarize } from '../state';
import type { Tree } from '../trees';
import { stateOf, type Workspace } from '../workspace';
import { withoutIncluded } from './included';
import { revertedEvents, revertsChanges, sharedEvents } from './read-only';
import { isTerminalNote, type TerminalUse } from './terminal-use';
import { pullFiles, pushFiles, type Pulled } from './transfer';
import { UndeliveredFiles } from './undelivered';

export interface GuestCopyParts {
  blobs: BlobStore;
  commands: Queue;
  terminals: TerminalUse;
  onProgress(progress: Progress | null): void;
}

/** Moves files into and out of one guest, and logs where the mirror is then. Its owner runs one call at a time. */
export class GuestCopy {
  private ignoreRules: string | undefined;
  private unsettled: ScanResult['changes'] = [];
  private readonly undelivered = new UndeliveredFiles();

  constructor(
    readonly sandbox: Sandbox,
    private readonly workspace: Workspace,
    private readonly parts: GuestCopyParts,
  ) {}

  /** Says whether the sandbox now holds all that the proposal did. */
  async push(signal?: AbortSignal): Promise<boolean> {
    const ignoreRules = await this.sendRules();
    const { mirror, proposed } = stateOf(this.workspace);
    const reached = await this.pushTree(mirror, proposed, signal);
    if (reached !== mirror) {
      await this.purgeHidden(mirror, reached, ignoreRules);
      this.workspace.log.append({ type: 'copy_updated', mirror: reached });
    }
    return reached === proposed;
  }

  pushTree(from: Tree, to: Tree, signal?: AbortSignal): Promise<Tree> {
    return pushFiles(this.sandbox, this.workspace.worker, from, to, {
      signal,
      onProgress: (progress) => this.parts.onProgress(progress),
    });
  }

  async scan(wrote: string[]): Promise<void> {
    const { log, worker } = this.workspace;
    const { mirror: base, unscannedCall, step, undelivered: known } = stateOf(this.workspace);
    const pulled = await this.pull(base, wrote);
    const { mirror } = pulled;
    const isUsers = this.parts.terminals.endScan();
    const { undelivered, moved } = await this.undelivered.update(this.sandbox, this.workspace, base, pulled);
    const news = undelivered.filter(({ path }) => !known.some((file) => file.path === path));
    const listChanged = news.length > 0 || undelivered.length !== known.length;
    if (mirror === base && !unscannedCall && !listChanged) return;

    await this.parts.commands.run(async () => {
      const winner = stateOf(this.workspace).proposed;
      const unchanged = { tree: winner, conflicts: [], changed: [] };
      const merge = mirror === base ? unchanged : await worker.run('mergeTrees', { base, winner, loser: mirror });
      // The mirror moves without the proposal, so the next push puts the sandbox's files back.
      const reverts = revertsChanges(log, this.parts.terminals.isOpen);
      // Where the user has had a terminal, even before a crash, any change may be theirs, so none is thrown away.
      const isShared = reverts && mirror !== base && log.all.some(isTerminalNote);
      const { tree, conflicts, changed } = isShared
        ? await worker.run('mergePaths', { base, winner, loser: mirror }, merge.changed.filter(isUsers))
        : reverts
          ? unchanged
          : merge;
      log.append({
        type: 'checkpoint',
        ...(unscannedCall ?? { step }),
        proposed: tree,
        mirror,
        changed: summarize(changed),
        conflicts: conflicts.length > 0 ? conflicts : undefined,
        undelivered: listChanged ? undelivered : undefined,
        moved: moved.length > 0 && !reverts ? moved : undefined,
      });
      if (isShared) for (const event of sharedEvents(changed, conflicts)) log.append(event);
      else if (reverts && merge.changed.length > 0)
        for (const event of revertedEvents(merge.changed)) log.append(event);
      else if (conflicts.length > 0) log.append(conflictNote(conflicts));
      if (news.length > 0) log.append(undeliveredNote(news));
      if (moved.length > 0 && !reverts) log.append(movedNote(moved));
    });
  }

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

  async sendRules(): Promise<string> {
    const { ignoreRules } = stateOf(this.workspace);
    if (ignoreRules === undefined) throw new Error('the sandbox was started before the first sync');
    if (this.ignoreRules !== ignoreRules) {
      await this.sandbox.setIgnoreRules(await this.loadRules(ignoreRules));
      this.ignoreRules = ignoreRules;
    }
    return ignoreRules;
  }

  private async loadRules(blob: string): Promise<IgnoreSpec> {
    return JSON.parse((await this.parts.blobs.load(blob)).toString()) as IgnoreSpec;
  }

  /** A file that left the copy because it is now withheld or ignored could still be read from the sandbox's git. */
  private async purgeHidden(from: Tree, to: Tree, ignoreRules: string): Promise<void> {
    const { log, worker } = this.workspace;
    const removed = (await worker.run('diffTrees', from, to)).flatMap(({ path, after }) => (after ? [] : path));
    if (removed.length === 0) return;
    const { skipped, step } = stateOf(this.workspace);
    const withheld = new Set(skipped.filter(isWithheld).map(({ path }) => path));
    const rules = new IgnoreRules(await this.loadRules(ignoreRules));
    const hidden = removed.filter((path) => withheld.has(path) || rules.ignores(path));
    if (hidden.length === 0) return;
    await this.sandbox.purgeFromGit(hidden);
    const text = `The sandbox's git is one commit again, with no other branch or stash, since these files are now withheld or ignored: ${formatList(hidden)}`;
    if (step > 0) log.append({ type: 'note', source: 'sandbox', text });
  }
}

/** The guest stays up and the model is told, since only the agent can delete the excess. */
function skipAllIfOversize(error: unknown): ScanResult {
  if (!(error instanceof GuestError) || !['TOO_MANY_FILES', 'TOO_LARGE'].includes(error.code)) throw error;
  return {
    complete: false,
    changes: [],
    skipped: [{ path: './', reason: `nothing new is delivered. ${error.message}` }],
  };
}
