import { readdirSync } from 'node:fs';
import type { IgnoreRules } from '../../../files/ignore-rules';
import { GuestError } from '../../sandbox';
import { MAX_IGNORED_PATHS } from '../../wire/messages';

/** The fewest paths that cover every ignored file. */
export function listIgnored(root: string, rules: IgnoreRules): string[] {
  const found: string[] = [];
  const folders = [''];
  for (let folder = folders.pop(); folder !== undefined; folder = folders.pop()) {
    for (const entry of readdirSync(`${root}/${folder}`, { withFileTypes: true })) {
      const path = folder + entry.name;
      if (entry.name === '.git') continue;
      if (entry.isDirectory() && !rules.ignores(`${path}/`)) folders.push(`${path}/`);
      else if (entry.isDirectory() || rules.ignores(path)) found.push(path);
    }
    if (found.length > MAX_IGNORED_PATHS)
      throw new GuestError('TOO_MANY_FILES', `ignored files lie in more than ${MAX_IGNORED_PATHS} separate places.`);
  }
  return found;
}
