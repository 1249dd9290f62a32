import { estimateText, removalText, type Inspection, type Part } from '../../harness/protocol/inspection';
import { formatDollars, pluralize } from '../../harness/protocol/wording';
import type { Terminal } from './terminal';
import { columns, indented, oneLine } from './text';

const HEADING = ['ID', 'KIND', 'TOKENS', 'COST', 'ORIGIN', 'STARTS WITH'];
const CELL_BYTES = 40;

export function printInspection(terminal: Terminal, sessionId: string, inspection: Inspection): void {
  const { step, request, unanswered, model, cache, parts, removals } = inspection;
  terminal.print(`${request === undefined ? 'Next request' : `Step ${step}`}, ${oneLine(model)}`, 'bold');
  terminal.print(totalsOf(inspection));
  if (cache) terminal.print(oneLine(cache.text));
  terminal.print(`\n${columns([HEADING, ...parts.map(rowOf)])}`);
  terminal.print(estimateText(inspection), 'dim');
  for (const removal of removals) {
    terminal.print(`\n${removalText(removal)}`, 'bold');
    const rows = removal.parts.map((part) => [...rowOf(part), part.standIn ? `-> ${oneLine(part.standIn, 80)}` : '']);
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

function rowOf({ event, kind, tokens, usd, origin, standing, text }: Part): string[] {
  return [
    event === undefined ? '' : `#${event}`,
    kind,
    tokens.toLocaleString('en-US').padStart(6),
    usd === undefined ? '' : formatDollars(usd),
    oneLine(origin, CELL_BYTES) + (standing ? ` (${standing})` : ''),
    oneLine(text.slice(0, 4 * CELL_BYTES).replace(/\s+/g, ' '), CELL_BYTES),
  ];
}
