import { hashBytes, sameEntry, type FileEntry } from '../../../base/files/entry';
import type { Version } from '../../protocol/review';
import { BlobStore, isLostBlob } from '../../store/blobs';

/** The hash of a folder's listing in the blob store. Equal trees have equal hashes. */
export type Tree = string;

export interface PathChange {
  path: string;
  before: Version;
  after: Version;
}

type Child = FileEntry | { kind: 'folder'; hash: string };
type Listing = ReadonlyMap<string, Child>;
type Row = [name: string, kind: Child['kind'], hash: string, size?: number];
type FileTest = (name: string, kind: FileEntry['kind']) => boolean;

export const EMPTY_TREE: Tree = hashBytes('[]');

/** A bigger folder is stored in shards, so that changing one of its files stores one shard and not all of it. */
const SHARD_ABOVE = 1024;
const SHARDS = 256;
const MAX_CACHED_CHILDREN = 1_000_000;

/** Immutable Merkle trees of files. An update or a diff costs as much as the folders that differ. */
export class TreeStore {
  private readonly cache = new Map<Tree, Listing>();
  private readonly selections = new WeakMap<Listing, { test: FileTest; files: [string, FileEntry][] }>();
  private cachedChildren = 0;

  constructor(private readonly blobs: BlobStore) {}

  get(tree: Tree, path: string): Version {
    return asFile(this.find(tree, path));
  }

  /** The names in a folder, which is `''` or ends in `/`. */
  names(tree: Tree, folder: string): string[] {
    return [...this.read(this.subtree(tree, folder)).keys()];
  }

  /** The file at a path, or all files under a folder that is `''` or ends in `/`. */
  filesAt(tree: Tree, path: string): [string, Version][] {
    if (path !== '' && !path.endsWith('/')) return this.get(tree, path) ? [[path, this.get(tree, path)]] : [];
    return this.diff(EMPTY_TREE, this.subtree(tree, path), path).map((change) => [change.path, change.after]);
  }

  /** Returns the files that pass `test`. Results are cached by folder, so pass the same function each time. */
  select(tree: Tree, test: FileTest): [string, FileEntry][] {
    const listing = this.read(tree);
    const known = this.selections.get(listing);
    if (known?.test === test) return known.files;
    const files = [...listing].flatMap(([name, child]): [string, FileEntry][] => {
      if (child.kind === 'folder')
        return this.select(child.hash, test).map(([path, file]) => [`${name}/${path}`, file]);
      return test(name, child.kind) ? [[name, child]] : [];
    });
    this.selections.set(listing, { test, files });
    return files;
  }

  /** What keeps a file from being put at `path`: a folder of that name, or a file where it needs a folder. */
  obstacle(tree: Tree, path: string): string | undefined {
    if (this.find(tree, path)?.kind === 'folder') return `${path}/`;
    for (let end = path.indexOf('/'); end !== -1; end = path.indexOf('/', end + 1)) {
      if (this.get(tree, path.slice(0, end))) return path.slice(0, end);
    }
    return undefined;
  }

  /**
   * Returns the tree with these changes. A new file replaces whatever is in its way, so call `obstacle` first if
   * nothing may be lost. Folders that become empty are removed.
   */
  update(tree: Tree, changes: Iterable<readonly [string, Version]>): Tree {
    const listing = new Map(this.read(tree));
    const files: [string, Version][] = [];
    const nested = new Map<string, [string, Version][]>();
    for (const [path, version] of changes) {
      const slash = path.indexOf('/');
      if (slash === -1) {
        files.push([path, version]);
        continue;
      }
      const name = path.slice(0, slash);
      if (!nested.has(name)) nested.set(name, []);
      nested.get(name)?.push([path.slice(slash + 1), version]);
    }
    if (files.length + nested.size === 0) return tree;
    for (const [name, inner] of nested) {
      const hash = this.update(asTree(listing.get(name)), inner);
      if (hash !== EMPTY_TREE) listing.set(name, { kind: 'folder', hash });
      else if (listing.get(name)?.kind === 'folder') listing.delete(name);
    }
    for (const [name, version] of files) {
      if (version) listing.set(name, version);
      else if (listing.get(name)?.kind !== 'folder') listing.delete(name);
    }
    return this.write(listing);
  }

  /** Returns the files that differ between two trees, depth first and sorted by name. */
  diff(before: Tree, after: Tree, folder = '', changes: PathChange[] = []): PathChange[] {
    if (before === after) return changes;
    const [old, current] = [this.read(before), this.read(after)];
    const differing = [...old.keys()].filter((name) => !current.has(name));
    for (const [name, child] of current) {
      if (child.hash !== old.get(name)?.hash || child.kind !== old.get(name)?.kind) differing.push(name);
    }
    for (const name of differing.sort()) {
      const change = { path: folder + name, before: asFile(old.get(name)), after: asFile(current.get(name)) };
      if (!sameEntry(change.before, change.after)) changes.push(change);
      this.diff(asTree(old.get(name)), asTree(current.get(name)), `${folder}${name}/`, changes);
    }
    return changes;
  }

  private subtree(tree: Tree, folder: string): Tree {
    return folder === '' ? tree : asTree(this.find(tree, folder.slice(0, -1)));
  }

  private find(tree: Tree, path: string): Child | undefined {
    let child: Child | undefined = { kind: 'folder', hash: tree };
    for (const name of path.split('/')) child = this.read(asTree(child)).get(name);
    return child;
  }

  private read(tree: Tree): Listing {
    const cached = this.cache.get(tree);
    if (cached) return cached;
    const listing = new Map<string, Child>();
    for (const [name, kind, hash, size = 0] of this.readRows(tree)) {
      listing.set(name, kind === 'folder' ? { kind, hash } : { kind, hash, size });
    }
    this.remember(tree, listing);
    return listing;
  }

  private readRows(hash: string): Row[] {
    if (hash === EMPTY_TREE) return [];
    const stored = JSON.parse(this.blobs.get(hash).toString()) as Row[] | { shards: string[] };
    return Array.isArray(stored) ? stored : stored.shards.flatMap((shard) => this.readRows(shard));
  }

  private write(listing: Listing): Tree {
    const rows = [...listing]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([name, child]): Row => {
        return child.kind === 'folder' ? [name, child.kind, child.hash] : [name, child.kind, child.hash, child.size];
      });
    const tree = this.blobs.put(JSON.stringify(rows.length > SHARD_ABOVE ? { shards: this.writeShards(rows) } : rows));
    this.remember(tree, listing);
    return tree;
  }

  private writeShards(rows: Row[]): string[] {
    const shards = Array.from({ length: SHARDS }, (): Row[] => []);
    for (const row of rows) {
      let sum = 0;
      for (let index = 0; index < row[0].length; index++) sum = (sum * 31 + row[0].charCodeAt(index)) % 65521;
      shards[sum % SHARDS]?.push(row);
    }
    return shards.map((shard) => this.blobs.put(JSON.stringify(shard)));
  }

  private remember(tree: Tree, listing: Listing): void {
    if (this.cache.has(tree)) return;
    if (this.cachedChildren > MAX_CACHED_CHILDREN) {
      this.cache.clear();
      this.cachedChildren = 0;
    }
    this.cache.set(tree, listing);
    this.cachedChildren += listing.size;
  }
}

function asFile(child: Child | undefined): Version {
  return child && child.kind !== 'folder' ? child : null;
}

function asTree(child: Child | undefined): Tree {
  return child?.kind === 'folder' ? child.hash : EMPTY_TREE;
}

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
