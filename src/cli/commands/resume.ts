import { ATTACH_FLAG, attachedFiles } from '../attach';
import { withSession, type CliCommand, type Flags } from '../command';
import { withOutputSchema } from '../output-schema';
import { changedSettings } from '../settings';
import { messageText, runTurn, TURN_FLAGS } from '../turn';

const RESUME_FLAGS = {
  ...TURN_FLAGS,
  ...ATTACH_FLAG,
  extend: { help: 'First extend the limit that ended the last turn, by the amount that it offered' },
} satisfies Flags;

export const resume: CliCommand<typeof RESUME_FLAGS> = {
  name: 'resume',
  summary: 'Go on with a session, by default with its own settings',
  operands: ['<session>', '["message"]'],
  flags: RESUME_FLAGS,
  async run([name = '', message], flags, context) {
    const text = message === undefined ? undefined : await messageText(message);
    const attached = await attachedFiles(flags.attach, context.cwd);
    return withSession(name, context, async (session) => {
      const settings = await withOutputSchema(
        changedSettings(flags, session.settings),
        flags['output-schema'],
        context.cwd,
      );
      if (flags.extend) await session.execute({ type: 'extend_limit' });
      return runTurn(session, { type: 'send', text, ...attached, settings }, flags, context.terminal);
    });
  },
};
