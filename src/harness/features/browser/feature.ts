import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { inspectImage } from '../../../base/files/image';
import type { ShellResult } from '../../../sandbox/sandbox';
import type { Feature } from '../../agent/feature';
import { ToolRefusal, type Tool, type ToolContext } from '../../agent/tool';
import { environmentKeys } from '../../environment/plan/config-keys';

const REQUIRED_ARGUMENTS: Partial<Record<Action['action'], (keyof Action)[]>> = {
  open: ['url'],
  click: ['target'],
  type: ['target', 'text'],
  select: ['target', 'text'],
  press: ['text'],
};
const CALL_TIMEOUT_MS = 90_000;
const DRIVER_FOLDER = '"${TMPDIR:-/tmp}/belay-browser"';
const GUEST_RUNTIME = '/opt/belay-runtime/node';
/** Runs the driver with the image's own Node, or else with the one that the guest was given. */
const DRIVER_COMMAND = `$(command -v node || echo ${GUEST_RUNTIME}/loader --library-path ${GUEST_RUNTIME} ${GUEST_RUNTIME}/node) ${DRIVER_FOLDER}/driver.cjs`;

/**
 * Gives the agent a Chromium in the sandbox, with which to try the project's pages. Tools are fixed before the sandbox
 * has started, so the config and the image's name decide whether it is offered.
 */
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

function browserTool(assets: string): Tool<Action> {
  return {
    name: 'browser',
    description: 'Use Chromium in the sandbox. Gives an accessibility snapshot with refs, and console errors.',
    schema: actionSchema,
    // A click can make the project's server write files.
    readOnly: false,
    subagents: 'writers',
    allowedWithAnySkill: true,
    async run(action, context) {
      const missing = REQUIRED_ARGUMENTS[action.action]?.filter((name) => action[name] === undefined) ?? [];
      if (missing.length > 0) throw new ToolRefusal(`${action.action} needs ${missing.join(' and ')}.`);
      const { ok, text, image = '' } = await runAction(action, assets, context);
      const bytes = Buffer.from(image, 'base64');
      const facts = await inspectImage(bytes);
      if (facts && 'fault' in facts) throw new ToolRefusal(`The screenshot ${facts.fault}. Give a smaller target.`);
      const images = facts && [{ mediaType: facts.mediaType, bytes }];
      return { status: ok ? 'ok' : 'error', text, images, untrusted: 'browser' };
    },
  };
}

const actionSchema = z.strictObject({
  action: z.enum(['open', 'click', 'type', 'select', 'press', 'snapshot', 'screenshot']),
  url: z.string().optional(),
  target: z.string().optional().describe('A ref from the snapshot, such as e5, or a CSS selector'),
  text: z.string().optional().describe('What to type, the option to select, or the key to press'),
  width: z.int().min(200).max(2000).optional(),
});

export type Action = z.infer<typeof actionSchema>;

/** The driver's answer. It comes out of the sandbox, so it is validated. `image` is in base64. */
const outcomeSchema = z.object({ ok: z.boolean(), text: z.string(), image: z.string().optional() });

export type Outcome = z.infer<typeof outcomeSchema>;

/** Has the driver in the sandbox carry out one action. On first use, installs the driver and starts it as a job. */
async function runAction(action: Action, assets: string, { sandbox, signal }: ToolContext): Promise<Outcome> {
  const run = async (command: string, background = false): Promise<ShellResult> => {
    const result = await sandbox.run(
      { command, timeoutMs: CALL_TIMEOUT_MS, background },
      { signal, onOutput: () => undefined },
    );
    signal.throwIfAborted();
    return result;
  };
  const folder = (await run(`echo ${DRIVER_FOLDER}`)).head.trim();
  if ((await run(`${DRIVER_COMMAND} ping`)).exitCode !== 0) {
    await sandbox.writeFile(`${folder}/driver.cjs`, await readFile(join(assets, 'browser-driver.js')));
    await sandbox.writeFile(`${folder}/playwright.br`, await readFile(join(assets, 'vendor/playwright.br')));
    const installed = await run(`${DRIVER_COMMAND} install`);
    if (installed.exitCode !== 0) throw new ToolRefusal(`The browser cannot start. ${installed.head.trim()}`);
    await run(`: the browser tool; ${DRIVER_COMMAND} serve`, true);
  }
  const name = `${randomUUID()}.json`;
  await sandbox.writeFile(`${folder}/${name}`, Buffer.from(JSON.stringify(action)));
  const called = await run(`${DRIVER_COMMAND} call ${name}`);
  const { bytes } = await sandbox.readFile(`${folder}/${name}`);
  await sandbox.changeFiles([{ kind: 'remove', path: `${folder}/${name}` }]);
  try {
    return outcomeSchema.parse(JSON.parse(bytes.toString()));
  } catch {
    throw new ToolRefusal(`The browser did not answer. Stop its job, then open the page again. ${called.head}`.trim());
  }
}
