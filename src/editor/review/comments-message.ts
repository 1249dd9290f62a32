import type { ReviewAddress } from './addresses';
import { lineMap } from './lines';

/** A comment that has not been sent. */
export interface CommentDraft extends ReviewAddress {
  id: string;
  /** Where the quoted lines start, counted from 0. */
  line: number;
  quote: string[];
  text: string;
}

const MAX_QUOTED_LINES = 40;
const MAX_QUOTED_COLUMNS = 400;
const DIFF_TIME_LIMIT_MS = 2000;

/** All of the drafts as one message to the agent, in the order of the files and their lines. */
export function commentsMessage(drafts: readonly CommentDraft[]): string {
  const ordered = drafts.toSorted((a, b) => a.path.localeCompare(b.path, 'en') || a.line - b.line);
  return ['My comments on your changes:', ...ordered.map(describe)].join('\n\n');
}

/**
 * Returns a function that finds the line of `after` for a comment that was made on `before`. If the quoted lines occur
 * more than once, the diff decides which occurrence is meant.
 */
export async function relocator(
  before: string[],
  after: string[],
): Promise<(draft: Pick<CommentDraft, 'line' | 'quote'>) => number> {
  const moved = await lineMap(before, after, DIFF_TIME_LIMIT_MS);
  return ({ line, quote }) => {
    const placesIn = (lines: string[]): number[] =>
      lines.flatMap((_, at) => (quote.every((text, offset) => lines[at + offset] === text) ? [at] : []));
    const [[was, ...twinsBefore], [now, ...twins]] = [placesIn(before), placesIn(after)];
    // A diff treats reordered lines as deleted, so a quote that is unique in both versions is found by its text.
    return now !== undefined && was === line && twinsBefore.length + twins.length === 0 ? now : moved(line);
  };
}

function describe({ path, side, line, quote, text }: CommentDraft): string {
  const lines = quote.length > 1 ? `${line + 1}-${line + quote.length}` : `${line + 1}`;
  const quoted = quote
    .slice(0, MAX_QUOTED_LINES)
    .map((each) => (each.length > MAX_QUOTED_COLUMNS ? `${each.slice(0, MAX_QUOTED_COLUMNS).toWellFormed()}…` : each));
  if (quote.length > quoted.length) quoted.push('…');
  const heading = `${path}:${lines}${side === 'base' ? ' (before your change)' : ''}`;
  return [heading, ...quoted.map((each) => `> ${each}`), text].join('\n');
}
