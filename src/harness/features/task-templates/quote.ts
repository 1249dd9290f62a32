import { firstBytes } from '../../../base/text/cut';
import { withoutOwnTags } from '../../agent/context/untrusted';
import { pluralize } from '../../protocol/wording';

/** A code block that nothing in the text can close. */
export function fenced(text: string, language = ''): string {
  const longest = (text.match(/`{3,}/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = '`'.repeat(longest + 1);
  return `${fence}${language}\n${withoutOwnTags(text).replace(/\n$/, '')}\n${fence}`;
}

/** Cuts only between lines: half of a secret would get past the redaction. */
export function firstLines(text: string, maxBytes: number): string {
  const start = firstBytes(text, maxBytes);
  if (start === text) return text;
  const kept = start.slice(0, start.lastIndexOf('\n') + 1);
  const rest = text.slice(kept.length).replace(/\n$/, '').split('\n').length;
  return `${kept}[${pluralize(rest, 'more line')} left out]\n`;
}
