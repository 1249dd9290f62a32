import { posix } from 'node:path';
import { fromFolder } from '../../../base/files/project';
import type { Feature, TurnHooks } from '../../agent/feature';
import type { ValidCall } from '../../agent/tool';
import type { Consents } from '../../environment/consents';
import { gatherRules, permissionKeys, type PermissionRule } from '../../environment/plan/permission-rules';
import { callCommand, isFileTool, toolKind } from '../../protocol/tools';
import { projectConfigApplies } from '../../store/config/config-files';
import { warnOnce } from '../../store/event-log';
import { pathsOf, ruleMatcher, verdictOn } from './verdict';

const OWNERS = { flag: 'the command line', user: "the user's config", project: "the project's config" };
const NO_WORKAROUND = 'Do not try another way to the same end. Go on without it, or say what you need.';

/**
 * Allows, denies or asks about each tool call, by the permission rules of the command line, the user and the project.
 */
export const permissionsFeature: Feature = {
  open: ({ host, workspace: { config, root, folder, log }, environment }) => ({
    commands: { allow_denied: ({ grants }) => environment.consents.allowDenied(grants) },
    async turn({ settings }) {
      const [user, projects] = await Promise.all([
        config.user(permissionKeys),
        config.folders({ root, folder }, permissionKeys),
      ]);
      if (!projectConfigApplies(root))
        warnOnce(log, ['The project is not trusted, so its config and instructions do not apply.']);
      if (projects.some(({ permissions }) => permissions?.allow.length))
        warnOnce(log, ['A project can only tighten permissions: its allow rules are ignored.']);
      return permissionHooks(gatherRules(settings, user, projects), environment.consents, host.assets, folder);
    },
  }),
};

function permissionHooks(rules: PermissionRule[], consents: Consents, assets: string, folder: string): TurnHooks {
  const deniedReads = rules.filter(({ effect, name, pattern }) => effect === 'deny' && name === 'read' && pattern);
  const isDenied = (path: string): boolean =>
    deniedReads.some((rule) => ruleMatcher(rule)(path.startsWith('/') ? path : posix.join(folder, path)));
  return {
    async beforeCall(call, { log, signal, agentId }) {
      const { effect, rule, unsure } = await verdictOn(call, rules, assets, folder);
      const ruleName = rule && `the rule ${rule.text} in ${OWNERS[rule.owner]}`;
      if (effect === 'deny') return `Not run: denied by ${ruleName}. ${NO_WORKAROUND}`;
      if (effect === 'allow') {
        if (ruleName) log.append({ type: 'notice', level: 'info', text: `${call.name} is allowed by ${ruleName}.` });
        return undefined;
      }
      const why = unsure
        ? ` It cannot be checked against ${ruleName}.`
        : rule
          ? ` The rule "${rule.text}" in ${OWNERS[rule.owner]} says to ask.`
          : '';
      const items = grantTexts(call, folder).map((text) => ({ grant: `call ${text}`, text }));
      const question = `Allow this call${agentId ? ` of subagent ${agentId}` : ''}?${why.replace(OWNERS.user, 'your config')}`;
      const allowed = await consents.obtain(
        { kind: 'call', question, items, choices: ['once', 'project', 'always', 'deny'] },
        signal,
      );
      if (items.every(({ grant }) => allowed.has(grant))) return undefined;
      return `Not run: the user has not allowed it.${why} ${unsure ? 'Write the command out plainly.' : NO_WORKAROUND}`;
    },
    /** A search can find files that its call does not name. Each of its result lines is `path` or `path:line:text`. */
    afterCall({ name }, output) {
      if (toolKind(name) !== 'search' || !isFileTool(name) || deniedReads.length === 0) return undefined;
      const lines = output.text.split('\n');
      const kept = lines.filter((line) => !isDenied(line.replace(/:\d+:.*/s, '')));
      if (kept.length === lines.length) return undefined;
      return { ...output, text: [...kept, '[Results in files that a rule denies were left out.]'].join('\n') };
    },
  };
}

/**
 * Describes a call, once for each file that it names. The text that the user sees is also what is stored as the grant.
 */
function grantTexts(call: ValidCall, folder: string): string[] {
  const paths = pathsOf(call, folder).map((path) => fromFolder(folder, path));
  if (paths.length > 0) return paths.map((path) => `${call.name} ${JSON.stringify(path)}`);
  return [`${call.name} ${JSON.stringify(callCommand(call) ?? call.args)}`];
}
