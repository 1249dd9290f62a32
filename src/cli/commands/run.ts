import { ATTACH_FLAG, attachedFiles } from '../attach';
import type { CliCommand } from '../command';
import { withOutputSchema } from '../output-schema';
import { newSettings } from '../settings';
import { messageText, runTurn, TURN_FLAGS } from '../turn';

const RUN_FLAGS = { ...TURN_FLAGS, ...ATTACH_FLAG };

export const run: CliCommand<typeof RUN_FLAGS> = {
  name: 'run',
  summary: 'Start a session on this folder; "-" reads the task from stdin',
  operands: ['<"task">'],
  flags: RUN_FLAGS,
  async run([task = ''], flags, context) {
    const settings = await withOutputSchema(newSettings(flags, context.env), flags['output-schema'], context.cwd);
    const text = await messageText(task);
    const attached = await attachedFiles(flags.attach, context.cwd);
    const session = await context.harness.create(context.cwd, settings);
    try {
      if (flags.json) for (const event of session.events) context.terminal.json(event);
      else context.terminal.tell(`Session ${session.id}, ${settings.model}`, 'dim');
      return await runTurn(session, { type: 'send', text, ...attached }, flags, context.terminal);
    } finally {
      await session.close();
    }
  },
};
