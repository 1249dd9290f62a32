import { withSession, type CliCommand } from '../command';
import { changedSettings } from '../settings';
import { messageText, runTurn, TURN_FLAGS } from '../turn';

export const resume: CliCommand<typeof TURN_FLAGS> = {
  name: 'resume',
  summary: 'Go on with a session, by default with its own settings',
  operands: ['<session>', '["message"]'],
  flags: TURN_FLAGS,
  async run([name = '', message], flags, context) {
    const text = message === undefined ? undefined : await messageText(message);
    return withSession(name, context, (session) =>
      runTurn(
        session,
        { type: 'send', text, settings: changedSettings(flags, session.settings) },
        flags,
        context.terminal,
      ),
    );
  },
};
