import { readdirSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import picomatch from 'picomatch';
import { Problem } from '../../../base/problem';
import { formatList } from '../../protocol/wording';
import type { EvalCase } from './case';
import { CASE_FILE, readCase } from './case-file';
import { readTerminalBenchTask } from './terminal-bench';

export const DEFAULT_SUITE = '.belay/evals';

/** One for each format. A reader gives undefined for a folder that is not in its format. */
const READERS: ((folder: string, name: string) => Promise<EvalCase | undefined>)[] = [readCase, readTerminalBenchTask];

export interface Suite {
  folder: string;
  /** In the order of their names. */
  cases: EvalCase[];
  /** The names of the folders that hold no case, or none that can be read. */
  ignored: string[];
}

/**
 * `folder` is a folder of cases, or one case. With `patterns`, a case that cannot be read is a fault only if one of them
 * matches its name.
 */
export async function loadSuite(folder: string, patterns: string[] = []): Promise<Suite> {
  const nextStep = `Name a folder of cases, each a folder with a ${CASE_FILE}.`;
  if (!isFolder(folder)) throw new Problem('usage', `There is no suite at ${folder}.`, nextStep);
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
