import { withSession, type CliCommand } from '../command';
import { EXIT } from '../exit-status';
import { historyTarget, TARGET_FLAGS, tellHowToGoOn } from '../history-target';

export const rewind: CliCommand<typeof TARGET_FLAGS> = {
  name: 'rewind',
  summary: "Take a session's conversation and pending changes back to a step",
  operands: ['<session>'],
  flags: TARGET_FLAGS,
  run: ([name = ''], flags, context) =>
    withSession(name, context, async (session) => {
      const to = historyTarget('rewind', flags, session);
      const { step, notRestored } = await session.execute({ type: 'rewind', to });
      context.terminal.print(`Session ${session.id} is back at step ${step}.`);
      for (const text of notRestored) context.terminal.warn(text);
      tellHowToGoOn(session, to, context.terminal);
      return EXIT.done;
    }),
};
