import type { FilePair } from './file-diff';
import { isGitFolder, looseName } from './paths';
import { bytesOf, type Stores } from './stores';

const GIT_HOOKS =
  '(pre|post)-(commit|push|rebase|merge|checkout|rewrite|applypatch|merge-commit)|(prepare-)?commit-msg|reference-transaction';

/** Each pattern is tried on `/path/`, in lower case, so it matches whole names at any depth. */
const FLAGS: [RegExp, string][] = [
  [/\/\.belay\//, 'Belay obeys this file'],
  [/\/(\.vscode|\.idea|\.devcontainer(\.json)?|[^/]*\.code-workspace)\//, 'your editor obeys this file'],
  [/\/(\.mcp\.json|\.claude|\.cursor|\.codex|\.gemini)\//, 'other agents on your machine obey this file'],
  [/\/(\.envrc|\.?mise\.toml)\//, 'your shell may run this file'],
  [
    new RegExp(`/(\\.husky|\\.githooks|\\.pre-commit-config\\.ya?ml|\\.?lefthook(-local)?\\.\\w+)/|/(${GIT_HOOKS})/$`),
    'git may run this file as a hook',
  ],
  [/\/\.gitmodules\/$/, 'git obeys this file'],
  [
    /\/(\.(github|gitea|forgejo)\/(workflows|actions)|\.github\/$|\.circleci|\.buildkite|\.woodpecker|\.ci)(\/|$)/,
    'CI runs this file',
  ],
  [
    /\/(jenkinsfile|(\.gitlab-ci|\.travis|\.drone|azure-pipelines|bitbucket-pipelines|cloudbuild)\.ya?ml)\/$/,
    'CI runs this file',
  ],
];

/** Why accepting a change could make the host run or obey something of the agent's. */
export function flagOf(stores: Stores, { path, oldPath, before, after }: FilePair): string | undefined {
  for (const candidate of [path, oldPath ?? path]) {
    const loose = `/${candidate.split(/[/\\]/).map(looseName).join('/')}/`;
    const flag = FLAGS.find(([pattern]) => pattern.test(loose));
    if (flag) return flag[1];
  }
  if ((!before || oldPath) && /(^|\/)HEAD$/.test(path))
    return 'git could take this folder for a repository, and obey it';
  if (after?.kind === 'link' && leavesProject(path, bytesOf(stores, after).toString())) {
    return 'this link leaves the project';
  }
  return undefined;
}

function leavesProject(path: string, target: string): boolean {
  if (/^([/\\]|[a-z]:)/i.test(target)) return true;
  const names = target.split(/[/\\]/).filter((name) => name !== '' && name !== '.');
  // Where `..` leads after a name depends on whether that name is a link, so only leading ones are trusted.
  const climbs = names.lastIndexOf('..') + 1;
  const climbsFirst = names.slice(0, climbs).every((name) => name === '..');
  return !climbsFirst || climbs >= path.split('/').length || names.some(isGitFolder);
}
