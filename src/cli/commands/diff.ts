import { withSession, type CliCommand, type Flags } from '../command';
import { EXIT } from '../exit-status';
import { warnAboutReview } from '../output/summary';
import type { Style } from '../output/terminal';

const flags = { json: { help: 'Print the files and their hunks, with ids, as JSON' } } satisfies Flags;

export const diff: CliCommand<typeof flags> = {
  name: 'diff',
  summary: 'Show the pending changes as a patch that git apply takes',
  operands: ['<session>'],
  flags,
  run: ([name = ''], { json }, context) =>
    withSession(name, context, async (session) => {
      const { terminal } = context;
      const review = await session.review();
      if (json) {
        terminal.json(review);
        return EXIT.done;
      }
      if (review.files.length === 0) terminal.tell('No pending changes.');
      terminal.exact(await session.patch(), styleOf);
      warnAboutReview(session.id, review, terminal);
      return EXIT.done;
    }),
};

function styleOf(line: string): Style | undefined {
  if (/^(diff |(\+\+\+|---) ("?[ab]\/|\/dev\/null))/.test(line)) return 'bold';
  if (line.startsWith('@@')) return 'cyan';
  if (line.startsWith('+')) return 'green';
  return line.startsWith('-') ? 'red' : undefined;
}
