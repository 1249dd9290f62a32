import { once } from 'node:events';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { decodeText } from '../../../base/files/encoding';
import { ToolRefusal } from '../../agent/tool';
import type { Download } from './download';

const CONVERT_MS = 20_000;
const CONVERT_MIB = 512;
const CHARSET = /charset\s*=\s*["']?([\w-]+)/i;

/** HTML becomes Markdown, and other text stays as it is. */
export async function pageText(page: Download, assets: string, signal: AbortSignal): Promise<string> {
  const { contentType, bytes, url } = page;
  const start = bytes.toString('latin1', 0, 2048);
  const isHtml = contentType ? /html/i.test(contentType) : /^\s*<(!doctype html|html)/i.test(start);
  const charset = CHARSET.exec(contentType)?.[1] ?? (isHtml ? CHARSET.exec(start)?.[1] : undefined);
  const text = start.startsWith('%PDF-') ? undefined : await decoded(bytes, charset);
  if (text === undefined)
    throw new ToolRefusal(`That is a file of ${bytes.length} bytes, not text. Download it with bash, then read it.`);
  return isHtml ? toMarkdown(text, url, assets, signal) : text;
}

async function decoded(bytes: Buffer, charset: string | undefined): Promise<string | undefined> {
  const hasBom = /^(efbbbf|fffe|feff)/.test(bytes.toString('hex', 0, 3));
  try {
    if (charset && !hasBom && !bytes.includes(0)) return new TextDecoder(charset).decode(bytes);
  } catch {
    // An unknown charset counts as a missing one.
  }
  return (await decodeText(bytes))?.text;
}

/** A stranger's markup can take any time to parse, so that happens in a thread that can be ended. */
async function toMarkdown(html: string, url: string, assets: string, signal: AbortSignal): Promise<string> {
  const worker = new Worker(join(assets, 'markdown.js'), {
    workerData: { html, url },
    execArgv: [],
    resourceLimits: { maxOldGenerationSizeMb: CONVERT_MIB },
  }).on('error', () => undefined);
  const timeUp = AbortSignal.timeout(CONVERT_MS);
  try {
    const [markdown] = (await once(worker, 'message', { signal: AbortSignal.any([signal, timeUp]) })) as [string];
    return markdown;
  } catch {
    signal.throwIfAborted();
    const cause = timeUp.aborted ? `in ${CONVERT_MS / 1000} s` : 'as it is too large or too deeply nested';
    throw new ToolRefusal(`The page could not be turned into Markdown ${cause}. Download it with bash instead.`);
  } finally {
    await worker.terminate();
  }
}
