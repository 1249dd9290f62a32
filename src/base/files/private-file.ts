import { closeSync, fchmodSync, fstatSync, openSync, writeFileSync } from 'node:fs';

/** Writes an export so that only its owner can read it, also over an older file that others could. */
export function writePrivateFile(file: string, content: string): void {
  const descriptor = openSync(file, 'w', 0o600);
  try {
    // A device, such as /dev/stdout, keeps its mode.
    if (fstatSync(descriptor).isFile()) fchmodSync(descriptor, 0o600);
    writeFileSync(descriptor, content);
  } finally {
    closeSync(descriptor);
  }
}
