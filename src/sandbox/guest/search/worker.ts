import { parentPort } from 'node:worker_threads';
import { IgnoreRules, type IgnoreSpec } from '../../../base/files/ignore-rules';
import { errorCode, messageOf } from '../../../base/problem';
import type { SearchQuery } from '../../sandbox';
import { searchFiles, type Match } from './search-files';

/** `spec` is left out when it is the same as in the order before. */
export interface SearchOrder {
  root: string;
  query: SearchQuery;
  spec?: IgnoreSpec;
}

/** Matches are sent one by one, so that an interrupted search still has those that it found. */
export type SearchNews =
  | { type: 'match'; match: Match }
  | { type: 'done'; incomplete?: string }
  | { type: 'refused'; code: string; message: string };

export function serveSearches(): void {
  const tell = (news: SearchNews): void => parentPort?.postMessage(news);
  let rules = new IgnoreRules();
  parentPort?.on('message', ({ root, query, spec }: SearchOrder) => {
    if (spec) rules = new IgnoreRules(spec);
    searchFiles(root, query, rules, (match) => tell({ type: 'match', match })).then(
      (incomplete) => tell({ type: 'done', incomplete }),
      (error: unknown) => tell({ type: 'refused', code: errorCode(error) ?? 'FAILED', message: messageOf(error) }),
    );
  });
}
