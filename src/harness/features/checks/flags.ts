import { loadProjectConfig, loadUserConfig } from '../../store/config/load';
import type { Proposal } from '../../workspace/pending';
import type { Workspace } from '../../workspace/workspace';
import { readRules } from '../rules/rules';
import { checkCommands } from './commands';

/** Flags the changes to what the session's checks, the user's rules and their hooks run. */
export async function withCheckFlags({ home, root, log, worker }: Workspace, proposal: Proposal): Promise<Proposal> {
  const given = log.all.findLast((event) => event.type === 'settings')?.settings.checks;
  // Review must work with a config that cannot be read. No checks can run then, so nothing is accepted unseen.
  const [checks, project, user, { rules }] = await Promise.all([
    // Turning the checks off for a session, or giving others, does not make it safe to change the project's.
    checkCommands(root, undefined).catch(() => undefined),
    loadProjectConfig(root).catch(() => undefined),
    loadUserConfig(home).catch(() => undefined),
    readRules(home, root),
  ]);
  const others = [...rules.map(({ data }) => data), ...(project?.hooks ?? []), ...(user?.hooks ?? [])];
  const commands = [...(given ?? []), ...(checks?.commands ?? []), ...others.flatMap(({ command }) => command ?? [])];
  if (commands.length > 0 && project?.setup) commands.push(project.setup);
  const flags = await worker.run('checkFlags', proposal.base, proposal.proposed, commands);
  return { ...proposal, ruleFlags: new Map([...flags, ...(proposal.ruleFlags ?? [])]) };
}
