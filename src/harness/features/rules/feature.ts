import type { Proposal } from '../../workspace/pending';
import type { Workspace } from '../../workspace/workspace';
import { readRules, ruleMessage } from './rules';

const MAX_REASON_CHARACTERS = 200;

/** Adds the flags of the rules in the user's folder. A pattern that runs out of time flags all that its rule covers. */
export async function withRuleFlags({ home, root, worker }: Workspace, proposal: Proposal): Promise<Proposal> {
  const rules = (await readRules(home, root)).rules.filter(({ data }) => data.flag);
  if (rules.length === 0) return proposal;
  const keys = rules.map(({ data }) => data);
  const matches = await worker.run('matchChanges', proposal.base, proposal.proposed, keys);
  const flags = rules.flatMap((rule, index) => {
    const reason = ruleMessage(rule).replace(/\s+/g, ' ').slice(0, MAX_REASON_CHARACTERS).toWellFormed();
    return (matches[index]?.hits ?? []).map(({ path, lines: [first] }): [string, string] => [
      path,
      `the rule ${rule.name} asks for a closer look${first ? ` at line ${first.number}` : ''}: ${reason.replace(/\.$/, '')}`,
    ]);
  });
  return { ...proposal, ruleFlags: new Map(flags) };
}
