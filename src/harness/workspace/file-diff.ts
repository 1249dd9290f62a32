import { hashBytes } from '../../base/files/entry';
import type { Layouts } from '../protocol/events';
import type { Hunk, Version } from '../protocol/review';
import { bytesOf, type Stores } from './stores';
import { diffLines, type Edit } from './text/edits';
import { splitVersions, type SplitVersions } from './text/lines';
import { firstFew, previewOf } from './text/preview';
import type { PathChange } from './trees';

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

/** A change in words, where it is not reviewed hunk by hunk. */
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

/** The diff, with a rewritten block kept in one piece where only a blank line or a bracket happens to match. */
export function reviewEdits(before: string[], after: string[]): Edit[] {
  const isBlock = (edit: Edit): boolean => edit.oldCount + edit.newCount >= 4;
  const edits: Edit[] = [];
  for (const edit of diffLines(before, after)) {
    const last = edits.at(-1);
    const gap = last ? before.slice(last.oldAt + last.oldCount, edit.oldAt) : [];
    if (last && isBlock(last) && isBlock(edit) && gap.length <= 2 && !/[\w\x80-\xFF]/.test(gap.join(''))) {
      last.oldCount = edit.oldAt + edit.oldCount - last.oldAt;
      last.newCount = edit.newAt + edit.newCount - last.newAt;
    } else edits.push(edit);
  }
  return edits;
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
