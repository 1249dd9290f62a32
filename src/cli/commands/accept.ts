import { withSession, type CliCommand, type Flags } from '../command';
import { reportDecision } from '../output/decision';
import { unsavedWorkWarning } from '../output/summary';
import { decideOrAsk, invalidJsonFlag } from '../review/invalid-json';
import { selectionOf } from '../selection';

const flags = {
  hunk: { value: 'ID', multiple: true, help: 'Accept this hunk; "belay status" gives the ids' },
  ...invalidJsonFlag,
} satisfies Flags;

export const accept: CliCommand<typeof flags> = {
  name: 'accept',
  summary: 'Write pending changes to your files: all, or those named',
  operands: ['<session>', '[PATH...]'],
  flags,
  run: ([name = '', ...paths], { hunk, 'allow-invalid-json': allowInvalidJson }, context) =>
    withSession(name, context, async (session) => {
      const selection = selectionOf(paths, hunk, session.root, context.cwd);
      const decision = await decideOrAsk(session, { type: 'accept', ...selection, allowInvalidJson }, context.terminal);
      const exitStatus = reportDecision('Accepted', decision, context.terminal);
      if ((await session.review()).unsavedWork) context.terminal.warn(unsavedWorkWarning(session.id));
      return exitStatus;
    }),
};
