import { secretFlagger } from '../guards/redaction/flag';
import type { Secret } from '../guards/redaction/redactor';
import type { Layouts } from '../protocol/events';
import type { FileChange } from '../protocol/review';
import { diffFile, layoutKey, type FileDiff } from './file-diff';
import { flagOf, linkFlagger } from './flags';
import { clashFinder } from './paths';
import { pairRenames } from './renames';
import type { Stores } from './stores';
import type { Tree } from './trees';

export interface Proposal {
  base: Tree;
  proposed: Tree;
  layouts: Layouts;
  /** A change that holds one of these is flagged. */
  secrets?: Secret[];
  /** Where deleted files went, by their old path, if that place is not delivered. */
  movedTo?: Map<string, string>;
  /** By path, why a rule flags a change. */
  ruleFlags?: Map<string, string>;
}

/** The diffs of the last proposal. A decision changes one file, so the next review reuses all the others. */
let lastDiffs = new Map<string, FileDiff>();

/** `diff(base, proposed)`, in hunks. */
export function pendingChanges(stores: Stores, proposal: Proposal): FileChange[] {
  const { base, proposed, layouts, secrets = [], movedTo, ruleFlags } = proposal;
  const findClash = clashFinder(stores.trees, proposed);
  const secretFlagOf = secretFlagger(stores, secrets);
  const linkFlagOf = linkFlagger(stores, [base, proposed]);
  const diffs = new Map<string, FileDiff>();
  const changes = pairRenames(stores, stores.trees.diff(base, proposed)).map((pair): FileChange => {
    const key = JSON.stringify([pair, layouts[layoutKey(pair.before?.hash ?? '', pair.after?.hash ?? '')]]);
    const diff = lastDiffs.get(key) ?? diffFile(stores, pair, layouts);
    diffs.set(key, diff);
    const status =
      pair.oldPath !== undefined ? 'renamed' : !pair.before ? 'added' : pair.after ? 'modified' : 'deleted';
    const destination = status === 'deleted' ? movedTo?.get(pair.path) : undefined;
    const movedFlag =
      destination && `it was moved to ${destination}, which is not delivered, so accepting only deletes it`;
    return {
      ...diff,
      status,
      linesAdded: diff.hunks.reduce((sum, hunk) => sum + hunk.newLines, 0),
      linesRemoved: diff.hunks.reduce((sum, hunk) => sum + hunk.oldLines, 0),
      flag: movedFlag ?? flagOf(stores, pair) ?? linkFlagOf(pair) ?? secretFlagOf(pair) ?? ruleFlags?.get(pair.path),
      clash: status === 'added' || status === 'renamed' ? findClash(pair.path) : undefined,
    };
  });
  lastDiffs = diffs;
  return changes;
}
