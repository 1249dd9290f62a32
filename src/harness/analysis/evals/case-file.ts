import { existsSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { Problem } from '../../../base/problem';
import { readJsonc } from '../../store/config/jsonc';
import { pathFault } from '../../workspace/trees/paths';
import type { EvalCase, Overlay } from './case';

export const CASE_FILE = 'case.json';

const text = z.string().regex(/\S/, 'expected some text');

const caseFileSchema = z.strictObject({
  version: z.literal(1),
  task: text,
  check: text,
  image: text.optional(),
  heldOut: z.boolean().default(false),
  tags: z.array(text).default([]),
  checkTimeoutSeconds: z.number().positive().max(86_400).default(300),
  protect: z.array(text).optional(),
  solutionDeletes: z.array(text.refine((path) => !pathFault(path), 'expected a path inside the project')).optional(),
});

/** Reads a case in Belay's own format. Undefined when the folder holds none. */
export async function readCase(folder: string, name: string): Promise<EvalCase | undefined> {
  const has = (entry: string): boolean => existsSync(join(folder, entry));
  if (!has(CASE_FILE)) return undefined;
  const { task, check, image, heldOut, tags, checkTimeoutSeconds, protect, solutionDeletes } = await readJsonc(
    join(folder, CASE_FILE),
    caseFileSchema,
  );
  if (has('start') && has('start.tar.gz'))
    throw new Problem('config', `${folder} has both start/ and start.tar.gz.`, 'Remove one of them.');
  const overlay = (entry: string): Overlay[] => (has(entry) ? [{ source: join(folder, entry) }] : []);
  return {
    name,
    folder,
    task,
    tags,
    heldOut,
    image,
    protect,
    ...(has('start') && { start: { folder: join(folder, 'start') } }),
    ...(has('start.tar.gz') && { start: { archive: join(folder, 'start.tar.gz') } }),
    check: { command: check, seconds: checkTimeoutSeconds, files: overlay('check'), container: 'fresh' },
    ...((has('solution') || solutionDeletes) && { solution: { files: overlay('solution'), deletes: solutionDeletes } }),
  };
}
