import { usageProblem, withSession, type CliCommand } from '../command';
import { EXIT } from '../exit-status';
import { warnAboutReview } from '../output/summary';

export const resolve: CliCommand = {
  name: 'resolve',
  summary: "Decide on a change of the agent's that your own displaced",
  operands: ['<session>', '<conflict-id>', '<take|drop|redo>'],
  flags: {},
  run([name = '', id = '', choice], _flags, context) {
    if (choice !== 'take' && choice !== 'drop' && choice !== 'redo') {
      throw usageProblem(`"${choice}" is not a choice. Give take, drop or redo.`, 'resolve');
    }
    return withSession(name, context, async (session) => {
      await session.execute({ type: 'resolve_conflict', id, choice });
      const outcomes = {
        take: `The agent's change is pending again. See it with: belay diff ${session.id}`,
        drop: "Dropped the agent's change.",
        redo: `The agent will be asked to make the change again. Start it with: belay resume ${session.id}`,
      };
      context.terminal.print(outcomes[choice]);
      warnAboutReview(session.id, await session.review(), context.terminal);
      return EXIT.done;
    });
  },
};
