import * as z from 'zod';
import { inspectImage } from '../../../base/files/image';
import type { TurnHooks } from '../../agent/feature';
import { ToolRefusal, type Tool } from '../../agent/turn';
import type { SessionParts } from '../../session/parts';
import type { UserConfig } from '../../store/config/config-files';
import { configKey } from '../../store/config/key';
import { actionSchema, type Action } from './actions';

/** The tools are fixed before the sandbox has started, so this goes by what was asked for and not by a look inside. */
export function browserAbility({ environment, assets }: SessionParts, config: UserConfig): TurnHooks {
  const { browser, packages = [], image } = environment.plan ?? {};
  const isImplied = packages.some((name) => /^chromium\b/.test(name)) || /playwright/.test(image?.image ?? '');
  const isOffered = config.browser !== false && (browser ?? config.browser ?? isImplied);
  return { tools: isOffered ? [browserTool(assets)] : [] };
}

export const browserKeys = {
  browser: configKey(
    'both',
    z
      .boolean()
      .optional()
      .describe("Offers the browser tool. By default on if `packages` has chromium, or the image is Playwright's."),
  ),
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
