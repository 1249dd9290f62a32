import { randomUUID } from 'node:crypto';
import { posix } from 'node:path';
import * as z from 'zod';
import { Problem } from '../../../base/problem';
import { cutMiddle } from '../../../base/text/cut';
import { withoutOwnTags } from '../../agent/context/untrusted';
import type { Feature, TurnHooks } from '../../agent/feature';
import { systemText } from '../../agent/tool';
import type { TurnContext } from '../../agent/turn-context';
import { fitsWildcard } from '../../environment/plan/permission-rules';
import { hookMomentSchema, hookRunSchema } from '../../protocol/integrations';
import { configKey } from '../../store/config/config-files';
import type { Workspace } from '../../workspace/state/workspace';

const MAX_STOP_BLOCKS = 3;
const MAX_OUTPUT_BYTES = 8000;

const hook = z.strictObject({
  on: hookMomentSchema.describe('When it runs.'),
  command: systemText.min(1).describe('Gets JSON on stdin. Any status but 0 blocks, with its output as the reason.'),
  tools: z.array(z.string()).optional().describe('The tools that it is for; by default all.'),
  timeoutSeconds: z.number().min(0.1).max(3600).default(60).describe('After this it is killed, and blocks.'),
});

export const hookKeys = {
  hooks: configKey(
    'both',
    z.array(hook).max(50).optional().describe('Commands that run in the sandbox around the work.'),
  ),
};

/**
 * Runs the user's commands in the sandbox as a session starts, around tool calls, and before the agent finishes. A
 * command that fails blocks that step.
 */
export const hooksFeature: Feature = {
  config: hookKeys,
  open: ({ workspace }) => ({ turn: async () => turnHooks(await configuredHooks(workspace)) }),
};

/** `atRoot` marks a hook of the repository's top, in a session that starts in a subfolder. */
export type Hook = z.infer<typeof hook> & { atRoot?: boolean };

/** The user's hooks, then the project's from its root down. */
async function configuredHooks({ config, root, folder }: Workspace): Promise<Hook[]> {
  const [user, projects] = await Promise.all([config.user(hookKeys), config.folders({ root, folder }, hookKeys)]);
  const own = projects
    .toReversed()
    .flatMap(({ hooks = [], folder: place }) =>
      hooks.map((each) => (place === folder ? each : { ...each, atRoot: true })),
    );
  return [...(user.hooks ?? []), ...own];
}

function turnHooks(all: Hook[]): TurnHooks {
  if (all.length === 0) return {};
  let stopBlocks = 0;
  /** Runs the hooks of one moment in order, and returns the reason of the first that blocks. */
  const run = async (
    on: Hook['on'],
    turn: TurnContext,
    details: { tool?: string } & Record<string, unknown>,
  ): Promise<string | undefined> => {
    const { tool } = details;
    for (const hook of all.filter((candidate) => candidate.on === on)) {
      if (tool && hook.tools && !hook.tools.some((name) => fitsWildcard(name, tool))) continue;
      const { ok, text } = await runHook(hook, details, turn);
      if (!tool) turn.checkpoint([]);
      if (!ok) return text;
      if (on === 'sessionStart' && text) appendNote(turn, `A hook printed this as the session started:\n${text}`);
    }
    return undefined;
  };
  return {
    async beforeStep(turn) {
      if (turn.log.branch.some(({ type }) => type === 'reply')) return;
      const reason = await run('sessionStart', turn, {});
      if (reason) throw blockedProblem(reason);
    },
    async beforeCall({ name, args }, turn) {
      const reason = await run('beforeTool', turn, { tool: name, args });
      return reason && `Not run. ${reason}`;
    },
    async afterCall({ name, args }, output, turn) {
      const { status, text } = output;
      if (status === 'interrupted') return undefined;
      const reason = await run('afterTool', turn, { tool: name, args, status, output: text });
      return reason ? { ...output, status: 'error', text: `${text}\n\n${reason}` } : undefined;
    },
    async beforeStop(turn) {
      const reason = await run('beforeStop', turn, { blocks: stopBlocks });
      if (!reason) return false;
      if (++stopBlocks > MAX_STOP_BLOCKS) throw blockedProblem(`After ${MAX_STOP_BLOCKS} more tries: ${reason}`);
      appendNote(turn, `You cannot finish yet. ${reason}`);
      return true;
    },
  };
}

function appendNote({ log }: TurnContext, text: string): void {
  log.append({ type: 'note', source: 'hook', text: withoutOwnTags(text) });
}

function blockedProblem(reason: string): Problem {
  return new Problem('blocked', reason, 'Pending changes are kept. Fix the cause, or change "hooks".');
}

/** Runs a hook in the sandbox and logs how it went. */
export async function runHook(
  hook: Hook,
  details: object,
  turn: Pick<TurnContext, 'sessionId' | 'log' | 'signal' | 'sandbox'>,
): Promise<{ ok: boolean; text: string }> {
  const agents = await turn.sandbox();
  const sandbox = hook.atRoot ? agents.inFolder('') : agents;
  const file = `/tmp/belay-hook-${randomUUID()}.json`;
  const input = JSON.stringify({
    event: hook.on,
    session: turn.sessionId,
    ...(hook.atRoot ? seenFromRoot(details, agents.folder) : details),
  });
  await sandbox.writeFile(file, Buffer.from(`${input}\n`));
  const { ending, exitCode, head, tail } = await sandbox.run(
    {
      // The shell opens the input file as its stdin and then deletes it, so the hook can read it and nothing is left.
      command: `exec <${file}; rm -f ${file}\n${hook.command}`,
      timeoutMs: Math.round(hook.timeoutSeconds * 1000),
      background: false,
    },
    { signal: turn.signal, onOutput: () => undefined },
  );
  turn.signal.throwIfAborted();
  const ok = ending === 'exited' && exitCode === 0;
  const outcome = ending === 'timed_out' ? `timed out after ${hook.timeoutSeconds} s` : `ended with status ${exitCode}`;
  const output = cutMiddle(tail ? `${head}\n…\n${tail}` : head, MAX_OUTPUT_BYTES).trim();
  const report = `The ${hook.on} hook \`${hook.command}\` ${outcome}.\n${output}`.trim();
  const run = hookRunSchema.parse({ ...details, ...hook });
  turn.log.append({ type: 'notice', level: ok ? 'info' : 'warning', text: report, hook: run });
  return { ok, text: ok ? output : report };
}

/** A hook's input for one that runs at the root: a call's `path` starts there, and `folder` says where the agent works. */
function seenFromRoot(details: { args?: { path?: unknown } }, folder: string): object {
  const { args } = details;
  const path = typeof args?.path === 'string' && !args.path.startsWith('/') && posix.join(folder, args.path);
  return { ...details, ...(path && { args: { ...args, path } }), folder };
}
