import { withoutOwnTags } from '../loop/untrusted';

/** A code block that nothing in the text can close. */
export function fenced(text: string, language = ''): string {
  const longest = (text.match(/`{3,}/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = '`'.repeat(longest + 1);
  return `${fence}${language}\n${withoutOwnTags(text).replace(/\n$/, '')}\n${fence}`;
}
