import type { ExportedRequest, Span } from './timeline';

/** The keys of the rows that hold every word of the query, in any case. */
export function searchSpans(spans: Span[], textOf: (key: string) => string, query: string): string[] {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return spans.flatMap(({ key, title }) => {
    const text = `${title}\n${textOf(key)}`.toLowerCase();
    return words.every((word) => text.includes(word)) ? [key] : [];
  });
}

/** Gives `undefined` for a request that builds on a damaged line of the log. */
export function exportedBody(requests: Record<number, ExportedRequest>, number: number): string | undefined {
  const chain: ExportedRequest[] = [];
  for (let link = requests[number]; link; link = link.keepStart + link.keepEnd > 0 ? requests[link.from] : undefined)
    chain.push(link);
  if (chain.length === 0) return undefined;
  const pieces: string[] = [];
  for (const { keepStart, insert, keepEnd } of chain.reverse()) {
    const end = pieces.slice(pieces.length - keepEnd);
    pieces.length = keepStart;
    for (const piece of [...insert, ...end]) pieces.push(piece);
  }
  return pieces.join('');
}

/** `12 ms`, `1.5 s`, `2 min 5 s`, `1 h 20 min`. */
export function lasting(milliseconds: number): string {
  if (milliseconds < 999.5) return `${Math.round(milliseconds)} ms`;
  if (milliseconds < 59_950) return `${(milliseconds / 1000).toFixed(1)} s`;
  const seconds = Math.round(milliseconds / 1000);
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** The share of the input that came from the cache. Empty when no server counted it. */
export function cachedShare(usage: Span['usage']): string {
  if (!usage || usage.estimated || usage.inputTokens === 0) return '';
  return `${Math.floor((100 * usage.cacheReadTokens) / usage.inputTokens)}%`;
}
