import { existsSync, readdirSync, statSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import picomatch from 'picomatch';
import * as z from 'zod';
import { realPath } from '../../../../base/files/host-paths';
import { Problem } from '../../../../base/problem';
import { formatList } from '../../../protocol/wording';
import { readJsonc } from '../../../store/config/jsonc';
import { pathFault } from '../../../workspace/trees/paths';
import { CASE_FILE, type EvalCase, type Overlay } from './case';
import { readTerminalBenchTask } from './terminal-bench';

export const DEFAULT_SUITE = '.belay/evals';

/** One reader for each case format. A reader returns undefined for a folder that is not in its format. */
const READERS: ((folder: string, name: string) => Promise<EvalCase | undefined>)[] = [readCase, readTerminalBenchTask];

const text = z.string().regex(/\S/, 'expected some text');

const caseFileSchema = z.strictObject({
  version: z.literal(1),
  task: text,
  check: text,
  folder: text
    .transform((path) => path.replace(/\/$/, ''))
    .refine((path) => !pathFault(path), 'expected a folder inside the project')
    .optional(),
  repository: text.optional(),
  commit: z
    .string()
    .regex(/^([0-9a-f]{40}|[0-9a-f]{64})$/, "expected a commit's whole id")
    .optional(),
  image: text.optional(),
  heldOut: z.boolean().default(false),
  tags: z.array(text).default([]),
  checkTimeoutSeconds: z.number().positive().max(86_400).default(300),
  protect: z.array(text).optional(),
  solutionDeletes: z.array(text.refine((path) => !pathFault(path), 'expected a path inside the project')).optional(),
});

interface Suite {
  folder: string;
  /** In the order of their names. */
  cases: EvalCase[];
  /** The names of the folders that hold no case, or none that can be read. */
  ignored: string[];
}

/**
 * Loads a folder of cases, or a single case. A case that cannot be read throws, unless `patterns` are given and none of
 * them matches its name.
 */
export async function loadSuite(folder: string, patterns: string[] = []): Promise<Suite> {
  const nextStep = `Name a folder of cases, each a folder with a ${CASE_FILE}.`;
  if (!isFolder(folder))
    throw new Problem(
      'usage',
      `There is no suite at ${folder}.`,
      `${nextStep} To make some: belay eval --from-history 12`,
    );
  const only = await readAnyFormat(folder);
  if (only) return { folder, cases: [only], ignored: [] };
  const suite: Suite = { folder, cases: [], ignored: [] };
  for (const name of readdirSync(folder).sort()) {
    if (name.startsWith('.') || !isFolder(join(folder, name))) continue;
    const found = await readAnyFormat(join(folder, name)).catch((error: unknown) => {
      if (patterns.length === 0 || patterns.some((pattern) => matchesName(pattern, name))) throw error;
    });
    if (found) suite.cases.push(found);
    else suite.ignored.push(name);
  }
  if (suite.cases.length === 0) throw new Problem('usage', `${folder} holds no case.`, nextStep);
  return suite;
}

/** A pattern is a glob over names, or a tag. Held-out cases are chosen only with `heldOut`, even by name. */
export function selectCases(cases: EvalCase[], patterns: string[], heldOut: boolean): EvalCase[] {
  const allowed = cases.filter((each) => heldOut || !each.heldOut);
  const matches = (pattern: string, { name, tags }: EvalCase): boolean =>
    tags.includes(pattern) || matchesName(pattern, name);
  for (const pattern of patterns) {
    if (allowed.some((each) => matches(pattern, each))) continue;
    if (cases.some((each) => matches(pattern, each)))
      throw new Problem('usage', `"${pattern}" matches only held-out cases.`, 'Add --held-out to run them.');
    const names = cases.map(({ name }) => name);
    throw new Problem(
      'usage',
      `No case or tag matches "${pattern}".`,
      `The suite has ${formatList(names, undefined, 12)}.`,
    );
  }
  if (allowed.length === 0) throw new Problem('usage', 'Every case is held out.', 'Add --held-out to run them.');
  return allowed.filter((each) => patterns.length === 0 || patterns.some((pattern) => matches(pattern, each)));
}

function matchesName(pattern: string, name: string): boolean {
  return name === pattern || picomatch.isMatch(name, pattern);
}

async function readAnyFormat(folder: string): Promise<EvalCase | undefined> {
  for (const read of READERS) {
    const found = await read(folder, basename(folder));
    if (found) return found;
  }
  return undefined;
}

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

/** Reads a case in Belay's own format. Undefined when the folder holds none. */
async function readCase(folder: string, name: string): Promise<EvalCase | undefined> {
  const has = (entry: string): boolean => existsSync(join(folder, entry));
  if (!has(CASE_FILE)) return undefined;
  const {
    task,
    check,
    folder: startFolder,
    repository = '.',
    commit,
    image,
    heldOut,
    tags,
    checkTimeoutSeconds,
    protect,
    solutionDeletes,
  } = await readJsonc(join(folder, CASE_FILE), caseFileSchema);
  const starts = [has('start') && 'start/', has('start.tar.gz') && 'start.tar.gz', commit && '"commit"'].filter(
    Boolean,
  );
  if (starts.length > 1)
    throw new Problem('config', `${folder} has both ${starts[0]} and ${starts[1]}.`, 'Remove one of them.');
  const overlay = (entry: string): Overlay[] => (has(entry) ? [{ source: join(folder, entry) }] : []);
  return {
    name,
    folder,
    task,
    tags,
    heldOut,
    image,
    protect,
    ...(startFolder && { startFolder: `${startFolder}/` }),
    ...(has('start') && { start: { folder: join(folder, 'start') } }),
    ...(has('start.tar.gz') && { start: { archive: join(folder, 'start.tar.gz') } }),
    ...(commit && { start: { repository: realPath(resolve(realPath(folder), repository)), commit } }),
    check: { command: check, seconds: checkTimeoutSeconds, files: overlay('check'), container: 'fresh' },
    ...((has('solution') || solutionDeletes) && { solution: { files: overlay('solution'), deletes: solutionDeletes } }),
  };
}
