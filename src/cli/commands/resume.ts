import { ATTACH_FLAG, attachedFiles, withTakenBack } from '../attach';
import { withSession, type CliCommand, type Flags } from '../command';
import { withOutputSchema } from '../output-schema';
import { changedSettings } from '../settings';
import { messageText, runTurn, TURN_FLAGS } from '../turn';

const RESUME_FLAGS = {
  ...TURN_FLAGS,
  ...ATTACH_FLAG,
  'no-attach': { help: 'Leave out what was attached to the message that this one replaces' },
  extend: { help: 'First extend the limit that ended the last turn, by the amount that it offered' },
} satisfies Flags;

export const resume: CliCommand<typeof RESUME_FLAGS> = {
  name: 'resume',
  summary: 'Go on with a session, by default with its own settings',
  operands: ['<session>', '["message"]'],
  flags: RESUME_FLAGS,
  async run([name = '', message], flags, context) {
    const text = message === undefined ? undefined : await messageText(message);
    const given = await attachedFiles(flags.attach, context.cwd);
    return withSession(name, context, async (session) => {
      const settings = await withOutputSchema(
        changedSettings(flags, session.settings),
        flags['output-schema'],
        context.cwd,
      );
      const attached = text === undefined || flags['no-attach'] ? given : await withTakenBack(session, given);
      const task = flags.mode === undefined ? undefined : { mode: settings.mode };
      // A review mends the store if it has lost a pending file, which a running turn can do only in part.
      await session.review();
      if (flags.extend) await session.execute({ type: 'extend_limit' });
      return runTurn(session, { type: 'send', text, ...attached, settings, task }, flags, context.terminal);
    });
  },
};
