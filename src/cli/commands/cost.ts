import { costText, type Cost, type CostTotal } from '../../harness/protocol/cost';
import { withSession, type CliCommand, type CommandContext, type Flags } from '../command';
import { EXIT } from '../exit-status';
import { columns, oneLine } from '../output/text';

const flags = { json: { help: 'Print the same as JSON' } } satisfies Flags;
const HEADING = ['MODEL', 'PURPOSE', 'REQUESTS', 'INPUT', 'CACHE READ', 'CACHE WRITE', 'OUTPUT', 'COST'];

export const cost: CliCommand<typeof flags> = {
  name: 'cost',
  summary: "Show a session's tokens and cost by model and purpose, or else today's",
  operands: ['[session]'],
  flags,
  run: async ([name], { json }, context) =>
    name === undefined
      ? report(undefined, json, context)
      : withSession(name, context, (session) => report({ id: session.id, ...session.cost }, json, context)),
};

function report(
  session: (Cost & { id: string }) | undefined,
  json: boolean | undefined,
  { harness, terminal }: CommandContext,
): number {
  const today = harness.costToday();
  if (json) {
    terminal.json({ session, today });
    return EXIT.done;
  }
  const { rows, total } = session ?? today;
  const lines = rows.map((row) => [oneLine(row.model), row.purpose, ...cells(row)]);
  if (rows.length > 0) terminal.print(columns([HEADING, ...lines]));
  if (session) terminal.print(`Session ${session.id}: ${rows.length > 0 ? costText(total) : 'no requests on record'}`);
  terminal.print(`Today, all sessions: ${costText(today.total)}`);
  if (total.estimatedRequests > 0)
    terminal.tell(`Estimated, as the server gave no count: ${total.estimatedRequests} of the requests.`, 'dim');
  if (total.unpricedRequests > 0)
    terminal.tell('To price a model from here on, add it to "prices" in config.json in the store.', 'dim');
  return EXIT.done;
}

function cells(total: CostTotal): string[] {
  const counts = [total.requests, total.inputTokens, total.cacheReadTokens, total.cacheWriteTokens, total.outputTokens];
  return [...counts.map((count) => count.toLocaleString('en-US')), costText(total)];
}
