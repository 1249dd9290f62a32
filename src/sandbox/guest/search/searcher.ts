import { Worker } from 'node:worker_threads';
import type { IgnoreSpec } from '../../../base/files/ignore-rules';
import { GuestError, type SearchQuery, type SearchResult } from '../../sandbox';
import type { SearchNews, SearchOrder } from './worker';

const TIME_LIMIT_S = 20;

/** Searches in a thread, because nothing else can interrupt a regular expression. One thread is kept for next time. */
export class Searcher {
  private idle: { worker: Worker; spec: IgnoreSpec } | undefined;

  search(root: string, query: SearchQuery, spec: IgnoreSpec, signal: AbortSignal): Promise<SearchResult> {
    // The guest is one bundled file, which serves searches when it is not the main thread.
    const worker = this.idle?.worker ?? new Worker(__filename);
    const order: SearchOrder = { root, query, spec: this.idle?.spec === spec ? undefined : spec };
    this.idle = undefined;

    return new Promise((resolve, reject) => {
      const matches: SearchResult['matches'] = [];
      const release = (reusable: boolean): void => {
        clearTimeout(timer);
        signal.removeEventListener('abort', onAbort);
        worker.off('message', onNews);
        if (reusable && !this.idle) this.idle = { worker: worker.off('error', onError), spec };
        else void worker.terminate();
      };
      const interrupt = (incomplete: string): void => {
        release(false);
        resolve({ matches, incomplete });
      };
      const onAbort = (): void => interrupt('The search was stopped.');
      const onError = (error: Error): void => interrupt(`The search failed: ${error.message.slice(0, 200)}`);
      const onNews = (news: SearchNews): void => {
        if (news.type === 'match') return void matches.push(news.match);
        release(true);
        if (news.type === 'done') resolve({ matches, ...(news.incomplete && { incomplete: news.incomplete }) });
        else reject(new GuestError(news.code, news.message));
      };
      const late = `The search was stopped after ${TIME_LIMIT_S} s. Simplify the pattern, or narrow the path or glob.`;
      const timer = setTimeout(interrupt, TIME_LIMIT_S * 1000, late);
      signal.addEventListener('abort', onAbort);
      worker.on('message', onNews).on('error', onError).postMessage(order);
    });
  }
}
