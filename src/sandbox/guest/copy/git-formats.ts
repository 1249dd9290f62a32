import { createHash } from 'node:crypto';
import type { BigIntStats } from 'node:fs';
import { deflateSync } from 'node:zlib';
import type { Content } from './content';

/* Git's pack and index files, both of version 2, as gitformat-pack(5) and gitformat-index(5) describe them. */

export interface StoredFile extends Content {
  path: string;
  /** From before the content was read. */
  stats: BigIntStats;
}

const MODES = { file: 0o100644n, executable: 0o100755n, link: 0o120000n };
const BLOB_TYPE = 3;
const NAME_OFFSET = 62;
const BILLION = 1_000_000_000n;

export function blobId(bytes: Buffer): Buffer {
  return createHash('sha1').update(`blob ${bytes.length}\0`).update(bytes).digest();
}

/** Uncompressed: the pack lives only as long as the sandbox, and the user is waiting. */
export function packEntry(bytes: Buffer): Buffer {
  const head = [(BLOB_TYPE << 4) | (bytes.length & 0xf)];
  for (let rest = bytes.length >>> 4; rest > 0; rest >>>= 7) head.push(rest & 0x7f);
  const continued = head.map((byte, index) => (index < head.length - 1 ? byte | 0x80 : byte));
  const stored = deflateSync(bytes, { level: 0, memLevel: 1, windowBits: 9, chunkSize: bytes.length + 64 });
  return Buffer.concat([Buffer.from(continued), stored]);
}

export function packFile(entries: Buffer[]): Buffer {
  return sealed('PACK', entries);
}

/** It carries the file's stats, so that `git status` has nothing to read. */
export function indexEntry({ path, kind, stats }: StoredFile, id: Buffer): Buffer {
  const nameBytes = Buffer.byteLength(path);
  const entry = Buffer.alloc((NAME_OFFSET + nameBytes + 8) & ~7);
  const times = [stats.ctimeNs, stats.mtimeNs].flatMap((time) => [time / BILLION, time % BILLION]);
  [...times, stats.dev, stats.ino, MODES[kind], stats.uid, stats.gid, stats.size].forEach((value, index) =>
    entry.writeUInt32BE(Number(BigInt.asUintN(32, value)), index * 4),
  );
  id.copy(entry, 40);
  entry.writeUInt16BE(Math.min(nameBytes, 0xfff), 60);
  entry.write(path, NAME_OFFSET);
  return entry;
}

export function indexFile(entries: Buffer[]): Buffer {
  return sealed(
    'DIRC',
    entries.sort((a, b) => a.compare(b, NAME_OFFSET, b.length, NAME_OFFSET)),
  );
}

function sealed(signature: string, entries: Buffer[]): Buffer {
  const header = Buffer.alloc(12);
  header.write(signature);
  header.writeUInt32BE(2, 4);
  header.writeUInt32BE(entries.length, 8);
  const file = Buffer.concat([header, ...entries, Buffer.alloc(20)]);
  createHash('sha1')
    .update(file.subarray(0, -20))
    .digest()
    .copy(file, file.length - 20);
  return file;
}
