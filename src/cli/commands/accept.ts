import { withSession, type CliCommand, type Flags } from '../command';
import { reportDecision } from '../output/decision';
import { selectionOf } from '../selection';

const flags = {
  hunk: { value: 'ID', multiple: true, help: 'Accept this hunk; "belay status" gives the ids' },
} satisfies Flags;

export const accept: CliCommand<typeof flags> = {
  name: 'accept',
  summary: 'Write pending changes to your files: all, or those named',
  operands: ['<session>', '[PATH...]'],
  flags,
  run: ([name = '', ...paths], { hunk }, context) =>
    withSession(name, context, async (session) => {
      const selection = selectionOf(paths, hunk, session.root, context.cwd);
      return reportDecision('Accepted', await session.execute({ type: 'accept', ...selection }), context.terminal);
    }),
};
