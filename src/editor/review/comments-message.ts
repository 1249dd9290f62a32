import type { ReviewAddress } from './address';

/** A comment that has not been sent. */
export interface Draft extends ReviewAddress {
  id: string;
  /** Where the quoted lines start, counted from 0. */
  line: number;
  quote: string[];
  text: string;
}

const MAX_QUOTED_LINES = 40;
const MAX_QUOTED_COLUMNS = 400;

/** All of the drafts as one message to the agent, in the order of the files and their lines. */
export function commentsMessage(drafts: readonly Draft[]): string {
  const ordered = drafts.toSorted((a, b) => a.path.localeCompare(b.path, 'en') || a.line - b.line);
  return ['My comments on your changes:', ...ordered.map(describe)].join('\n\n');
}

/** The nearest place that still has the quoted lines. With none, the comment stays where it was. */
export function relocated({ line, quote }: Pick<Draft, 'line' | 'quote'>, lines: readonly string[]): number {
  const places = lines.flatMap((_, at) => (quote.every((text, offset) => lines[at + offset] === text) ? [at] : []));
  return places.sort((a, b) => Math.abs(a - line) - Math.abs(b - line))[0] ?? line;
}

function describe({ path, side, line, quote, text }: Draft): string {
  const lines = quote.length > 1 ? `${line + 1}-${line + quote.length}` : `${line + 1}`;
  const quoted = quote
    .slice(0, MAX_QUOTED_LINES)
    .map((each) => (each.length > MAX_QUOTED_COLUMNS ? `${each.slice(0, MAX_QUOTED_COLUMNS).toWellFormed()}…` : each));
  if (quote.length > quoted.length) quoted.push('…');
  const heading = `${path}:${lines}${side === 'base' ? ' (before your change)' : ''}`;
  return [heading, ...quoted.map((each) => `> ${each}`), text].join('\n');
}
