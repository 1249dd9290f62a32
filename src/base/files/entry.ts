import { createHash } from 'node:crypto';

/** One version of one path. The content of a link is its target. */
export interface FileEntry {
  kind: 'file' | 'executable' | 'link';
  hash: string;
  size: number;
}

export const MAX_FILE_BYTES = 100 * 1024 * 1024;
export const MAX_FILES = 250_000;
export const MAX_TOTAL_BYTES = 4 * 1024 * 1024 * 1024;

export function hashBytes(bytes: Uint8Array | string): string {
  return createHash('sha256').update(bytes).digest('hex');
}

/** `null` stands for a path that does not exist. */
export function sameEntry(a: FileEntry | null, b: FileEntry | null): boolean {
  return a?.hash === b?.hash && a?.kind === b?.kind;
}
