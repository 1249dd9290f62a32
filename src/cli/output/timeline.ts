import { cachedShare, type Timeline } from '../../harness/protocol/timeline';
import { formatDollars, lasting, pluralize } from '../../harness/protocol/wording';
import type { Terminal } from './terminal';
import { columns, oneLine } from './text';

const TITLE_BYTES = 80;

export function printTimeline(terminal: Terminal, { spans, totals }: Timeline): void {
  const rows = spans.map(({ start, end, lead, usage, usd, depth, title, state }) => [
    lasting(start),
    lead > 0 ? lasting(lead) : '',
    end > start ? lasting(end - start) : '',
    usage ? String(usage.inputTokens) : '',
    cachedShare(usage),
    usage ? String(usage.outputTokens) : '',
    usd === undefined ? '' : formatDollars(usd),
    `${'  '.repeat(depth)}${oneLine(title, TITLE_BYTES)}${state ? ` (${state})` : ''}`,
  ]);
  terminal.print(columns([['AT', 'HARNESS', 'TOOK', 'IN', 'CACHED', 'OUT', 'COST', 'WHAT'], ...rows]));
  const times = Object.entries(totals.time).map(([name, time]) => `${name} ${lasting(time)}`);
  terminal.print(`${pluralize(totals.steps, 'step')}; ${times.join(', ')}; cost ${totals.cost}`, 'bold');
}
