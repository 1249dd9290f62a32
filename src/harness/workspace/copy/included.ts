import { hashBytes, type FileEntry } from '../../../base/files/entry';
import { IgnoreRules } from '../../../base/files/ignore-rules';
import type { CopyWrite, Sandbox, ScanResult } from '../../../sandbox/sandbox';
import { isWithheld, WITHHELD, type Skipped } from '../../protocol/review';
import { formatList } from '../../protocol/wording';
import { withholdReason } from '../secrets/secret-files';
import { includedFilesFold } from '../state/folds';
import { loadIgnoreSpec, stateOf, type Workspace } from '../state/workspace';
import { TreeStore } from '../trees/trees';

/*
 * Secret and ignored files, which are in no tree. Those that the user has included go from their folder straight into
 * the sandbox, and never into the store. Of the withheld ones, the model is told only the names.
 */

export interface IncludedFile {
  path: string;
  kind: 'file' | 'executable';
  bytes: Buffer;
}

/** Writes the included files that are new or changed into the sandbox, and deletes those no longer included. */
export async function placeIncluded(workspace: Workspace, sandbox: Sandbox, matched: IncludedFile[]): Promise<void> {
  const { log } = workspace;
  const placed = log.fold(includedFilesFold);
  const wanted = await outsideTrees(workspace, matched);
  const paths = new Set(wanted.map(({ path }) => path));
  const changes = [
    ...[...placed.keys()].filter((path) => !paths.has(path)).map((path) => ({ path, content: null, stamp: null })),
    ...wanted
      .map(({ path, ...content }) => ({ path, content, stamp: stampOf(path, entryOf(content)) }))
      .filter(({ path, stamp }) => placed.get(path) !== stamp),
  ];
  if (changes.length === 0) return;

  const present = await sandbox.fetch(changes.map(({ path }) => path));
  const made = await sandbox.apply(
    changes.map(({ path, content }, index) => {
      const found = present[index];
      return { path, content, expected: found ? entryOf(found) : null };
    }),
  );
  const done = changes.filter((_, index) => made[index]);
  const renewed = done.map(({ path }) => path).filter((path) => placed.has(path));
  const blocked = changes.filter((_, index) => !made[index]).map(({ path }) => path);
  if (done.length > 0) log.append({ type: 'included', files: done.map(({ path, stamp }) => ({ path, stamp })) });
  if (renewed.length > 0) {
    const text = `These included files were replaced or removed, to match the user's: ${formatList(renewed)}`;
    log.append({ type: 'note', source: 'include', text });
  }
  if (blocked.length > 0) {
    const text = `Something in the sandbox is in the way of these included files: ${formatList(blocked)}`;
    log.append({ type: 'notice', level: 'warning', text });
  }
}

/** Takes included files out of a scan, so that none is fetched, and lists those that the agent changed. */
export function withoutIncluded({ log }: Workspace, scan: ScanResult): { scan: ScanResult; altered: Skipped[] } {
  const placed = log.fold(includedFilesFold);
  if (placed.size === 0) return { scan, altered: [] };
  return {
    scan: { ...scan, changes: scan.changes.filter(({ path }) => !placed.has(path)) },
    altered: scan.changes
      .filter(({ path, entry }) => entry && placed.has(path) && placed.get(path) !== stampOf(path, entry))
      .map(({ path }) => ({ path, reason: WITHHELD })),
  };
}

/**
 * Returns those of `files` that are in no tree. An `include` folder or glob may also match ordinary files, which the
 * copy already has.
 */
async function outsideTrees(workspace: Workspace, files: IncludedFile[]): Promise<IncludedFile[]> {
  const { base, ignoreRules, skipped } = stateOf(workspace);
  if (files.length === 0 || ignoreRules === undefined) return [];
  const trees = new TreeStore(workspace.blobs);
  const rules = new IgnoreRules(await loadIgnoreSpec(workspace, ignoreRules));
  const withheld = new Set(skipped.filter(isWithheld).map(({ path }) => path));
  // A replay reads today's folder without a sync, so `skipped` may lack some of its secrets.
  const isUnlistedSecret = ({ path, bytes }: IncludedFile): boolean =>
    !trees.get(base, path) && withholdReason({ path, bytes, isTracked: false }) !== undefined;
  return files.filter((file) => withheld.has(file.path) || rules.ignores(file.path) || isUnlistedSecret(file));
}

function entryOf({ kind, bytes }: NonNullable<CopyWrite['content']>): FileEntry {
  return { kind, hash: hashBytes(bytes), size: bytes.length };
}

/** A short hash that changes when the path or content of any of these files does. */
export function stampOfAll(files: IncludedFile[]): string {
  return shortHash(files.map(({ path, bytes }) => path + hashBytes(bytes)).join());
}

function stampOf(path: string, { kind, hash }: FileEntry): string {
  return shortHash(`${path} ${kind} ${hash}`);
}

/**
 * A hash for the log. It is short on purpose: long enough to notice a change, too short to confirm a guess at the
 * content.
 */
function shortHash(text: string): string {
  return hashBytes(text).slice(0, 6);
}

const NOTE_SOURCE = 'withheld';
const MAX_NAMED = 30;

/** Tells the model and the user which files are withheld, whenever that list has changed. */
export function announceWithheld(workspace: Workspace, included: string[]): void {
  const { log } = workspace;
  const given = new Set(included);
  const paths = stateOf(workspace).skipped.flatMap((file) =>
    isWithheld(file) && !given.has(file.path) ? file.path : [],
  );
  const told = log.branch.findLast((event) => event.type === 'note' && event.source === NOTE_SOURCE);
  if (paths.length === 0 && !told) return;
  const names = formatList(paths, paths.length, MAX_NAMED);
  const note =
    paths.length === 0
      ? 'No file is withheld from you any more.'
      : `The user has these files, but they are withheld from you as secrets: ${names}\nDo not recreate them or work around them. If the task needs one, ask the user to include it.`;
  const text = workspace.redactor?.redact(note) ?? note;
  if (told?.type === 'note' && told.text === text) return;
  log.append({ type: 'note', source: NOTE_SOURCE, text });
  if (paths.length === 0) return;
  const step =
    'To put one in the sandbox, click Include in Sandbox beside it in the Changes view (in a terminal: belay include PATH).';
  log.append({ type: 'notice', level: 'info', text: `Withheld from the agent as secrets: ${names}. ${step}` });
}
