// PDF.js uses built-ins that Node 20 lacks.
import 'core-js/stable';
import { buffer } from 'node:stream/consumers';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { messageOf } from '../../../../base/problem';
import type { PdfAnswer } from './pdf';

const TIME_LIMIT_S = 20;
const MEMORY_LIMIT_MIB = 768;

/**
 * A program that extracts text from the PDF on its stdin. Its arguments are the first page, the number of pages and a
 * budget of characters. A worker thread parses, while the main thread watches the time and the process's memory. A heap
 * limit would not be enough, since it does not cover the buffers of a decompressed stream.
 */
async function supervise(): Promise<void> {
  let answered = false;
  // After writing the answer, the process kills itself, because exit() would wait for the worker thread.
  const answer = (result: PdfAnswer): void => {
    if (!answered) process.stdout.write(JSON.stringify(result), () => process.kill(process.pid, 'SIGKILL'));
    answered = true;
  };
  setTimeout(answer, TIME_LIMIT_S * 1000, { fault: `it takes more than ${TIME_LIMIT_S} s` });
  setInterval(() => {
    if (process.memoryUsage.rss() > MEMORY_LIMIT_MIB * 2 ** 20)
      answer({ fault: `it needs more than ${MEMORY_LIMIT_MIB} MiB of memory` });
  }, 20);
  new Worker(__filename, {
    workerData: await buffer(process.stdin),
    argv: process.argv.slice(2),
    stdout: true,
    stderr: true,
  })
    .on('message', answer)
    .on('error', (error) => answer(faultOf(error)));
}

async function extract(bytes: Uint8Array): Promise<PdfAnswer> {
  const [first = 1, count = 1, budget = 0] = process.argv.slice(2).map(Number);
  const { getDocumentProxy } = await import('unpdf');
  const document = await getDocumentProxy(new Uint8Array(bytes), { verbosity: 0 });
  const last = Math.min(document.numPages, first + count - 1);
  const pages: string[] = [];
  for (let number = first, used = 0; number <= last && used <= budget; number++) {
    const { items } = await (await document.getPage(number)).getTextContent();
    const text = items
      .map((item) => ('str' in item ? item.str + (item.hasEOL ? '\n' : '') : ''))
      .join('')
      .trim();
    pages.push(text.slice(0, budget + 1));
    used += text.length;
  }
  return { total: document.numPages, pages };
}

function faultOf(error: unknown): PdfAnswer {
  const locked = error instanceof Error && error.name === 'PasswordException';
  return { fault: locked ? 'it needs a password' : messageOf(error).slice(0, 200).replace(/\.$/, '') };
}

if (isMainThread) void supervise();
else
  void extract(workerData as Uint8Array)
    .catch(faultOf)
    .then((answer) => parentPort?.postMessage(answer));
