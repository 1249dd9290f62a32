import { hashBytes, type FileEntry } from '../../../base/files/entry';
import { diffLines, type Edit } from '../../../base/text/line-diff';
import type { Layouts } from '../../protocol/events';
import type { Hunk, StepDiff, Version } from '../../protocol/review';
import { firstFew, previewOf, splitVersions, type SplitVersions } from '../text/lines';
import { bytesOf, type PathChange, type Stores, type Tree } from './trees';

export interface FilePair extends PathChange {
  oldPath?: string;
}

export interface FileDiff extends FilePair {
  binary: boolean;
  hunks: Hunk[];
}

type HunkDraft = Omit<Hunk, 'id'> & { content: unknown };

const NO_LINES = { oldStart: 1, oldLines: 0, newStart: 1, newLines: 0 };

/** Cuts one file's change into hunks. */
export function diffFile(stores: Stores, pair: FilePair, layouts: Layouts): FileDiff {
  const { path, oldPath, before, after } = pair;
  let drafts: HunkDraft[] = [];
  if (oldPath !== undefined)
    drafts.push({ ...NO_LINES, kind: 'rename', text: `renamed from ${oldPath}`, content: oldPath });
  const plainFiles = before !== null && after !== null && before.kind !== 'link' && after.kind !== 'link';
  if (plainFiles && before.kind !== after.kind) {
    const text = after.kind === 'executable' ? 'made executable' : 'no longer executable';
    drafts.push({ ...NO_LINES, kind: 'mode', text, content: after.kind });
  }

  let binary = false;
  if (before?.hash !== after?.hash || (!plainFiles && before?.kind !== after?.kind)) {
    const split = splitVersions([before, after].flatMap((version) => (version ? [bytesOf(stores, version)] : [])));
    binary = !split;
    if (split && plainFiles) drafts = drafts.concat(lineHunks(split, layouts[layoutKey(before.hash, after.hash)]));
    else drafts.push(wholeFileHunk(stores, pair, split));
  }
  const hunks = drafts.map(({ content, ...hunk }) => ({
    id: hashBytes(JSON.stringify([path, hunk.kind, hunk.oldStart, content])).slice(0, 12),
    ...hunk,
  }));
  return { ...pair, binary, hunks };
}

/** The text of a change's first hunks, for a conflict, which is not reviewed hunk by hunk. */
export function describeChange(stores: Stores, before: Version, after: Version): string {
  const { hunks } = diffFile(stores, { path: '', before, after }, {});
  return firstFew(hunks.map((hunk) => hunk.text));
}

export function layoutKey(beforeHash: string, afterHash: string): string {
  return `${beforeHash}:${afterHash}`;
}

export function editOf({ oldStart, oldLines, newStart, newLines }: Hunk): Edit {
  return { oldAt: oldStart - 1, oldCount: oldLines, newAt: newStart - 1, newCount: newLines };
}

/**
 * Diffs lines for review. Two larger edits are joined if only a blank line or a bracket between them happens to match. So are
 * all that resolve one conflict of git's, since only some of them would leave a marker behind.
 */
export function reviewEdits(before: string[], after: string[]): Edit[] {
  const isBlock = (edit: Edit): boolean => edit.oldCount + edit.newCount >= 4;
  const edits: Edit[] = [];
  let conflictEnd = -1;
  for (const edit of diffLines(before, after)) {
    const last = edits.at(-1);
    const gap = last ? before.slice(last.oldAt + last.oldCount, edit.oldAt) : [];
    const isNear = last && isBlock(last) && isBlock(edit) && gap.length <= 2 && !/[\w\x80-\xFF]/.test(gap.join(''));
    if (last && (isNear || edit.oldAt <= conflictEnd)) {
      last.oldCount = edit.oldAt + edit.oldCount - last.oldAt;
      last.newCount = edit.newAt + edit.newCount - last.newAt;
    } else edits.push(edit);
    const opening = before
      .slice(edit.oldAt, edit.oldAt + edit.oldCount)
      .findLastIndex((line) => line.startsWith('<<<<<<< '));
    if (opening >= 0) conflictEnd = closingMarker(before, edit.oldAt + opening);
  }
  return edits;
}

/** The line that ends the conflict which opens at `start`, or -1. */
function closingMarker(lines: string[], start: number): number {
  for (let at = start + 1; at < lines.length && !lines[at]?.startsWith('<<<<<<< '); at++)
    if (lines[at]?.startsWith('>>>>>>> ')) return at;
  return -1;
}

function lineHunks(split: SplitVersions, layout: Layouts[string] | undefined): HunkDraft[] {
  const [before = [], after = []] = split.lines;
  const edits =
    layout?.map(([oldAt, oldCount, newAt, newCount]) => ({ oldAt, oldCount, newAt, newCount })) ??
    reviewEdits(before, after);
  return edits.map(({ oldAt, oldCount, newAt, newCount }) => {
    const [removed, added] = [before.slice(oldAt, oldAt + oldCount), after.slice(newAt, newAt + newCount)];
    const lines = { oldStart: oldAt + 1, oldLines: oldCount, newStart: newAt + 1, newLines: newCount };
    return { kind: 'lines', ...lines, text: previewOf(split, removed, added), content: [removed, added] };
  });
}

function wholeFileHunk(stores: Stores, { before, after }: FilePair, split: SplitVersions | undefined): HunkDraft {
  const content = [before?.hash, before?.kind === 'link', after?.hash, after?.kind === 'link', !before && after?.kind];
  if (split && before?.kind !== 'link' && after?.kind !== 'link' && split.lines[0]?.length) {
    const [removed, added] = before ? [split.lines[0], []] : [[], split.lines[0]];
    const lines = { ...NO_LINES, oldLines: removed.length, newLines: added.length };
    return { kind: 'file', ...lines, text: previewOf(split, removed, added), content };
  }
  const describe = (sign: string, version: Version): string[] => {
    if (!version) return [];
    if (version.kind === 'link') return [`${sign}link to ${bytesOf(stores, version).toString().slice(0, 400)}`];
    return [version.size === 0 ? `${sign}empty file` : `${sign}file of ${version.size} bytes`];
  };
  return { kind: 'file', ...NO_LINES, text: [...describe('-', before), ...describe('+', after)].join('\n'), content };
}

/** Past either of these two limits, a rename is detected only if the file's content is unchanged. */
const MAX_COMPARISONS = 2500;
const MAX_COMPARED_BYTES = 1024 * 1024;
const MIN_SIMILARITY = 0.5;

interface Candidate {
  path: string;
  entry: FileEntry;
}

/** Joins a deleted and an added file into a rename when they are the same, or share half of their text. */
export function pairRenames(stores: Stores, changes: PathChange[]): FilePair[] {
  const candidate = (path: string, entry: FileEntry | null, other: FileEntry | null): Candidate[] =>
    entry && !other && entry.size > 0 && entry.kind !== 'link' ? [{ path, entry }] : [];
  const deleted = changes.flatMap(({ path, before, after }) => candidate(path, before, after));
  const added = changes.flatMap(({ path, before, after }) => candidate(path, after, before));
  const sources = new Map<string, Candidate>();
  const moved = new Set<string>();
  const pair = (from: Candidate | undefined, to: Candidate): void => {
    if (!from || moved.has(from.path) || sources.has(to.path)) return;
    sources.set(to.path, from);
    moved.add(from.path);
  };

  const byHash = new Map<string, Candidate[]>();
  for (const file of deleted.toReversed()) {
    if (!byHash.has(file.entry.hash)) byHash.set(file.entry.hash, []);
    byHash.get(file.entry.hash)?.push(file);
  }
  for (const file of added) pair(byHash.get(file.entry.hash)?.pop(), file);

  const leftDeleted = deleted.filter(({ path, entry }) => !moved.has(path) && entry.size <= MAX_COMPARED_BYTES);
  const leftAdded = added.filter(({ path, entry }) => !sources.has(path) && entry.size <= MAX_COMPARED_BYTES);
  for (const { from, to } of similarPairs(stores, leftDeleted, leftAdded)) pair(from, to);

  return changes.flatMap((change) => {
    const source = sources.get(change.path);
    if (source) return [{ ...change, oldPath: source.path, before: source.entry }];
    return moved.has(change.path) ? [] : [change];
  });
}

/** The pairs that share enough text to count as renames, the most similar first. */
function similarPairs(stores: Stores, deleted: Candidate[], added: Candidate[]): { from: Candidate; to: Candidate }[] {
  const comparisons = deleted.length * added.length;
  if (comparisons === 0 || comparisons > MAX_COMPARISONS) return [];
  const withLines = (file: Candidate): { file: Candidate; lines: Set<string>; bytes: number } => {
    const lines = new Set(splitVersions([bytesOf(stores, file.entry)])?.lines[0]);
    return { file, lines, bytes: [...lines].reduce((sum, line) => sum + line.length, 0) };
  };
  const targets = added.map(withLines);
  return deleted
    .map(withLines)
    .flatMap((from) =>
      targets.map((to) => {
        let shared = 0;
        for (const line of from.lines) if (to.lines.has(line)) shared += line.length;
        return { from: from.file, to: to.file, similarity: shared / Math.max(from.bytes, to.bytes, 1) };
      }),
    )
    .filter(({ similarity }) => similarity >= MIN_SIMILARITY)
    .sort((a, b) => b.similarity - a.similarity);
}

const MAX_FILES = 10;
const MAX_LINES = 80;

export function stepDiff(stores: Stores, before: Tree, after: Tree): StepDiff {
  const pairs = pairRenames(stores, stores.trees.diff(before, after));
  const files = pairs.slice(0, MAX_FILES).map((pair) => {
    const { hunks } = diffFile(stores, pair, {});
    const lines = hunks
      .slice(0, MAX_LINES + 1)
      .flatMap(({ text, newStart }) =>
        text.split('\n').map((line, index) => ({ text: line, ...(index === 0 && { startsHunk: newStart }) })),
      );
    return {
      path: pair.path,
      linesAdded: hunks.reduce((sum, hunk) => sum + hunk.newLines, 0),
      linesRemoved: hunks.reduce((sum, hunk) => sum + hunk.oldLines, 0),
      lines: lines.slice(0, MAX_LINES),
      isCut: lines.length > MAX_LINES,
    };
  });
  return { count: pairs.length, files };
}
