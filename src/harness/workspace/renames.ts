import type { FileEntry } from '../../base/files/entry';
import type { FilePair } from './file-diff';
import { bytesOf, type Stores } from './stores';
import { splitVersions } from './text/lines';
import type { PathChange } from './trees';

/** Beyond these, only a file that moved unchanged is seen as renamed. */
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

/** Most alike first. */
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
