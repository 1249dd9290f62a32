import type { FileEntry } from '../../base/files/entry';
import type { Version } from '../protocol/review';
import { BlobStore } from '../store/blobs';
import { TreeStore } from './trees';

/** Where the versions of files, and the trees made of them, are kept. */
export interface Stores {
  home: string;
  blobs: BlobStore;
  trees: TreeStore;
}

export function openStores(home: string): Stores {
  const blobs = new BlobStore(home);
  return { home, blobs, trees: new TreeStore(blobs) };
}

export function storeVersion({ blobs }: Stores, kind: FileEntry['kind'], bytes: Uint8Array): FileEntry {
  return { kind, hash: blobs.put(bytes), size: bytes.length };
}

export function bytesOf({ blobs }: Stores, version: Version): Buffer {
  return version ? blobs.get(version.hash) : Buffer.alloc(0);
}
