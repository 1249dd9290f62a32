import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { decodeText, encodeText } from '../../../../base/files/encoding';
import { realPath } from '../../../../base/files/host-paths';
import { Problem } from '../../../../base/problem';
import { listSkills } from '../../../features/skills/skills';
import type { Version } from '../../../protocol/review';
import type { CoreSession } from '../../../session/session';
import { readMarkdown } from '../../../store/config/markdown-files';
import { sync } from '../../../workspace/commands/sync';
import { AGENTS_FILES } from '../../../workspace/review/instruction-files';
import type { Redactor } from '../../../workspace/secrets/redactor';
import { summarizePaths } from '../../../workspace/state/folds';
import { stateOf } from '../../../workspace/state/workspace';
import { bytesOf, openStores, storeVersion } from '../../../workspace/trees/trees';

/** A project's instructions and skills: the text of each file, with LF line ends, by its path from the working folder. */
export type Guidance = Record<string, string>;

const NEW_FILE = /^(AGENTS\.md|\.belay\/skills\/[a-z0-9][a-z0-9-]{0,63}\/SKILL\.md)$/;

/** The files that tuning may change. It leaves alone a link, and a file with a secret. */
export async function readGuidance(home: string, root: string, redactor: Redactor): Promise<Guidance> {
  const { skills } = await listSkills({ root, home });
  const own = skills.filter(({ location }) => location.owner === 'project').map(({ folder }) => `${folder}/SKILL.md`);
  const guidance: Guidance = {};
  for (const path of [...AGENTS_FILES, ...own]) {
    const text = await readMarkdown({ root, owner: 'project' }, path);
    const isPlain = realPath(join(root, path)) === join(root, path);
    if (text !== undefined && isPlain && redactor.redact(text) === text) guidance[path] = text;
  }
  return guidance;
}

/** Whether a proposal may write this path: one of `guidance`, or a new file in a place that Belay reads. */
export function mayWrite(root: string, guidance: Guidance, path: string): boolean {
  if (Object.hasOwn(guidance, path)) return true;
  return NEW_FILE.test(path) && !existsSync(join(root, path)) && realPath(join(root, path)) === join(root, path);
}

/**
 * Makes the step from `before` to `after` the session's pending changes. Each file keeps its encoding and line ends. What
 * the user has edited meanwhile is merged, or becomes a conflict.
 */
export function proposeGuidance(
  session: CoreSession,
  before: Guidance,
  after: Guidance,
  results: string,
): Promise<void> {
  const { workspace, environment, control } = session.services;
  const { worker, log, folder } = workspace;
  const stores = openStores(workspace.home);
  const paths = Object.keys(after).filter((path) => after[path] !== before[path]);
  const propose = async (): Promise<void> => {
    await environment.secrets.learn();
    await sync(workspace, {});
    const { proposed } = stateOf(workspace);
    const treeWith = async (guidance: Guidance): Promise<string> => {
      const versions = paths.map(async (path): Promise<[string, Version]> => {
        const [text, now] = [guidance[path], stores.trees.get(proposed, folder + path)];
        const obstacle = stores.trees.obstacle(proposed, folder + path);
        if (obstacle)
          throw new Problem('conflict', `${obstacle} is in the way of ${path}.`, 'Move it, then tune again.');
        const format = await decodeText(bytesOf(stores, now));
        const ended = format?.text.includes('\r\n') ? text?.replaceAll('\n', '\r\n') : text;
        const bytes =
          ended === undefined ? undefined : await encodeText(ended, format ?? { encoding: 'utf-8', bom: false });
        return [folder + path, bytes ? storeVersion(stores, now?.kind ?? 'file', bytes) : null];
      });
      return worker.run('updateTree', proposed, await Promise.all(versions));
    };
    const sides = { base: await treeWith(before), ours: proposed, theirs: await treeWith(after) };
    const { tree, conflicts } = await worker.run('mergeTrees', sides);
    const changed = summarizePaths(paths.map((path) => folder + path));
    log.append({ type: 'tuned', proposed: tree, conflicts, changed, results });
  };
  return control.withLock(() => workspace.queue.run(propose));
}
