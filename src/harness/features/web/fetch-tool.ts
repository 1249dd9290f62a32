import * as z from 'zod';
import { firstBytes } from '../../../base/text/cut';
import { ToolRefusal, type Tool, type ToolContext } from '../../agent/tool';
import type { Network } from '../../environment/network/network';

const PART_BYTES = 20_000;
const KEPT_PAGES = 8;

const schema = z.strictObject({ url: z.string(), offset: z.int().min(0).optional() });

interface Page {
  url: string;
  status: number;
  text: string;
}

/** The later parts of a page come from the same download, for as long as the turn lasts. */
export function fetchTool(network: Network, assets: string): Tool<z.infer<typeof schema>> {
  const kept = new Map<string, Page>();

  async function load(url: string, { sandbox, signal }: ToolContext): Promise<Page> {
    const [{ download }, { pageText }] = await Promise.all([import('./download'), import('./page-text')]);
    const answer = await download(url, { network, sandbox, signal });
    const page = { url: answer.url, status: answer.status, text: await pageText(answer, assets, signal) };
    kept.delete(url);
    kept.set(url, page);
    for (const old of [...kept.keys()].slice(0, -KEPT_PAGES)) kept.delete(old);
    return page;
  }

  return {
    name: 'fetch',
    description: 'Get a web page as Markdown.',
    schema,
    readOnly: true,
    subagents: 'all',
    async run({ url, offset = 0 }, context) {
      const page = (offset > 0 ? kept.get(url) : undefined) ?? (await load(url, context));
      const { length } = page.text;
      if (offset > length) throw new ToolRefusal(`The page has only ${length} characters. Give a smaller offset.`);
      const part = firstBytes(page.text.slice(offset), PART_BYTES);
      const end = offset + part.length;
      const isWell = page.status < 300;
      const lines = [
        ...(isWell ? [] : [`[HTTP status ${page.status}]`]),
        part || '[No text. The page may need JavaScript.]',
        ...(end < length ? [`[Characters ${offset} to ${end} of ${length}. The rest is at offset ${end}.]`] : []),
      ];
      return { status: isWell ? 'ok' : 'error', text: lines.join('\n'), untrusted: page.url, truncated: end < length };
    },
  };
}
