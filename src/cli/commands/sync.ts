import { pluralize } from '../../harness/protocol/wording';
import { withSession, type CliCommand, type Flags } from '../command';
import { EXIT } from '../exit-status';
import { warnAboutReview } from '../output/summary';

const flags = {
  'follow-branch': { help: 'Move the session to the branch that the folder is on now' },
} satisfies Flags;

export const sync: CliCommand<typeof flags> = {
  name: 'sync',
  summary: "Bring your own changes into a session's copy; by default the last",
  operands: ['[session]'],
  flags,
  run: ([name = 'last'], { 'follow-branch': followBranch }, context) =>
    withSession(name, context, async (session) => {
      const { terminal } = context;
      const { changed, paused } = await session.execute({ type: 'sync', followBranch });
      if (!paused) terminal.print(changed > 0 ? `Took in ${pluralize(changed, 'changed file')}.` : 'No file changed.');
      const review = await session.review();
      warnAboutReview(session.id, review, terminal);
      return paused || review.conflicts.length > 0 ? EXIT.conflict : EXIT.done;
    }),
};
