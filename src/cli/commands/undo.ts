import { positiveInteger, withSession, type CliCommand, type Flags } from '../command';
import { reportDecision } from '../output/decision';

const flags = {
  accept: { value: 'ID', help: 'Undo this accept, not the newest; "belay status" gives the ids' },
} satisfies Flags;

export const undo: CliCommand<typeof flags> = {
  name: 'undo',
  summary: 'Take an accept back out of your files; its hunks are pending again',
  operands: ['<session>'],
  flags,
  run([name = ''], { accept }, context) {
    const id = accept === undefined ? undefined : positiveInteger('accept', accept);
    return withSession(name, context, async (session) =>
      reportDecision('Undid', await session.execute({ type: 'undo', accept: id }), context.terminal),
    );
  },
};
