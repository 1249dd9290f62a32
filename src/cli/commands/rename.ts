import { withSession, type CliCommand } from '../command';
import { EXIT } from '../exit-status';

export const rename: CliCommand = {
  name: 'rename',
  summary: 'Give a session the name that lists show',
  operands: ['<session>', '<"name">'],
  flags: {},
  run: ([name = '', title = ''], _flags, context) =>
    withSession(name, context, async (session) => {
      await session.execute({ type: 'rename', title });
      context.terminal.print(`Session ${session.id} is named "${session.title}".`);
      return EXIT.done;
    }),
};
