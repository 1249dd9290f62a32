import { randomUUID } from 'node:crypto';
import { existsSync, linkSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { hashBytes } from '../../base/files/entry';
import { errorCode } from '../../base/problem';
import { storeFailure, storePaths } from './home';

/** Tells this store's sandboxes from the others on an engine. The path counts, so a copied store is another one. */
export function storeId(home: string): string {
  const file = storePaths.id(home);
  try {
    if (!existsSync(file)) createOnce(file);
    return hashBytes(`${readFileSync(file, 'utf8').trim()} ${realpathSync.native(home)}`).slice(0, 32);
  } catch (error) {
    throw storeFailure("read its store's id", error);
  }
}

function createOnce(file: string): void {
  const draft = `${file}-${process.pid}`;
  try {
    writeFileSync(draft, `${randomUUID()}\n`, { mode: 0o600 });
    linkSync(draft, file);
  } catch (error) {
    if (errorCode(error) !== 'EEXIST') throw error;
  } finally {
    rmSync(draft, { force: true });
  }
}
