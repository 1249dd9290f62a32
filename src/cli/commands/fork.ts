import { withSession, type CliCommand } from '../command';
import { EXIT } from '../exit-status';
import { historyTarget, TARGET_FLAGS, tellHowToGoOn } from '../history-target';
import { changedSettings, SETTING_FLAGS } from '../settings';

const flags = { ...TARGET_FLAGS, ...SETTING_FLAGS };

export const fork: CliCommand<typeof flags> = {
  name: 'fork',
  summary: 'Start a new session from a step of another, and print its id',
  operands: ['<session>'],
  flags,
  run: ([name = ''], given, context) =>
    withSession(name, context, async (source) => {
      const target = historyTarget('fork', given, source);
      const inherited = { ...source.settings, ...('beforeMessage' in target && { mode: undefined }) };
      const session = await context.harness.fork(source.id, target, changedSettings(given, inherited));
      await session.close();
      context.terminal.print(session.id);
      tellHowToGoOn(session, target, context.terminal);
      return EXIT.done;
    }),
};
