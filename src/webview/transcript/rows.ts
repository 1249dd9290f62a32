import { likelyPaths, toolKind } from '../../harness/protocol/tools';
import { pluralize } from '../../harness/protocol/wording';
import type { Item, ToolItem } from './items';

/** Two or more reads and searches in a row, with any reasoning between them. */
export interface Lookups {
  kind: 'lookups';
  key: string;
  items: Item[];
}

/** Two or more decisions in a row. The newest of a run is not among them, so that its Undo stays in view. */
interface Decisions {
  kind: 'decisions';
  key: string;
  items: Item[];
}

type Row = Item | Lookups | Decisions;

/** The conversation's rows: its items, with each run of reads and searches, or of decisions, folded into one. */
export function rowsOf(items: readonly Item[]): Row[] {
  const rows: Row[] = [];
  for (const item of items) {
    if (isDecision(item) && rows.length > 1 && rows.slice(-2).every(isDecision)) {
      const run = rows.splice(-2).flatMap(itemsOf);
      rows.push({ kind: 'decisions', key: run[0]?.key ?? '', items: run });
    }
    const start = isLookup(item) ? rows.findLastIndex(({ kind }) => kind !== 'reasoning') : -1;
    const first = rows[start];
    if (first?.kind === 'lookups' || (first && isLookup(first))) {
      const run = rows.splice(start).flatMap(itemsOf);
      rows.push({ kind: 'lookups', key: first.key, items: [...run, item] });
    } else rows.push(item);
  }
  return rows;
}

function itemsOf(row: Row): Item[] {
  return 'items' in row ? row.items : [row];
}

function isDecision(row: Row): boolean {
  return row.kind === 'decisions' || (row.kind === 'remark' && row.isDecision === true);
}

/** A call that shows an image or a diff keeps its own row. */
function isLookup(item: Row): boolean {
  if (item.kind !== 'tool' || item.images || item.checkpoint) return false;
  return item.name !== 'skill' && ['read', 'search'].includes(toolKind(item.name));
}

/** `Read 3 files, 2 searches`. A file that is read in several parts counts once. */
export function lookupsLabel(calls: ToolItem[]): string {
  const reads = calls.filter(({ name }) => toolKind(name) === 'read');
  const files = new Set(reads.map((call) => likelyPaths(call)[0] ?? call.key)).size;
  const searches = calls.length - reads.length;
  const searched = searches === 1 ? '1 search' : `${searches.toLocaleString('en-US')} searches`;
  if (files === 0) return `Ran ${searched}`;
  return `Read ${pluralize(files, 'file')}${searches > 0 ? `, ran ${searched}` : ''}`;
}
