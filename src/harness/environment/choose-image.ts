import type { Settings } from '../protocol/settings';
import type { ProjectConfig } from './config-keys';
import { readDevcontainer } from './devcontainer';
import { languageImage } from './language';
import type { Plan } from './plan';

/** The first source that names an image wins. A devcontainer's user, variables and commands go only with its image. */
export async function chooseImage(
  root: string,
  settings: Settings,
  config: ProjectConfig,
  env: NodeJS.ProcessEnv,
): Promise<Pick<Plan, 'image' | 'origin' | 'setup' | 'variables' | 'warnings'>> {
  const bare = { variables: {}, warnings: [] };
  if (settings.image) return { ...bare, image: { image: settings.image } };
  if (config.image)
    return { ...bare, image: { image: config.image }, origin: { reason: '.belay/config.json names it' } };
  const found = await readDevcontainer(root, env);
  if (found?.image) {
    const { file, ...rest } = found;
    return { ...rest, image: found.image, origin: { reason: `${file} names it` } };
  }
  const { image, reason, warnings } = await languageImage(root);
  return {
    ...bare,
    image: { image },
    origin: { reason, guessed: true },
    warnings: [...(found?.warnings ?? []), ...warnings],
  };
}
