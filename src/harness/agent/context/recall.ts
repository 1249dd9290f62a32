import * as z from 'zod';
import { firstBytes } from '../../../base/text/cut';
import { ToolRefusal, type Tool, type ToolOutput } from '../tool';
import type { TurnContext } from '../turn-context';
import { conversationFold, itemText, type ContextItem } from './conversation';

const MAX_PAGE_BYTES = 30_000;
const MIN_PAGE_BYTES = 500;
const EXCERPT_CHARACTERS = 120;

const schema = z.object({
  id: z.number().int().optional(),
  search: z.string().optional().describe('Plain text'),
  offset: z.number().int().min(0).optional(),
});

/**
 * The `recall` tool, which fetches masked or compacted items from the log. It never returns items that the user
 * dropped.
 */
export function recallTool(
  { log, blobs }: Pick<TurnContext, 'log' | 'blobs'>,
  pageBytes: number,
): Tool<z.infer<typeof schema>> {
  const pageSize = Math.max(MIN_PAGE_BYTES, Math.min(pageBytes, MAX_PAGE_BYTES));
  return {
    name: 'recall',
    description:
      'Fetch masked or compacted output by id, as it was then. Without id, list it, newest first, or search it.',
    schema,
    readOnly: true,
    run({ id, search = '', offset }) {
      const items = log
        .fold(conversationFold)
        .items.filter(({ leftOut, removed }) => leftOut !== 'dropped' && leftOut !== 'private' && !removed);
      if (id === undefined) return Promise.resolve(page(listing(items, search), offset ?? 0, pageSize));
      const item = items.find(({ event }) => event === id);
      if (!item) throw new ToolRefusal(`There is nothing to recall with id ${id}. Leave out id for a list.`);
      const text = itemText(item);
      const start = offset ?? text.lastIndexOf('\n', find(text, search)) + 1;
      const images = item.content.flatMap((block) =>
        block.type === 'image' && !offset ? [{ mediaType: block.mediaType, bytes: blobs.get(block.blob) }] : [],
      );
      return Promise.resolve({ ...page(text, search ? start : (offset ?? 0), pageSize), images });
    },
  };
}

function listing(items: ContextItem[], search: string): string {
  const lines = items.flatMap((item) => {
    const text = (item.leftOut ?? item.standIn) ? itemText(item) : undefined;
    const at = text === undefined ? -1 : find(text, search);
    if (text === undefined || at === -1) return [];
    const from = Math.max(0, at - EXCERPT_CHARACTERS / 3);
    return [`#${item.event} ${item.kind}: ${text.slice(from, from + EXCERPT_CHARACTERS).replace(/\s+/g, ' ')}`];
  });
  return lines.reverse().join('\n') || 'Nothing that was masked or compacted matches.';
}

function find(text: string, search: string): number {
  return text.toLowerCase().indexOf(search.toLowerCase());
}

function page(whole: string, offset: number, maxBytes: number): ToolOutput {
  if (offset > whole.length) throw new ToolRefusal(`The offset is past the end, which is at ${whole.length}.`);
  const text = firstBytes(whole.slice(offset), maxBytes);
  const end = offset + text.length;
  if (end === whole.length) return { status: 'ok', text };
  return {
    status: 'ok',
    text: `${text}\n[${whole.length - end} characters more: go on with offset ${end}]`,
    truncated: true,
  };
}
