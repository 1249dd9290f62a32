import { eventNumber, withSession, type CliCommand } from '../command';
import { EXIT } from '../exit-status';

export const drop: CliCommand = {
  name: 'drop',
  summary: 'Take a message, reply or result out of the context',
  operands: ['<session>', '<id>'],
  flags: {},
  run([name = '', id = ''], _flags, context) {
    const item = eventNumber(id);
    return withSession(name, context, async (session) => {
      await session.execute({ type: 'drop', item });
      context.terminal.print(`Dropped #${item} from later requests.`);
      context.terminal.tell(`To bring it back: belay pin ${session.id} ${item}`, 'dim');
      return EXIT.done;
    });
  },
};
