import { withSession, type CliCommand, type Flags } from '../command';
import { EXIT } from '../exit-status';
import { reportStatus } from '../output/status';

const flags = { json: { help: 'Print the same as JSON' } } satisfies Flags;

export const status: CliCommand<typeof flags> = {
  name: 'status',
  summary: 'List pending hunks, conflicts and accepts to undo, with their ids',
  operands: ['<session>'],
  flags,
  run: ([name = ''], { json }, context) =>
    withSession(name, context, async (session) => {
      const review = await session.review();
      if (json) context.terminal.json(review);
      else reportStatus(session.id, review, context.terminal);
      return EXIT.done;
    }),
};
