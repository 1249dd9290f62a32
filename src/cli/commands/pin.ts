import { eventNumber, withSession, type CliCommand, type Flags } from '../command';
import { EXIT } from '../exit-status';

const flags = { remove: { help: 'Unpin it' } } satisfies Flags;

export const pin: CliCommand<typeof flags> = {
  name: 'pin',
  summary: 'Keep a message, reply or result in the context word for word, or bring it back',
  operands: ['<session>', '<id>'],
  flags,
  run([name = '', id = ''], { remove }, context) {
    const item = eventNumber(id);
    return withSession(name, context, async (session) => {
      await session.execute({ type: 'pin', item, pinned: !remove });
      context.terminal.print(`${remove ? 'Unpinned' : 'Pinned'} #${item}.`);
      return EXIT.done;
    });
  },
};
