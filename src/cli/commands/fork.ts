import { withSession, type CliCommand } from '../command';
import { EXIT } from '../exit-status';
import { historyTarget, TARGET_FLAGS } from '../history-target';
import { changedSettings, SETTING_FLAGS } from '../settings';

const flags = { ...TARGET_FLAGS, ...SETTING_FLAGS };

export const fork: CliCommand<typeof flags> = {
  name: 'fork',
  summary: 'Start a new session from a step of another, and print its id',
  operands: ['<session>'],
  flags,
  run: ([name = ''], given, context) =>
    withSession(name, context, async (source) => {
      const session = await context.harness.fork(
        source.id,
        historyTarget('fork', given, source),
        changedSettings(given, source.settings),
      );
      await session.close();
      context.terminal.print(session.id);
      context.terminal.tell(`Next: belay resume ${session.id} ["message"]`, 'dim');
      return EXIT.done;
    }),
};
