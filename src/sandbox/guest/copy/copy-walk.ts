import { statSync, type Stats } from 'node:fs';
import type { IgnoreRules } from '../../../base/files/ignore-rules';
import { sameStamp, settledStamp, type Stamp } from '../../../base/files/stamp';
import { namesIn, statOrReason, type WalkVisitor } from '../../../base/files/walk';

export interface CopyVisitor extends Pick<WalkVisitor, 'file' | 'skip'> {
  /** For a path that is as the seed has it. Return false to have it looked at all the same. */
  untouched(path: string): boolean;
  pulse(): void;
}

interface Listing {
  stamp: Stamp | undefined;
  /** All but the files that the rules leave out. */
  paths: string[];
  ignoredFiles: string[];
}

/** Visits what `walkFolder` would, again and again. A folder whose stats are unchanged is not listed or judged anew. */
export class CopyWalk {
  /**
   * The stamps of the folders in the seed under an overlay. Before anything in a folder can change, the kernel copies
   * the folder up, which gives it a new ctime. So one that still has its stamp holds just what the seed does.
   */
  seedFolders = new Map<string, Stamp>();
  ignored: string[] = [];
  private listings = new Map<string, Listing>();
  private rules: IgnoreRules | undefined;

  constructor(private readonly root: string) {}

  walk(rules: IgnoreRules, visitor: CopyVisitor): void {
    const began = Date.now();
    const earlier = rules === this.rules ? this.listings : undefined;
    const listings = new Map<string, Listing>();
    const ignoredFolders: string[] = [];
    const folders: [string, Stats][] = [['', statSync(this.root)]];
    for (let next = folders.pop(); next !== undefined; next = folders.pop()) {
      visitor.pulse();
      const [folder, folderStats] = next;
      const listing = earlier?.get(folder);
      const judged = sameStamp(listing?.stamp, folderStats) ? listing?.paths : undefined;
      const paths =
        judged ?? namesIn(this.root, folder, visitor)?.flatMap((name) => (name === '.git' ? [] : folder + name));
      if (!paths) continue;
      const isSeed = sameStamp(this.seedFolders.get(folder), folderStats);
      const ignoredFiles = (judged && listing?.ignoredFiles) ?? [];
      const kept = paths.filter((path) => {
        const ignored = !judged && rules.ignores(path);
        if (isSeed && !ignored && visitor.untouched(path)) return true;
        const stats = statOrReason(`${this.root}/${path}`);
        if (typeof stats === 'string') {
          if (!rules.ignores(path)) visitor.skip({ path, reason: stats });
        } else if (stats?.isDirectory()) {
          if (rules.ignores(`${path}/`)) ignoredFolders.push(`${path}/`);
          else folders.push([`${path}/`, stats]);
        } else if (stats && ignored) {
          ignoredFiles.push(path);
          return false;
        } else if (stats) {
          visitor.file(path, stats);
        }
        return true;
      });
      listings.set(folder, { stamp: settledStamp(folderStats, began), paths: kept, ignoredFiles });
    }
    [this.listings, this.rules] = [listings, rules];
    this.ignored = [...ignoredFolders, ...[...listings.values()].flatMap(({ ignoredFiles }) => ignoredFiles)];
  }
}
