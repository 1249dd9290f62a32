import type { ProjectConfig } from '../config-keys';
import type { Plan } from '../plan';
import { detectSetup, projectFiles, type ImageInUse } from './detect';

/** Where no command is configured and setup is not turned off, the project's files decide. */
export async function withDetectedSetup(
  root: string,
  plan: Plan,
  config: ProjectConfig,
  image: ImageInUse,
): Promise<Plan> {
  if (plan.setup !== undefined || config.setup === false) return plan;
  return { ...plan, setup: await detectSetup(await projectFiles(root), image) };
}
