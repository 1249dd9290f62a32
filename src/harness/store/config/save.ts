import { accessSync, chmodSync, constants, existsSync, lstatSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join, sep } from 'node:path';
import { encodeText } from '../../../base/files/encoding';
import { replaceFile } from '../../../base/files/write-file';
import { messageOf, Problem } from '../../../base/problem';
import { ConfigFiles } from './config-files';
import { MAX_JSONC_BYTES, readSettingsText } from './read-jsonc';

/**
 * Sets one value, or removes it if it is `undefined`, and leaves every other byte as it is. Resolves to whether the
 * file changed. A file that does not parse, or a value that the schema refuses, is a Problem and nothing is written.
 * A wrong value under another key is no obstacle, so that a file can be repaired one key at a time.
 */
export async function saveConfigValue(
  config: ConfigFiles,
  root: string | undefined,
  path: string[],
  value: unknown,
): Promise<boolean> {
  const [{ checkTree, parseJsonc }, { withValue }] = await Promise.all([
    import('./parse-jsonc'),
    import('./edit-jsonc'),
  ]);
  const file = config.path(root);
  const old = await readSettingsText(file);
  const text = old?.exact ?? old?.text ?? '';
  const format = old ?? { encoding: 'utf-8', bom: false };
  const refusal = (cause: string): Problem =>
    new Problem('config', `${file} was not changed: ${cause.replace(/\.$/, '')}.`, 'Correct that, then try again.');
  const tree = parseJsonc(file, text);
  if (tree && tree.type !== 'object') throw refusal('it must hold an object');
  const edited = withValue(text, tree, path, value);

  const schema = config.schemas[root === undefined ? 'user' : 'project'];
  const checked = checkTree<unknown>(edited, parseJsonc(file, edited), schema);
  const fault = 'faults' in checked && checked.faults.find((candidate) => candidate.path[0] === path[0]);
  if (fault) throw refusal(fault.what);
  if (edited === text) return false;

  try {
    const [before, bytes] = [old && (await encodeText(text, format)), await encodeText(edited, format)];
    if (bytes.length > MAX_JSONC_BYTES) throw new Error('it would be larger than 1 MiB');
    const real = followLinks(file);
    if (root !== undefined && !real.startsWith(join(realpathSync(root), sep)))
      throw new Error('a link leads it out of the project');
    if (before ? !readFileSync(real).equals(before) : existsSync(real))
      throw new Error('something else changed it meanwhile');
    if (before) accessSync(real, constants.W_OK);
    const mode = before ? statSync(real).mode : root === undefined ? 0o600 : 0o644;
    replaceFile(real, bytes);
    chmodSync(real, mode);
  } catch (error) {
    throw refusal(messageOf(error));
  }
  return true;
}

/** Also for a file that does not exist yet. A link that leads nowhere throws. */
function followLinks(path: string): string {
  return lstatSync(path, { throwIfNoEntry: false })
    ? realpathSync(path)
    : join(followLinks(dirname(path)), basename(path));
}
