import type { FileEntry } from '../../../base/files/entry';

/** Whoever may read the file may run it. Permissions that already agree with the kind stay as they are. */
export function withExecuteBits(permissions: number, { kind }: FileEntry): number {
  if ((kind === 'executable') === Boolean(permissions & 0o100)) return permissions;
  return kind === 'executable' ? permissions | 0o100 | ((permissions & 0o044) >> 2) : permissions & ~0o111;
}
