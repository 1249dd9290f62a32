import { runInNewContext } from 'node:vm';
import { RULES_FOLDER } from '../../protocol/rules';
import { pairRenames } from '../../workspace/trees/file-diff';
import type { Stores, Tree } from '../../workspace/trees/trees';
import { addedBlocks, linesOf, type Line } from './file-lines';
import type { Example, RuleKeys } from './rule-schema';
import { pathMatcher } from './rules';

/* These run in the worker, where a pattern may use up its time without freezing the editor. */

export const PATTERN_SECONDS = 2;

export type Matcher = Pick<RuleKeys, 'paths' | 'pattern'>;

export interface Match {
  /** The covered files with a matching line; for a rule with no pattern, or one that timed out, all covered files. */
  hits: { index: number; path: string; lines: Line[] }[];
  /** Whether the rule's paths cover any of the files. */
  applies: boolean;
  timedOut: boolean;
}

interface Subject {
  path: string;
  oldPath?: string;
  added(): Line[];
}

/** One match for each rule. The rules' own files hold their examples, and are never matched. */
export function matchChanges(stores: Stores, base: Tree, tree: Tree, rules: Matcher[]): Promise<Match[]> {
  const subjects = pairRenames(stores, stores.trees.diff(base, tree))
    .filter(({ path }) => !`/${path}`.includes(`/${RULES_FOLDER}/`))
    .map(({ path, oldPath, before, after }): Subject => {
      let added: Line[] | undefined;
      return {
        path,
        oldPath,
        added: () => (added ??= addedBlocks(linesOf(stores, before), linesOf(stores, after)).flat()),
      };
    });
  return Promise.all(rules.map((rule) => match(rule, subjects)));
}

/** A hit's `index` is that of its example. */
export function matchExamples(_: Stores, rule: Matcher, examples: Example[]): Promise<Match> {
  const subjects = examples.map(({ path, text }): Subject => {
    const lines = text ? text.replace(/\r?\n$/, '').split(/\r?\n/) : [];
    return { path, added: () => lines.map((line, index) => ({ number: index + 1, text: line })) };
  });
  return match(rule, subjects);
}

async function match({ paths, pattern }: Matcher, subjects: Subject[]): Promise<Match> {
  const covers = await pathMatcher(paths ?? ['.']);
  const covered = subjects.flatMap((subject, index) => {
    const { path, oldPath = path } = subject;
    const lines = (): Line[] => (pattern === undefined ? [] : subject.added());
    return covers(path) || covers(oldPath) ? [{ index, path, lines: lines() }] : [];
  });
  const applies = covered.length > 0;
  if (pattern === undefined) return { hits: covered, applies, timedOut: false };
  const expression = new RegExp(pattern);
  const search = (): Match['hits'] =>
    covered
      .map((file) => ({ ...file, lines: file.lines.filter(({ text }) => expression.test(text)) }))
      .filter(({ lines }) => lines.length > 0);
  try {
    // Only a script's time limit can interrupt a regular expression.
    const hits = runInNewContext('search()', { search }, { timeout: PATTERN_SECONDS * 1000 }) as Match['hits'];
    return { hits, applies, timedOut: false };
  } catch (error) {
    if ((error as { code?: string }).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    return { hits: covered.map((file) => ({ ...file, lines: [] })), applies, timedOut: true };
  }
}

export const ruleJobs = { matchChanges, matchExamples };
export type RuleJobs = typeof ruleJobs;
