import { isGitFolder, looseName } from '../../../base/files/host-paths';
import type { Version } from '../../protocol/review';
import { decodeIgnoreFile, MAX_IGNORE_FILE_BYTES } from '../live/ignore-files';
import { hasSecretName } from '../secrets/secret-files';
import type { FilePair } from '../trees/file-diff';
import { bytesOf, type Stores, type Tree } from '../trees/trees';
import { obeyedBy } from './instruction-files';
import { aliasFinder, findReferences, looseKey, MAX_ALIASES } from './references';

const GIT_HOOKS =
  '(pre|post)-(commit|push|rebase|merge|checkout|rewrite|applypatch|merge-commit)|(prepare-)?commit-msg|reference-transaction';

/** These choose where packages come from, or what runs to install them. Manifests and lockfiles are not among them. */
const PACKAGE_MANAGER_SETTINGS = [
  ...[
    '.npmrc',
    '.yarnrc(.ya?ml)?',
    '.yarn/(plugins|releases)',
    '(.pnpmfile|pnpmfile).[cm]?js',
    '.pnpmrc',
    '(.bunfig|bunfig).toml',
  ],
  ...[
    'pip.(conf|ini)',
    'uv.toml',
    '.condarc',
    '.cargo/config(.toml)?',
    '.bundle/config',
    '.gemrc',
    'nuget.config',
    '.mvn',
  ],
];

/** Each pattern is tried on `/path/`, in lower case, so it matches whole names at any depth. */
const FLAGS: [RegExp, string][] = [
  [/\/(\.vscode|\.zed|\.idea|\.devcontainer(\.json)?|[^/]*\.code-workspace)\//, 'your editor obeys this file'],
  [
    new RegExp(`/(${PACKAGE_MANAGER_SETTINGS.join('|').replaceAll('.', '\\.')})/`),
    'your package manager obeys this file',
  ],
  [/\/(\.envrc|\.?mise\.toml)\//, 'your shell may run this file'],
  [
    new RegExp(`/(\\.husky|\\.githooks|\\.pre-commit-config\\.ya?ml|\\.?lefthook(-local)?\\.\\w+)/|/(${GIT_HOOKS})/$`),
    'git may run this file as a hook',
  ],
  [/\/(\.gitmodules|\.lfsconfig)\/$/, 'git obeys this file'],
  [/\/git\.(exe|com|cmd|bat)\/$/, 'Windows may run this file in place of git'],
  [/\/[^/.]{1,6}~\d+(\.[^/.]{1,3})?\//, 'Windows may take this name as short for another'],
  [
    /\/(\.(github|gitea|forgejo)\/(workflows|actions)|\.github\/$|\.circleci|\.buildkite|\.woodpecker|\.ci)(\/|$)/,
    'CI runs this file',
  ],
  [
    /\/(jenkinsfile|(\.gitlab-ci|\.travis|\.drone|azure-pipelines|bitbucket-pipelines|cloudbuild)\.ya?ml)\/$/,
    'CI runs this file',
  ],
];

/** Returns why accepting a change could make the host run or obey something that the agent wrote, if it could. */
export function flagOf(stores: Stores, { path, oldPath, before, after }: FilePair): string | undefined {
  for (const candidate of [path, oldPath ?? path]) {
    const flag = flagOfPath(candidate);
    if (flag) return flag;
  }
  if ((!before || oldPath) && /(^|\/)HEAD$/i.test(path))
    return 'git could take this folder for a repository, and obey it';
  if (after?.kind === 'link') {
    const target = bytesOf(stores, after).toString();
    if (leavesProject(path, target)) return 'this link leaves the project';
    if (hasSecretName(target)) return 'this link leads to a secret';
  }
  const widens = oldPath
    ? ignoresLess(stores, oldPath, before, null) || ignoresLess(stores, path, null, after)
    : ignoresLess(stores, path, before, after);
  return widens ? 'files that you ignore could enter the sandbox' : undefined;
}

/**
 * Returns a function that flags a file which is obeyed indirectly: a link with a flagged name leads to it, or an
 * instruction file imports it.
 */
export function referenceFlagger(stores: Stores, trees: Tree[], root?: string): (pair: FilePair) => string | undefined {
  let found: { aliasesOf(path: string): string[]; importers: Map<string, string> } | undefined;
  const find = (): NonNullable<typeof found> => {
    const { links, importers } = findReferences(stores, trees, root, (path) => flagOfPath(path) !== undefined);
    return { aliasesOf: aliasFinder(links), importers };
  };
  return ({ path, oldPath }) => {
    found ??= find();
    const { importers } = found;
    const importFlag = (name: string): string | undefined => {
      const importer = importers.size > 0 ? importers.get(looseKey(name)) : undefined;
      return importer && `agents obey this file, since ${importer} imports it`;
    };
    for (const name of oldPath === undefined ? [path] : [path, oldPath]) {
      const aliases = found.aliasesOf(name);
      for (const alias of aliases) {
        const flag = flagOfPath(alias) ?? importFlag(alias);
        if (flag) return `${flag}, through a link, as ${alias}`;
      }
      if (aliases.length > MAX_ALIASES) return 'too many links lead to this file to check them all';
      if (importFlag(name)) return importFlag(name);
    }
    return undefined;
  };
}

function flagOfPath(path: string): string | undefined {
  const loose = looseKey(path);
  const reader = obeyedBy(loose);
  if (reader) return reader === 'belay' ? 'Belay obeys this file' : 'other agents on your machine obey this file';
  return FLAGS.find(([pattern]) => pattern.test(loose))?.[1];
}

/** Whether a change to a `.gitignore` could stop ignoring some file. Only added patterns without `!` are safe. */
function ignoresLess(stores: Stores, path: string, before: Version, after: Version): boolean {
  if (looseName(path.slice(path.lastIndexOf('/') + 1)) !== '.gitignore') return false;
  if ((after?.size ?? 0) > MAX_IGNORE_FILE_BYTES) return true;
  const patternsOf = (version: Version): string[] =>
    (version?.kind === 'link' ? '' : decodeIgnoreFile(bytesOf(stores, version)))
      .split(/\r?\n/)
      .filter((line) => line !== '' && !line.startsWith('#'));
  const old = patternsOf(before);
  let kept = 0;
  for (const pattern of patternsOf(after)) {
    if (pattern === old[kept]) kept++;
    else if (pattern.startsWith('!')) return true;
  }
  return kept < old.length;
}

function leavesProject(path: string, target: string): boolean {
  if (/^([/\\]|[a-z]:)/i.test(target)) return true;
  const names = target.split(/[/\\]/).filter((name) => name !== '' && name !== '.');
  // Where `name/..` leads depends on whether `name` is a link, so `..` is trusted only at the start of the target.
  const climbs = names.lastIndexOf('..') + 1;
  const climbsFirst = names.slice(0, climbs).every((name) => name === '..');
  return !climbsFirst || climbs >= path.split('/').length || names.some(isGitFolder);
}
