import { readFile, rm } from 'node:fs/promises';
import { hashBytes } from '../../../base/files/entry';
import { replaceFile } from '../../../base/files/write-file';
import { errorCode } from '../../../base/problem';
import type { Vault } from '../../llm/providers/provider';
import { storeFailure, storePaths } from '../../store/home';

/** For a front end with no secret storage: a file for each name, which only the user can read. */
export function fileVault(home: string): Vault {
  const fileOf = (name: string): string => storePaths.login(home, hashBytes(name).slice(0, 32));
  return {
    get: (name) =>
      readFile(fileOf(name), 'utf8').catch((error: unknown) => {
        if (errorCode(error) === 'ENOENT') return undefined;
        throw storeFailure('read a login', error);
      }),
    store: (name, value) => Promise.resolve().then(() => replaceFile(fileOf(name), value)),
    delete: (name) => rm(fileOf(name), { force: true }),
  };
}
