import { inspectImage } from '../../../base/files/image';
import type { Feature } from '../../agent/feature';
import { ToolRefusal, type Tool } from '../../agent/tool';
import { environmentKeys } from '../../environment/plan/config-keys';
import { actionSchema, type Action } from './actions';

/** The tools are fixed before the sandbox has started, so this goes by what was asked for and not by a look inside. */
export const browserFeature: Feature = {
  open: ({ host, environment }) => ({
    async turn() {
      const config = await host.config.user(environmentKeys);
      const { browser, packages = [], image } = environment.plan ?? {};
      const isImplied = packages.some((name) => /^chromium\b/.test(name)) || /playwright/.test(image?.image ?? '');
      const isOffered = config.browser !== false && (browser ?? config.browser ?? isImplied);
      return { tools: isOffered ? [browserTool(host.assets)] : [] };
    },
  }),
};

const NEEDS: Partial<Record<Action['action'], (keyof Action)[]>> = {
  open: ['url'],
  click: ['target'],
  type: ['target', 'text'],
  select: ['target', 'text'],
  press: ['text'],
};

export function browserTool(assets: string): Tool<Action> {
  return {
    name: 'browser',
    description: 'Use Chromium in the sandbox. Gives an accessibility snapshot with refs, and console errors.',
    schema: actionSchema,
    // A click can make the project's server write files.
    readOnly: false,
    subagents: 'writers',
    allowedWithAnySkill: true,
    async run(action, context) {
      const missing = NEEDS[action.action]?.filter((name) => action[name] === undefined) ?? [];
      if (missing.length > 0) throw new ToolRefusal(`${action.action} needs ${missing.join(' and ')}.`);
      const { drive } = await import('./drive');
      const { ok, text, image = '' } = await drive(action, assets, context);
      const bytes = Buffer.from(image, 'base64');
      const facts = await inspectImage(bytes);
      if (facts && 'fault' in facts) throw new ToolRefusal(`The screenshot ${facts.fault}. Give a smaller target.`);
      const images = facts && [{ mediaType: facts.mediaType, bytes }];
      return { status: ok ? 'ok' : 'error', text, images, untrusted: 'browser' };
    },
  };
}
