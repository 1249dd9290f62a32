import { positiveInteger, withSession, type CliCommand, type Flags } from '../command';
import { reportDecision } from '../output/decision';

const flags = {
  accept: { value: 'ID', help: 'Undo this accept, not the newest; "belay status" gives the ids' },
  rejection: { help: 'Undo the newest rejection, or dropped conflict' },
  decision: { value: 'ID', help: 'Undo this decision, of any kind; "belay status" gives the ids' },
} satisfies Flags;

export const undo: CliCommand<typeof flags> = {
  name: 'undo',
  summary: 'Take back an accept or a rejection; its hunks are pending again',
  operands: ['<session>'],
  flags,
  run([name = ''], { accept, rejection, decision }, context) {
    const command = {
      type: 'undo',
      accept: accept === undefined ? undefined : positiveInteger('accept', accept),
      rejection,
      decision: decision === undefined ? undefined : positiveInteger('decision', decision),
    } as const;
    return withSession(name, context, async (session) =>
      reportDecision('Undid', await session.execute(command), context.terminal),
    );
  },
};
