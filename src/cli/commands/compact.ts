import { withSession, type CliCommand, type Flags } from '../command';
import { runTurn, TURN_FLAGS } from '../turn';

const COMPACT_FLAGS = { json: TURN_FLAGS.json } satisfies Flags;

export const compact: CliCommand<typeof COMPACT_FLAGS> = {
  name: 'compact',
  summary: "Replace a session's steps with a summary, in what the model sees",
  operands: ['<session>', '["focus"]'],
  flags: COMPACT_FLAGS,
  run: ([name = '', focus], flags, context) =>
    withSession(name, context, (session) => runTurn(session, { type: 'compact', focus }, flags, context.terminal)),
};
