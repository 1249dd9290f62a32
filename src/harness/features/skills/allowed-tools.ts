import type { Feature, TurnHooks } from '../../agent/feature';
import type { Consents } from '../../environment/consents';
import { splitRule, type PermissionRule } from '../../environment/plan/permission-rules';
import { verdictOn } from '../permissions/verdict';
import { listSkills, type SkillPlaces } from './list-skills';
import { SKILL_TOOL } from './skill-tool';

/**
 * Holds the agent to the `allowed-tools` of the skills that it loads in this turn: any other call that can change
 * something needs the user's yes. A skill never lifts a rule of the user's.
 */
export const allowedToolsFeature: Feature = {
  open: ({ host: { home, userHome, assets }, workspace: { root }, environment }) => ({
    turn: () => allowedToolsHooks({ home, root, userHome }, environment.consents, assets),
  }),
};

function allowedToolsHooks(places: SkillPlaces, consents: Consents, assets: string): TurnHooks {
  const loaded = new Map<string, PermissionRule[]>();
  return {
    async afterCall({ name, args }, { status }) {
      if (name !== SKILL_TOOL || status !== 'ok') return undefined;
      const skill = (await listSkills(places)).skills.find((each) => each.name === (args as { name?: string }).name);
      if (skill?.allowedTools) loaded.set(skill.name, skill.allowedTools.flatMap(ruleOf));
      return undefined;
    },
    async beforeCall(call, { signal }) {
      if (loaded.size === 0 || call.tool.readOnly || call.tool.allowedWithAnySkill) return undefined;
      const others: PermissionRule = { text: '*', name: '*', pattern: undefined, effect: 'deny', owner: 'project' };
      if ((await verdictOn(call, [...[...loaded.values()].flat(), others], assets)).effect === 'allow')
        return undefined;
      const skills = [...loaded.keys()].join(' and ');
      const text = `any use of ${call.name} beside the skill ${skills}`;
      const question = `The agent wants to use ${call.name} beyond the allowed-tools of the skill ${skills}. Allow that?`;
      const allowed = await consents.obtain(
        { kind: 'call', question, items: [{ grant: `call ${text}`, text }], choices: ['once', 'project', 'deny'] },
        signal,
      );
      if (allowed.size > 0) return undefined;
      const list = [...loaded.values()].flat().map((rule) => rule.text);
      return `Not run: for the rest of this turn, the skill ${skills} allows only: ${list.join(', ') || 'reading'}. Go on with those, or say what you need.`;
    },
  };
}

/** Skills name tools as other agents do: `Bash(git:*)`, `MultiEdit`, `mcp__server__tool`. */
function ruleOf(text: string): PermissionRule[] {
  const ownName = (name: string): string =>
    name.startsWith('mcp__') ? `${name}*` : name.toLowerCase().replace(/^(multi|notebook)edit$/, 'edit');
  const parts = splitRule(text.replace(/^[^(]+/, ownName));
  return parts ? [{ ...parts, text, effect: 'allow', owner: 'project' }] : [];
}
