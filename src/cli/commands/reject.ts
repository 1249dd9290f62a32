import { withSession, type CliCommand, type Flags } from '../command';
import { reportDecision } from '../output/decision';
import { unsavedWorkWarning } from '../output/summary';
import { decideOrAsk, invalidJsonFlag } from '../review/invalid-json';
import { selectionOf } from '../selection';

const flags = {
  hunk: { value: 'ID', multiple: true, help: 'Reject this hunk; "belay status" gives the ids' },
  reason: { value: 'TEXT', help: 'Why; the model reads this when the session goes on' },
  ...invalidJsonFlag,
} satisfies Flags;

export const reject: CliCommand<typeof flags> = {
  name: 'reject',
  summary: 'Drop pending changes: all, or those named',
  operands: ['<session>', '[PATH...]'],
  flags,
  run: ([name = '', ...paths], { hunk, reason, 'allow-invalid-json': allowInvalidJson }, context) =>
    withSession(name, context, async (session) => {
      const selection = selectionOf(paths, hunk, session.root, context.cwd);
      const command = { type: 'reject', ...selection, reason, allowInvalidJson } as const;
      const decision = await decideOrAsk(session, command, context.terminal);
      const exitStatus = reportDecision('Rejected', decision, context.terminal);
      if ((await session.review()).unsavedWork) context.terminal.warn(unsavedWorkWarning(session.id));
      if (reason?.trim() && decision.hunks > 0)
        context.terminal.tell(`To make a rule of this: belay remember ${session.id}`, 'dim');
      return exitStatus;
    }),
};
