import { positiveInteger, withSession, type CliCommand, type Flags } from '../command';
import { EXIT } from '../exit-status';
import { describeEvent } from '../output/describe-event';
import { indented, localTime, oneLine } from '../output/text';

const flags = {
  request: { value: 'N', help: 'Print only the body of this request, exactly as it was sent; counted from 1' },
  json: { help: 'Print the events as JSON Lines' },
} satisfies Flags;

export const trace: CliCommand<typeof flags> = {
  name: 'trace',
  summary: 'Show all that happened in a session',
  operands: ['<session>'],
  flags,
  run([name = ''], { request, json }, context) {
    const { terminal } = context;
    const number = request === undefined ? undefined : positiveInteger('request', request);
    return withSession(name, context, (session) => {
      if (number !== undefined) terminal.exact(Buffer.from(session.requestBody(number)));
      else if (json) for (const event of session.events) terminal.json(event);
      else {
        for (const event of session.events) {
          const [title, body] = describeEvent(event);
          terminal.print(`#${event.id} ${localTime(event.at)} ${oneLine(title)}`, 'bold');
          if (body) terminal.print(indented(body));
        }
      }
      return EXIT.done;
    });
  },
};
