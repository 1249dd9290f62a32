import { decodeText } from '../../../base/files/encoding';
import { Problem } from '../../../base/problem';
import { fairShare } from '../../../base/text/cut';
import { formatList } from '../../protocol/wording';
import { unfilteredGit, type Git } from '../../workspace/live/git';
import { readLive } from '../../workspace/live/read-live';
import { evidenceIn, hasDataName, hasSecretName } from '../../workspace/secrets/secret-files';
import { fenced, firstLines } from './templates';

const MAX_DIFF_BYTES = 64 * 1024;
const MAX_DIFF_FILES = 100;
const MAX_NEW_FILE_BYTES = 1024 * 1024;
const RECENT_COMMITS = 10;
const NO_OBJECT = /^0+$/;

interface Change {
  path: string;
  /** The ids of its versions that git has stored. */
  objects: string[];
}

/**
 * Describes how git's index, or the folder with its new files, differs from the last commit. Returns `''` if it does
 * not. A file that is withheld as a secret is named, without its diff. `listCopied` lists the files that a sandbox
 * would get.
 */
export async function changesText(
  root: string,
  source: 'index' | 'folder',
  listCopied: () => Promise<string[]>,
): Promise<string> {
  const git = await unfilteredGit(root);
  if (!git) throw new Problem('usage', `${root} is in no git repository.`, 'This task reads your changes from git.');
  const base = (await headOf(git)) ?? (await git('hash-object', '-t', 'tree', '/dev/null')).trim();
  const compare = ['diff-index', '--relative', '--ignore-submodules', ...(source === 'index' ? ['--cached'] : [])];
  const [raw, counts] = await Promise.all([
    git(...compare, '--raw', '-z', '--no-abbrev', base),
    git(...compare, '--numstat', '-z', base),
  ]);
  // `--raw` also lists files of which only the timestamp changed. `--numstat` does not, so it filters them out.
  const differing = new Set(counts.split('\0').map((row) => row.replace(/^\S+\t\S+\t/, '')));
  const tracked = [...raw.matchAll(/:\d+ \d+ (\w+) (\w+) \w+\0([^\0]+)\0/g)]
    .map(([, before = '', after = '', path = '']) => ({ path, objects: [before, after] }))
    .filter(({ path }) => differing.has(path));
  const inCopy = new Set(await listCopied());
  const added = source === 'folder' ? (await untrackedFiles(git)).filter((path) => inCopy.has(path)) : [];
  const changes: Change[] = [...tracked, ...added.map((path) => ({ path, objects: [] }))];

  const shown: string[] = [];
  const withheld: string[] = [];
  for (const change of changes.slice(0, MAX_DIFF_FILES))
    ((await isWithheld(git, root, change, inCopy)) ? withheld : shown).push(change.path);
  const pathspecs = shown.filter((path) => !added.includes(path)).map((path) => `:(literal)${path}`);
  const patch = pathspecs.length > 0 ? await git(...compare, '-p', '-M', base, '--', ...pathspecs) : '';
  const patches = patch.split(/^(?=diff --git )/m).filter(Boolean);
  for (const path of shown) if (added.includes(path)) patches.push(await additionOf(root, path));
  const unshown = changes.slice(MAX_DIFF_FILES).map(({ path }) => path);
  return [
    patches.length > 0 && fenced(withinLimit(patches), 'diff'),
    withheld.length > 0 && `Changed too, but withheld as secrets: ${formatList(withheld)}`,
    unshown.length > 0 && `Changed too, but past the limit of ${MAX_DIFF_FILES} files: ${formatList(unshown)}`,
  ]
    .filter(Boolean)
    .join('\n');
}

export async function recentSubjects(root: string): Promise<string> {
  const git = await unfilteredGit(root);
  const head = git && (await headOf(git));
  if (!git || !head) return '';
  const log = await git('rev-list', '--no-merges', `--max-count=${RECENT_COMMITS}`, '--format=%x00%s', head, '--');
  return fenced([...log.matchAll(/\0(.{0,200})/g)].map(([, subject]) => subject).join('\n'));
}

/** The id of HEAD, or undefined before the first commit. */
async function headOf(git: Git): Promise<string | undefined> {
  return (await git('rev-parse', '--verify', 'HEAD').catch(() => undefined))?.trim();
}

async function untrackedFiles(git: Git): Promise<string[]> {
  return (await git('ls-files', '-z', '--others', '--exclude-standard')).split('\0').slice(0, -1);
}

/**
 * Whether a change must not be shown, because the old or the new version may hold a secret. That includes an existing
 * file that is not in the sandbox's copy, since its name or its folder's name kept it out.
 */
async function isWithheld(git: Git, root: string, { path, objects }: Change, inCopy: Set<string>): Promise<boolean> {
  const isTracked = objects.length > 0;
  const isSecret = (bytes: Buffer): boolean => evidenceIn({ path, bytes, isTracked }) !== undefined;
  const live = readLive(root, path);
  if (hasSecretName(path, isTracked) || (live.is === 'file' && (!inCopy.has(path) || isSecret(live.bytes))))
    return true;
  for (const id of hasDataName(path) ? objects.filter((each) => !NO_OBJECT.test(each)) : [])
    if (isSecret(Buffer.from(await git('cat-file', 'blob', id)))) return true;
  return false;
}

async function additionOf(root: string, path: string): Promise<string> {
  const live = readLive(root, path);
  const isSmall = live.is === 'file' && live.bytes.length <= MAX_NEW_FILE_BYTES;
  const text = isSmall ? (await decodeText(live.bytes))?.text : undefined;
  const body =
    text === undefined ? 'Binary, or too large to show' : text.replace(/\r?\n$/, '').replace(/^|(?<=\n)/g, '+');
  return `diff --git a/${path} b/${path}\nnew file\n${body}\n`;
}

/** Joins the patches within the limit. The largest are cut first, so that one lockfile cannot crowd out the code. */
function withinLimit(patches: string[]): string {
  const share = fairShare(
    patches.map((patch) => Buffer.byteLength(patch)),
    MAX_DIFF_BYTES,
  );
  return patches.map((patch) => firstLines(patch, share)).join('');
}
