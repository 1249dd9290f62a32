import { likelyPaths, toolKind } from '../../harness/protocol/tools';
import { pluralize } from '../../harness/protocol/wording';
import type { Item, ToolItem } from './items';

/** Two or more reads and searches in a row, with any reasoning between them. */
export interface Lookups {
  kind: 'lookups';
  key: string;
  items: Item[];
}

/** The conversation's rows: its items, with each run of reads and searches folded into one. */
export function rowsOf(items: readonly Item[]): (Item | Lookups)[] {
  const rows: (Item | Lookups)[] = [];
  for (const item of items) {
    const start = isLookup(item) ? rows.findLastIndex(({ kind }) => kind !== 'reasoning') : -1;
    const first = rows[start];
    if (first?.kind === 'lookups' || (first && isLookup(first))) {
      const run = rows.splice(start).flatMap((row) => (row.kind === 'lookups' ? row.items : row));
      rows.push({ kind: 'lookups', key: first.key, items: [...run, item] });
    } else rows.push(item);
  }
  return rows;
}

/** A call that shows an image or a diff keeps its own row. */
function isLookup(item: Item): boolean {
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
