import { environmentKeys } from '../../environment/config-keys';
import type { Proposal } from '../../workspace/review/pending';
import type { Workspace } from '../../workspace/state/workspace';
import { hookKeys } from '../hooks/hooks';
import { readRules } from '../rules/rules';
import { checkCommands } from './commands';
import type { CheckJobs } from './touched';

/** Flags the changes to what the session's checks, the user's rules and their hooks run. */
export async function flagChecks(
  { home, root, config, log, worker }: Workspace,
  proposal: Proposal,
): Promise<Map<string, string>> {
  const given = log.all.findLast((event) => event.type === 'settings')?.settings.checks;
  // Review must work with a config that cannot be read. No checks can run then, so nothing is accepted unseen.
  const [checks, project, user, { rules }] = await Promise.all([
    // Turning the checks off for a session, or giving others, does not make it safe to change the project's.
    checkCommands({ config, root }, undefined).catch(() => undefined),
    config.project(root, { ...hookKeys, ...environmentKeys }).catch(() => undefined),
    config.user(hookKeys).catch(() => undefined),
    readRules(home, root),
  ]);
  const others = [...rules.map(({ data }) => data), ...(project?.hooks ?? []), ...(user?.hooks ?? [])];
  const commands = [...(given ?? []), ...(checks?.commands ?? []), ...others.flatMap(({ command }) => command ?? [])];
  if (commands.length > 0 && project?.setup) commands.push(project.setup);
  const flags = await worker.of<CheckJobs>().run('checkFlags', proposal.base, proposal.proposed, commands);
  return new Map(flags);
}
