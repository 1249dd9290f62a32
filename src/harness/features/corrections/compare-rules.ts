import { isDeepStrictEqual } from 'node:util';
import type { RuleFinding } from '../../protocol/rules';
import type { WorkerClient } from '../../workspace/worker/client';
import type { RuleJobs } from '../rules/match';
import { kindOf } from '../rules/rule-schema';
import type { Rule } from '../rules/rules';

/** Duplicates and contradictions. `covered` gives the project's files that each rule covers. */
export async function compareRules(
  worker: WorkerClient,
  rules: Rule[],
  covered: Map<Rule, Set<string>>,
): Promise<RuleFinding[]> {
  const findings: RuleFinding[] = [];
  const catches = async ({ data }: Rule, other: Rule): Promise<boolean> => {
    const bad = other.data.examples?.bad ?? [];
    if (data.pattern === undefined || bad.length === 0) return false;
    return (await worker.of<RuleJobs>().run('matchExamples', data, bad)).hits.length === bad.length;
  };
  const overlap = (one: Rule, other: Rule): boolean =>
    isDeepStrictEqual(one.data.paths, other.data.paths) ||
    [...(covered.get(one) ?? [])].some((path) => covered.get(other)?.has(path));

  for (const [index, one] of rules.entries()) {
    for (const other of rules.slice(index + 1).filter(({ data }) => kindOf(data) === kindOf(one.data))) {
      const isSame = essenceOf(one) === essenceOf(other) && overlap(one, other);
      if (!isSame && !((await catches(one, other)) && (await catches(other, one)))) continue;
      const text = `${one.origin} and ${other.origin} ${isSame ? 'say the same' : "catch each other's bad examples"}. Keep one.`;
      findings.push({ kind: 'duplicate', severity: 'warning', rules: [one.origin, other.origin], text });
    }
    if (kindOf(one.data) !== 'pattern') continue;
    // A command's examples are whole files, which may hold old lines that no pattern would be tried on.
    for (const other of rules.filter((each) => each !== one && kindOf(each.data) !== 'command')) {
      const { hits } = await worker.of<RuleJobs>().run('matchExamples', one.data, other.data.examples?.good ?? []);
      const line = hits[0]?.lines[0]?.text.trim();
      if (line === undefined) continue;
      const text = `${one.origin} forbids what ${other.origin} gives as a good example: ${line}`;
      findings.push({ kind: 'contradiction', severity: 'error', rules: [one.origin, other.origin], text });
    }
  }
  return findings;
}

function essenceOf({ data, body }: Rule): string {
  const words = body.toLowerCase().replace(/\s+/g, ' ');
  return data.pattern ?? data.command ?? (data.flag ? String(data.paths) : words);
}
