import { resolve } from 'node:path';
import { positiveInteger, usageProblem, withSession, type CliCommand, type Flags } from '../command';
import { EXIT } from '../exit-status';
import { describeEvent } from '../output/describe-event';
import { printInspection } from '../output/inspection';
import { indented, localTime, oneLine } from '../output/text';
import { printTimeline } from '../output/timeline';

const flags = {
  request: { value: 'N', help: 'Print only the body of this request, exactly as it was sent; counted from 1' },
  step: { value: 'N', help: 'Show the context of this step, part by part; "next" for the request to come' },
  timeline: { help: 'Show the time, tokens and cost of each step and call' },
  html: { value: 'FILE', help: 'Write the timeline as one HTML file, with secrets redacted' },
  json: { help: 'Print the events as JSON Lines; with --step or --timeline, one object' },
} satisfies Flags;

export const trace: CliCommand<typeof flags> = {
  name: 'trace',
  summary: 'Show all that happened in a session',
  operands: ['<session>'],
  flags,
  run([name = ''], { request, step, timeline, html, json }, context) {
    const { terminal } = context;
    const number = request === undefined ? undefined : positiveInteger('request', request);
    if ([request, step, timeline, html].filter((flag) => flag !== undefined).length > 1)
      throw usageProblem('Give only one of --request, --step, --timeline and --html.', 'trace');
    if (html === '') throw usageProblem('--html needs the name of a file.', 'trace');
    const wanted = step === undefined || step === 'next' ? undefined : positiveInteger('step', step);
    return withSession(name, context, async (session) => {
      if (number !== undefined) terminal.exact(Buffer.from(session.requestBody(number)));
      else if (step !== undefined) {
        const inspection = await session.inspect(wanted);
        if (json) terminal.json(inspection);
        else printInspection(terminal, session.id, inspection);
      } else if (html !== undefined) {
        const file = resolve(html);
        await session.exportTrace(file);
        if (json) terminal.json({ file });
        else terminal.print(oneLine(file));
      } else if (timeline) {
        const whole = session.timeline();
        if (json) terminal.json({ totals: whole.totals, spans: whole.spans });
        else printTimeline(terminal, whole);
      } else if (json) {
        for (const event of session.events) {
          terminal.json(event);
          if (event.type !== 'agent_started') continue;
          for (const nested of session.subagentEvents(event.agentId))
            terminal.json({ ...nested, subagent: event.agentId });
        }
      } else {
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
