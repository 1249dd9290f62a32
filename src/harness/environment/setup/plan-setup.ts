import type { ProjectConfig } from '../../config/schema';
import type { EventLog } from '../../log/event-log';
import type { Plan } from '../plan';
import { detectSetup, projectFiles } from './detect';

/** Where no command is configured and setup is not turned off, the project's files decide. */
export async function withDetectedSetup(root: string, plan: Plan, config: ProjectConfig): Promise<Plan> {
  if (plan.setup !== undefined || config.setup === false) return plan;
  return { ...plan, setup: await detectSetup(await projectFiles(root), plan.image.image) };
}

/** Tells the model, once, what will not be installed, so that it does not take the errors for the project's own. */
export function noteWhatIsMissing(log: EventLog, wanted: Plan, agreed: Plan): void {
  const hasRun = log.all.some((event) => event.type === 'setup_started' && event.command === wanted.setup);
  const texts = [
    wanted.setup !== agreed.setup &&
      !hasRun &&
      `The project's dependencies are not installed: the user has not agreed to run setup (${wanted.setup}).`,
    wanted.packages.length > agreed.packages.length &&
      `These system packages are not installed: ${wanted.packages.join(' ')}.`,
  ];
  for (const text of texts) {
    if (text && !log.branch.some((event) => event.type === 'note' && event.text === text))
      log.append({ type: 'note', source: 'setup', text });
  }
}
