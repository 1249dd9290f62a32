import { positiveInteger, usageProblem, withSession, type CliCommand, type Flags } from '../command';
import { EXIT } from '../exit-status';
import { describeEvent } from '../output/describe-event';
import { printInspection } from '../output/inspection';
import { indented, localTime, oneLine } from '../output/text';

const flags = {
  request: { value: 'N', help: 'Print only the body of this request, exactly as it was sent; counted from 1' },
  step: { value: 'N', help: 'Show the context of this step, part by part; "next" for the request to come' },
  json: { help: 'Print the events as JSON Lines; with --step, one object with each part in full' },
} satisfies Flags;

export const trace: CliCommand<typeof flags> = {
  name: 'trace',
  summary: 'Show all that happened in a session',
  operands: ['<session>'],
  flags,
  run([name = ''], { request, step, json }, context) {
    const { terminal } = context;
    const number = request === undefined ? undefined : positiveInteger('request', request);
    if (request !== undefined && step !== undefined) throw usageProblem('Give --request or --step, not both.', 'trace');
    const wanted = step === undefined || step === 'next' ? undefined : positiveInteger('step', step);
    return withSession(name, context, async (session) => {
      if (number !== undefined) terminal.exact(Buffer.from(session.requestBody(number)));
      else if (step !== undefined) {
        const inspection = await session.inspect(wanted);
        if (json) terminal.json(inspection);
        else printInspection(terminal, session.id, inspection);
      } else if (json) for (const event of session.events) terminal.json(event);
      else {
        for (const event of session.events) {
          if (event.type === 'agent_activity') continue;
          const [title, body] = describeEvent(event);
          terminal.print(`#${event.id} ${localTime(event.at)} ${oneLine(title)}`, 'bold');
          if (body) terminal.print(indented(body));
          if (event.type !== 'agent_started') continue;
          for (const nested of session.subagentEvents(event.agentId)) {
            const [heading, text] = describeEvent(nested);
            terminal.print(
              indented(`${event.agentId}#${nested.id} ${localTime(nested.at)} ${oneLine(heading)}`),
              'bold',
            );
            if (text) terminal.print(indented(indented(text)));
          }
        }
      }
      return EXIT.done;
    });
  },
};
