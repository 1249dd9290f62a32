import { checkStandings } from '../../harness/protocol/checks';
import { withSession, type CliCommand, type Flags } from '../command';
import { EXIT } from '../exit-status';
import { standingStyle, standingText } from '../output/checks';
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
      const checks = checkStandings(session.events);
      if (json) context.terminal.json({ ...review, ...(checks.length > 0 && { checks }) });
      else reportStatus(session.id, review, context.terminal);
      if (!json) for (const each of checks) context.terminal.print(`\n${standingText(each)}`, standingStyle(each));
      return EXIT.done;
    }),
};
