import { mkdir, readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { hashBytes } from '../../base/files/entry';
import { Problem } from '../../base/problem';
import { attachBytes } from '../../harness/session/attachments';
import type { Chip } from '../../webview/composer-messages';

const KEPT_MS = 14 * 24 * 60 * 60 * 1000;

/** Holds pasted and dropped bytes for drafts, which the page saves at every key and so must stay small. */
export class PastedFiles {
  constructor(private readonly folder: string) {}

  /** Refuses at once what could not be sent. */
  async add(label: string, bytes: Buffer): Promise<Chip> {
    const { images } = await attachBytes(label, bytes);
    const hash = hashBytes(bytes);
    await mkdir(this.folder, { recursive: true });
    await writeFile(join(this.folder, hash), bytes, { mode: 0o600 });
    await this.dropOld();
    return { kind: images ? 'image' : 'dropped', label, hash };
  }

  read({ label, hash }: { label: string; hash: string }): Promise<Buffer> {
    return readFile(join(this.folder, hash)).catch(() => {
      throw new Problem('usage', `${label} is no longer kept.`, 'Remove it, and paste it again.');
    });
  }

  private async dropOld(): Promise<void> {
    for (const name of await readdir(this.folder)) {
      const file = join(this.folder, name);
      const stats = await stat(file).catch(() => undefined);
      if (stats && Date.now() - stats.mtimeMs > KEPT_MS) await rm(file, { force: true });
    }
  }
}
