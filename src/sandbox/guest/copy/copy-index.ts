import { lstatSync, type Stats } from 'node:fs';
import { MAX_FILES, MAX_TOTAL_BYTES, sameEntry, type FileEntry } from '../../../base/files/entry';
import type { IgnoreRules } from '../../../base/files/ignore-rules';
import { sameStamp, settledStamp, type Stamp } from '../../../base/files/stamp';
import { unreadable, type SkippedPath } from '../../../base/files/walk';
import { GuestError, type ScanResult } from '../../sandbox';
import { BATCH_BYTES } from '../../wire/messages';
import { isGone } from '../files';
import { contentOf, entryOf, findObstacle, parentsOf, readContent, type Content } from './content';
import { CopyWalk } from './copy-walk';
import type { StoredFile } from './git-formats';
import type { SeedManifest } from './seed-manifest';

interface Known {
  /** What the host was last told. Unset when it may believe something else, so that the next scan reports the path. */
  entry?: FileEntry;
  /** While the file's stats equal these, it still holds `entry`. */
  stamp?: Stamp;
  lastSeen?: number;
}

/** What the host knows of the project's copy, so that a scan reads and reports only the difference. */
export class CopyIndex {
  private readonly known = new Map<string, Known>();
  private scans = 0;
  private listAll = true;
  /** Skipped by the last complete scan. The host may know files there that the index does not. */
  private blindSpots: string[] = [];

  private readonly folders: CopyWalk;

  constructor(private readonly root: string) {
    this.folders = new CopyWalk(root);
  }

  /** Starts from a seed, whose files the host knows. */
  adopt({ files, folders }: SeedManifest): void {
    for (const [path, entry] of files) this.record(path, entry);
    this.folders.seedFolders = new Map(folders);
    this.listAll = false;
  }

  /** The ignored files, and folders with a closing `/`, that the last scan passed over. */
  get ignored(): string[] {
    return this.folders.ignored;
  }

  entries(): SeedManifest['files'] {
    return [...this.known].flatMap(([path, { entry }]): SeedManifest['files'] => (entry ? [[path, entry]] : []));
  }

  /** Reads files that the host knows of. Those that are as it believes need not be read by the next scan. */
  *read(pulse: () => void, paths: Iterable<string> = this.known.keys()): Generator<StoredFile> {
    for (const path of paths) {
      pulse();
      const known = this.known.get(path);
      if (!known) continue;
      const now = Date.now();
      const file = `${this.root}/${path}`;
      const stats = known.entry && lstatSync(file, { throwIfNoEntry: false });
      if (!stats || !(stats.isFile() || stats.isSymbolicLink())) continue;
      const exactStats = lstatSync(file, { bigint: true });
      const content = contentOf(file, stats);
      if (sameEntry(entryOf(content), known.entry ?? null)) known.stamp = settledStamp(stats, now);
      yield { path, stats: exactStats, ...content };
    }
  }

  /** Notes a write of the host's own. */
  record(path: string, entry: FileEntry | null): void {
    if (entry) this.known.set(path, { entry, stamp: undefined, lastSeen: 0 });
    else this.known.delete(path);
  }

  scan(rules: IgnoreRules, pulse: () => void): ScanResult {
    const began = Date.now();
    const lastSeen = ++this.scans;
    const { suspects, skipped } = this.walk(rules, pulse);
    const changes: ScanResult['changes'] = [];

    for (const [path, stats] of suspects) {
      pulse();
      try {
        const entry = entryOf(contentOf(`${this.root}/${path}`, stats));
        if (!sameEntry(entry, this.known.get(path)?.entry ?? null)) changes.push({ path, entry });
        this.known.set(path, { entry, stamp: settledStamp(stats, began), lastSeen });
      } catch (error) {
        if (!isGone(error)) skipped.push({ path, reason: unreadable(error) });
      }
    }

    const hidden = new Set(skipped.map(({ path }) => path));
    const complete = this.listAll || this.blindSpots.some((path) => !hidden.has(path));
    if (complete) {
      changes.length = 0;
      this.blindSpots = [...hidden];
    }
    for (const [path, known] of this.known) {
      if (known.lastSeen === lastSeen) {
        if (complete && known.entry) changes.push({ path, entry: known.entry });
      } else if (rules.ignores(path) || isHidden(path, hidden)) {
        // A complete list leaves it out, so it must be reported when it comes back into view.
        if (complete) this.known.set(path, {});
      } else {
        this.known.delete(path);
        if (!complete) changes.push({ path, entry: null });
      }
    }
    this.listAll = false;
    return { complete, changes: changes.sort(byPath), skipped: skipped.sort(byPath) };
  }

  /** The contents of the first of `paths`, and of as many more as fit in a batch. */
  fetch(paths: string[]): (Content | null)[] {
    const contents: (Content | null)[] = [];
    const folders = new Set<string>();
    let bytes = 0;
    try {
      for (const path of paths) {
        const content = findObstacle(this.root, path, folders) ? null : readContent(`${this.root}/${path}`);
        bytes += content?.bytes.length ?? 0;
        if (bytes > BATCH_BYTES && contents.length > 0) break;
        contents.push(content);
        if (!sameEntry(content && entryOf(content), this.known.get(path)?.entry ?? null)) this.known.set(path, {});
      }
    } catch (error) {
      // The host cannot use the scan that it was fetching for.
      this.listAll = true;
      throw error;
    }
    return contents;
  }

  /** Finds the files whose stats do not vouch for them. A refusal leaves the index as it was. */
  private walk(rules: IgnoreRules, pulse: () => void): { suspects: [string, Stats][]; skipped: SkippedPath[] } {
    const suspects: [string, Stats][] = [];
    const skipped: SkippedPath[] = [];
    let files = 0;
    let bytes = 0;
    const count = (size: number): void => {
      if (++files > MAX_FILES) throw tooMuch('TOO_MANY_FILES', `${MAX_FILES.toLocaleString('en-US')} files`);
      if ((bytes += size) > MAX_TOTAL_BYTES) throw tooMuch('TOO_LARGE', `${MAX_TOTAL_BYTES / 1024 ** 3} GiB of files`);
    };
    this.folders.walk(rules, {
      pulse,
      untouched: (path) => {
        const known = this.known.get(path);
        if (!known?.entry) return false;
        count(known.entry.size);
        known.lastSeen = this.scans;
        return true;
      },
      file: (path, stats) => {
        count(stats.size);
        const known = this.known.get(path);
        if (known && sameStamp(known.stamp, stats)) known.lastSeen = this.scans;
        else suspects.push([path, stats]);
      },
      skip: (item) => {
        count(0);
        skipped.push(item);
      },
    });
    return { suspects, skipped };
  }
}

function isHidden(path: string, skipped: Set<string>): boolean {
  return skipped.has(path) || skipped.has('') || parentsOf(path).some((parent) => skipped.has(`${parent}/`));
}

function byPath(a: { path: string }, b: { path: string }): number {
  return a.path < b.path ? -1 : 1;
}

function tooMuch(code: string, limit: string): GuestError {
  return new GuestError(code, `The project's copy holds more than ${limit} that are not ignored.`);
}
