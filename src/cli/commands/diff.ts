import { withSession, type CliCommand, type Flags } from '../command';
import { EXIT } from '../exit-status';
import { signStyle } from '../output/hunk';
import { warnAboutReview } from '../output/summary';
import type { Style } from '../output/terminal';

const flags = {
  color: { help: 'Colour the patch in a pipe too, as for "less -R"; git apply does not take that' },
  json: { help: 'Print the files and their hunks, with ids, as JSON' },
} satisfies Flags;

export const diff: CliCommand<typeof flags> = {
  name: 'diff',
  summary: 'Show the pending changes as a patch that git apply takes',
  operands: ['<session>'],
  flags,
  run: ([name = ''], { color, json }, context) =>
    withSession(name, context, async (session) => {
      const { terminal } = context;
      const review = await session.review();
      if (json) {
        terminal.json(review);
        return EXIT.done;
      }
      if (review.files.length === 0) terminal.tell('No pending changes.');
      if (color) terminal.forceColour();
      terminal.exact(await session.patch(), styleOf);
      warnAboutReview(session.id, review, terminal);
      return EXIT.done;
    }),
};

function styleOf(line: string): Style | undefined {
  if (/^(diff |(\+\+\+|---) ("?[ab]\/|\/dev\/null))/.test(line)) return 'bold';
  return line.startsWith('@@') ? 'cyan' : signStyle(line);
}
