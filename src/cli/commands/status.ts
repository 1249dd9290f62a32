import { withSession, type CliCommand, type Flags } from '../command';
import { EXIT } from '../exit-status';
import { statusParagraphs } from '../output/checks';
import { reportStatus } from '../output/status';
import { unsavedWorkWarning } from '../output/summary';

const flags = { json: { help: 'Print the same as JSON' } } satisfies Flags;

export const status: CliCommand<typeof flags> = {
  name: 'status',
  summary: 'List pending hunks, conflicts and accepts to undo, with their ids',
  operands: ['<session>'],
  flags,
  run: ([name = ''], { json }, context) =>
    withSession(name, context, async (session) => {
      const review = await session.review();
      const { verdict, checks } = await session.checks({ readsFolder: true });
      if (json) context.terminal.json({ ...review, verdict, ...(checks.length > 0 && { checks }) });
      else reportStatus(session.id, review, context.terminal);
      if (!json && review.unsavedWork) context.terminal.print(`\n${unsavedWorkWarning(session.id)}`, 'yellow');
      if (!json)
        for (const [text, style] of statusParagraphs(session.id, { verdict, checks }))
          context.terminal.print(`\n${text}`, style);
      return EXIT.done;
    }),
};
