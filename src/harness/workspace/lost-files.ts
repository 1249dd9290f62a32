import type { FileEntry } from '../../base/files/entry';
import { isLostBlob } from '../store/blobs';
import type { Stores } from './stores';
import { TreeStore, type Tree } from './trees';

export interface LostFiles {
  /** A folder's listing is lost, so the files in it cannot even be named. */
  lacksListing: boolean;
  files: [path: string, entry: FileEntry][];
}

/** For each tree, what the store has lost or holds damaged. It reads every blob once, and trusts no cache. */
export function findLostFiles({ blobs }: Stores, wanted: Tree[]): LostFiles[] {
  const trees = new TreeStore(blobs);
  const isWhole = new Map<string, boolean>();
  return wanted.map((tree) => {
    try {
      const files = trees.filesAt(tree, '').filter((file): file is [string, FileEntry] => {
        const hash = file[1]?.hash ?? '';
        if (!isWhole.has(hash)) isWhole.set(hash, blobs.isWhole(hash));
        return !isWhole.get(hash);
      });
      return { lacksListing: false, files };
    } catch (error) {
      if (!isLostBlob(error)) throw error;
      return { lacksListing: true, files: [] };
    }
  });
}
