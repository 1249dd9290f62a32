import { shorten } from '../../../base/text/cut';
import { isFailure, type CheckResult } from '../../protocol/checks';
import { RULES_FOLDER } from '../../protocol/rules';
import type { Workspace } from '../../workspace/state/workspace';
import type { Tree } from '../../workspace/trees/trees';
import type { Match, RuleJobs } from '../rules/match';
import { kindOf } from '../rules/rule-schema';
import { readRules, ruleMessage, type Rule } from '../rules/rules';

const MAX_SHOWN_LINES = 10;
const MAX_LINE_BYTES = 200;
/** The copy's repository holds the rules too, uncompressed. A grep that lacks the option is left as it is. */
const SKIP_GIT =
  'if [ -z "$(grep --exclude-dir=.git x /dev/null 2>&1)" ]; then grep() { command grep --exclude-dir=.git "$@"; }; fi';

/** A rule that covers a changed file. One with a pattern has its result already; one with a command needs a sandbox. */
export type RuleCheck = { name: string; message: string } & ({ command: string } | { result: CheckResult });

/** Rules are read from the user's folder, so what the agent does to its copy of one has no say. */
export async function ruleChecks({ home, root, worker }: Workspace, base: Tree, tree: Tree): Promise<RuleCheck[]> {
  const rules = (await readRules(home, root)).rules.filter(({ data }) => ['pattern', 'command'].includes(kindOf(data)));
  if (rules.length === 0) return [];
  const keys = rules.map(({ data }) => data);
  const matches = await worker.of<RuleJobs>().run('matchChanges', base, tree, keys);
  return rules.flatMap((rule, index): RuleCheck[] => {
    const match = matches[index];
    if (!match?.applies) return [];
    const { command } = rule.data;
    const name = checkName(rule);
    const message = `The user's rule, in ${rule.origin}: ${ruleMessage(rule)}`;
    return [
      { name, message, ...(command ? { command: withoutRules(command) } : { result: patternResult(name, match) }) },
    ];
  });
}

/** The message comes last, as the model is given the end of a long output. */
export function ruleResult({ name, message }: RuleCheck, result: CheckResult): CheckResult {
  return { ...result, name, output: isFailure(result) ? `${result.output}\n${message}` : result.output };
}

export function checkName({ name, owner }: Rule): string {
  return `${owner === 'user' ? 'your ' : ''}rule ${name}`;
}

/** Runs a command with the rules moved aside, or one that searches the project would find its own examples. */
export function withoutRules(command: string): string {
  const moveAside = `aside=$(mktemp -d) && mv ${RULES_FOLDER} "$aside/rules" 2>/dev/null`;
  return `(${moveAside} && trap 'mv "$aside/rules" ${RULES_FOLDER}' EXIT\n${SKIP_GIT}\n(\n${command}\n))`;
}

function patternResult(name: string, { hits, timedOut }: Match): CheckResult {
  if (timedOut)
    return { name, outcome: 'timed_out', output: "The rule's pattern ran out of time. The user must simplify it." };
  if (hits.length === 0) return { name, outcome: 'passed', output: '' };
  const lines = hits.flatMap(({ path, lines: found }) => found.map((line) => ({ path, ...line })));
  const shown = lines.slice(0, MAX_SHOWN_LINES);
  const quoted = shown.map(({ path, number, text }) => `${path}:${number}: ${shorten(text.trim(), MAX_LINE_BYTES)}`);
  const more = lines.length > shown.length ? [`… and ${lines.length - shown.length} more`] : [];
  const failures = shown.map(({ path, number }) => `${path}:${number}`);
  return { name, outcome: 'failed', output: [...quoted, ...more].join('\n'), failures };
}
