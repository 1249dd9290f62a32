import { resolve } from 'node:path';
import type { Command } from '@commander-js/extra-typings';
import type { Session } from '../../harness/harness';
import { estimateText, removalText, type Inspection, type Part } from '../../harness/protocol/inspection';
import { describeEvent } from '../../harness/protocol/presenter';
import { cachedShare, type Timeline } from '../../harness/protocol/timeline';
import { formatDollars, formatDuration, pluralize } from '../../harness/protocol/wording';
import { addCommand, positiveInteger, usageProblem } from '../input/arguments';
import type { Terminal } from '../output/terminal';
import { columns, indented, localTime, oneLine } from '../output/text';
import type { CliContext } from './cli-context';

const PART_HEADING = ['ID', 'KIND', 'TOKENS', 'COST', 'ORIGIN', 'STARTS WITH'];
const CELL_BYTES = 40;
const TITLE_BYTES = 80;

export function addTraceCommand(program: Command, cli: CliContext): void {
  const { terminal } = cli;

  addCommand(program, 'trace <session>', 'Show all that happened in a session', [
    'last',
    'last --step next',
    'last --request 1 | jq .',
  ])
    .option(
      '--request <N>',
      'Print only the body of this request, exactly as it was sent; counted from 1',
      positiveInteger('--request'),
    )
    .option('--step <N>', 'Show the context of this step, part by part; "next" for the request to come')
    .option('--timeline', 'Show the time, tokens and cost of each step and call')
    .option('--html <FILE>', 'Write the timeline as one HTML file, with secrets redacted')
    .option('--json', 'Print the events as JSON Lines; with --step or --timeline, one object')
    .action((name, { request, step, timeline, html, json }) => {
      if ([request, step, timeline, html].filter((flag) => flag !== undefined).length > 1)
        throw usageProblem('Give only one of --request, --step, --timeline and --html.', 'trace');
      const stepNumber = step === undefined || step === 'next' ? undefined : positiveInteger('--step')(step);
      return cli.withSession(name, async (session) => {
        if (request !== undefined) terminal.exact(Buffer.from(session.requestBody(request)));
        else if (step !== undefined) {
          const inspection = await session.inspect(stepNumber);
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
        } else if (json) printEventsAsJson(terminal, session);
        else printEvents(terminal, session);
      });
    });
}

function printEvents(terminal: Terminal, session: Session): void {
  for (const event of session.events) {
    if (event.type === 'agent_activity') continue;
    const [title, body] = describeEvent(event);
    terminal.print(`#${event.id} ${localTime(event.at)} ${oneLine(title)}`, 'bold');
    if (body) terminal.print(indented(body));
    if (event.type !== 'agent_started') continue;
    for (const nested of session.subagentEvents(event.agentId)) {
      const [heading, text] = describeEvent(nested);
      terminal.print(indented(`${event.agentId}#${nested.id} ${localTime(nested.at)} ${oneLine(heading)}`), 'bold');
      if (text) terminal.print(indented(indented(text)));
    }
  }
}

function printEventsAsJson(terminal: Terminal, session: Session): void {
  for (const event of session.events) {
    terminal.json(event);
    if (event.type !== 'agent_started') continue;
    for (const nested of session.subagentEvents(event.agentId)) terminal.json({ ...nested, subagent: event.agentId });
  }
}

function printTimeline(terminal: Terminal, { spans, totals }: Timeline): void {
  const rows = spans.map(({ start, end, lead, usage, usd, depth, title, state }) => [
    formatDuration(start),
    lead > 0 ? formatDuration(lead) : '',
    end > start ? formatDuration(end - start) : '',
    usage ? String(usage.inputTokens) : '',
    cachedShare(usage),
    usage ? String(usage.outputTokens) : '',
    usd === undefined ? '' : formatDollars(usd),
    `${'  '.repeat(depth)}${oneLine(title, TITLE_BYTES)}${state ? ` (${state})` : ''}`,
  ]);
  terminal.print(columns([['AT', 'HARNESS', 'TOOK', 'IN', 'CACHED', 'OUT', 'COST', 'WHAT'], ...rows]));
  const times = Object.entries(totals.time).map(([name, time]) => `${name} ${formatDuration(time)}`);
  terminal.print(`${pluralize(totals.steps, 'step')}; ${times.join(', ')}; cost ${totals.cost}`, 'bold');
}

function printInspection(terminal: Terminal, sessionId: string, inspection: Inspection): void {
  const { step, request, unanswered, model, cache, parts, removals } = inspection;
  terminal.print(`${request === undefined ? 'Next request' : `Step ${step}`}, ${oneLine(model)}`, 'bold');
  terminal.print(totalsOf(inspection));
  if (cache) terminal.print(oneLine(cache.text));
  terminal.print(`\n${columns([PART_HEADING, ...parts.map(partRow)])}`);
  terminal.print(estimateText(inspection), 'dim');
  for (const removal of removals) {
    terminal.print(`\n${removalText(removal)}`, 'bold');
    const rows = removal.parts.map((part) => [...partRow(part), part.standIn ? `-> ${oneLine(part.standIn, 80)}` : '']);
    terminal.print(indented(columns(rows)));
    if (removal.summary !== undefined) terminal.print(`This summary stands in for them:\n${indented(removal.summary)}`);
  }
  const sent = request ?? unanswered;
  const what = request === undefined ? 'The last attempt, which has no reply' : 'The exact request';
  if (sent !== undefined) terminal.tell(`${what}: belay trace ${sessionId} --request ${sent}`, 'dim');
}

function totalsOf({ tokens, counted: isCounted, usage, usd, request }: Inspection): string {
  const totals = [
    `${isCounted ? '' : 'About '}${pluralize(tokens, 'token')} in`,
    usage && `${usage.outputTokens.toLocaleString('en-US')} out`,
    request !== undefined && (usd === undefined ? 'cost unknown' : formatDollars(usd)),
  ];
  return totals.filter(Boolean).join(', ');
}

function partRow({ event, kind, tokens, usd, origin, standing, text }: Part): string[] {
  return [
    event === undefined ? '' : `#${event}`,
    kind,
    tokens.toLocaleString('en-US').padStart(6),
    usd === undefined ? '' : formatDollars(usd),
    oneLine(origin, CELL_BYTES) + (standing ? ` (${standing})` : ''),
    oneLine(text.slice(0, 4 * CELL_BYTES).replace(/\s+/g, ' '), CELL_BYTES),
  ];
}
