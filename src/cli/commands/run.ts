import type { CommandOf } from '../../harness/protocol/commands';
import { ATTACH_FLAG, attachedFiles } from '../attach';
import type { CliCommand, CommandContext, FlagValues } from '../command';
import { withOutputSchema } from '../output-schema';
import { newSettings } from '../settings';
import { messageText, runTurn, TURN_FLAGS } from '../turn';

export const RUN_FLAGS = { ...TURN_FLAGS, ...ATTACH_FLAG };

export const run: CliCommand<typeof RUN_FLAGS> = {
  name: 'run',
  summary: 'Start a session on this folder; "-" reads the task from stdin',
  operands: ['<"task">'],
  flags: RUN_FLAGS,
  run: async ([task = ''], flags, context) => runNewSession({ text: await messageText(task) }, flags, context),
};

export async function runNewSession(
  message: Pick<CommandOf<'send'>, 'text' | 'task'>,
  flags: FlagValues<typeof RUN_FLAGS>,
  context: CommandContext,
): Promise<number> {
  const settings = await withOutputSchema(newSettings(flags, context.env), flags['output-schema'], context.cwd);
  const attached = await attachedFiles(flags.attach, context.cwd);
  const session = await context.harness.create(context.cwd, settings);
  try {
    if (flags.json) for (const event of session.events) context.terminal.json(event);
    else context.terminal.tell(`Session ${session.id}, ${settings.model}`, 'dim');
    return await runTurn(session, { type: 'send', ...message, ...attached }, flags, context.terminal);
  } finally {
    await session.close();
  }
}
