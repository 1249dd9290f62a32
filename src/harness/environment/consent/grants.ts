import { rmSync } from 'node:fs';
import * as z from 'zod';
import { replaceFile } from '../../../base/files/write-file';
import { readJsonc } from '../../store/config/jsonc';
import { storeFailure, storePaths } from '../../store/home';

/* What the user has agreed to for good. It lies in the store, where neither a repository nor the agent can write. */

const grantsSchema = z.object({ version: z.literal(1).default(1), grants: z.array(z.string()).default([]) });

export interface StoredGrant {
  grant: string;
  scope: 'project' | 'always';
}

export async function storedGrants(home: string, root: string): Promise<StoredGrant[]> {
  const inScope = async (scope: StoredGrant['scope']): Promise<StoredGrant[]> =>
    (await readJsonc(fileOf(home, root, scope), grantsSchema)).grants.map((grant) => ({ grant, scope }));
  return (await Promise.all([inScope('project'), inScope('always')])).flat();
}

export function addGrants(home: string, root: string, scope: StoredGrant['scope'], added: string[]): Promise<void> {
  return change(fileOf(home, root, scope), (grants) => [...new Set([...grants, ...added])]);
}

export function revokeGrant(home: string, root: string, { grant, scope }: StoredGrant): Promise<void> {
  return change(fileOf(home, root, scope), (grants) => grants.filter((other) => other !== grant));
}

async function change(file: string, edit: (grants: string[]) => string[]): Promise<void> {
  const grants = edit((await readJsonc(file, grantsSchema)).grants);
  try {
    if (grants.length === 0) rmSync(file, { force: true });
    else replaceFile(file, `${JSON.stringify({ version: 1, grants }, null, 2)}\n`);
  } catch (error) {
    throw storeFailure('save your answer', error);
  }
}

function fileOf(home: string, root: string, scope: StoredGrant['scope']): string {
  return scope === 'project' ? storePaths.projectGrants(home, root) : storePaths.grants(home);
}
