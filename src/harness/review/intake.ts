import { MAX_TOTAL_BYTES, sameEntry, type FileEntry } from '../../files/entry';
import { IgnoreRules, type IgnoreSpec } from '../../files/ignore-rules';
import type { ScanResult } from '../../sandbox/sandbox';
import type { Skipped, Version } from '../protocol/review';
import { pathFault } from './paths';
import { hasSecretContent, hasSecretName, WITHHELD } from './secrets';
import { storeVersion, type Stores } from './stores';
import type { Tree } from './trees';

/* The host's judgement of what the sandbox reports. Nothing that a guest says is taken on trust. */

export const IGNORED = "the project's ignore rules cover it";

export const TOO_MUCH = `one step changed more than ${MAX_TOTAL_BYTES / 1024 ** 3} GiB, and the largest files were left`;

export interface ScanVerdict {
  deleted: string[];
  /** Paths whose content must be fetched, each with what the guest says that it holds. */
  changed: { path: string; entry: FileEntry }[];
  refused: Skipped[];
}

export interface ScanRequest {
  mirror: Tree;
  ignoreRules: string;
  scan: ScanResult;
  /** What a file tool wrote, which the scan passes over if it is ignored. */
  wrote: string[];
}

let lastRules: { hash: string; rules: IgnoreRules } | undefined;

export function judgeScan({ blobs, trees }: Stores, { mirror, ignoreRules, scan, wrote }: ScanRequest): ScanVerdict {
  if (lastRules?.hash !== ignoreRules) {
    lastRules = {
      hash: ignoreRules,
      rules: new IgnoreRules(JSON.parse(blobs.get(ignoreRules).toString()) as IgnoreSpec),
    };
  }
  const { rules } = lastRules;
  const refusal = (path: string): string | undefined =>
    pathFault(path) ?? (hasSecretName(path) ? WITHHELD : rules.ignores(path) ? IGNORED : undefined);

  const reported = new Map(scan.changes.map(({ path, entry }) => [path, entry]));
  if (scan.complete) {
    const skipped = new Set(scan.skipped.flatMap(({ path }) => trees.filesAt(mirror, path).map(([file]) => file)));
    for (const [path] of trees.filesAt(mirror, ''))
      if (!reported.has(path) && !skipped.has(path)) reported.set(path, null);
  }

  const verdict: ScanVerdict = { deleted: [], changed: [], refused: [] };
  for (const [path, entry] of reported) {
    const reason = refusal(path);
    if (reason) {
      if (entry) verdict.refused.push({ path, reason });
    } else if (!sameEntry(entry, trees.get(mirror, path))) {
      if (entry) verdict.changed.push({ path, entry });
      else verdict.deleted.push(path);
    }
  }
  for (const path of wrote) {
    const reason = reported.has(path) ? undefined : refusal(path);
    if (reason) verdict.refused.push({ path, reason });
  }
  let total = 0;
  verdict.changed = verdict.changed
    .sort((a, b) => a.entry.size - b.entry.size)
    .filter(({ path, entry }) => {
      total += entry.size;
      if (total > MAX_TOTAL_BYTES) verdict.refused.push({ path, reason: TOO_MUCH });
      return total <= MAX_TOTAL_BYTES;
    });
  return verdict;
}

export interface FetchedFile {
  path: string;
  content: { kind: FileEntry['kind']; bytes: Uint8Array } | null;
}

/** Stores what came out of the sandbox under the hash that the host finds, whatever the guest claimed. */
export function storeFetched(
  stores: Stores,
  files: FetchedFile[],
): { versions: [string, Version][]; refused: Skipped[] } {
  const versions: [string, Version][] = [];
  const refused: Skipped[] = [];
  for (const { path, content } of files) {
    const bytes = content && Buffer.from(content.bytes.buffer, content.bytes.byteOffset, content.bytes.length);
    if (!content || !bytes) versions.push([path, null]);
    else if (hasSecretContent(path, bytes)) refused.push({ path, reason: WITHHELD });
    else if (content.kind === 'link' && (bytes.length === 0 || bytes.length > 4095 || bytes.includes(0))) {
      refused.push({ path, reason: 'it is a link with no usable target' });
    } else versions.push([path, storeVersion(stores, content.kind, bytes)]);
  }
  return { versions, refused };
}
