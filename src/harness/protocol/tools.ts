import type { ToolCall } from './content';
import { formatList } from './wording';

/** What a call is about, for display. The arguments are the model's raw text, and may be anything. */
export function subjectOf(call: ToolCall): string {
  try {
    const { command, pattern, glob, path, input, action, url, query, target } = JSON.parse(call.arguments) as Record<
      string,
      unknown
    >;
    if (call.name === 'apply_patch' && typeof input === 'string') return formatList(patchPaths(input));
    if (['fetch', 'web_search', 'browser'].includes(call.name))
      return [action, url, query, target].filter((part) => typeof part === 'string').join(' ');
    return [command, pattern, glob, path].filter((part) => part && typeof part === 'string').join(' in ');
  } catch {
    return call.arguments;
  }
}

/** None if the model's text is not JSON. */
export function argumentsOf(call: ToolCall): Record<string, unknown> {
  try {
    return { ...(JSON.parse(call.arguments) as object) };
  } catch {
    return {};
  }
}

/** The files that an `apply_patch` call names, for display. The patch is the model's raw text, and may be malformed. */
export function patchPaths(patch: string): string[] {
  const headers = patch.matchAll(/^\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.+)$/gm);
  return [...new Set(Array.from(headers, ([, path = '']) => path.trim()))];
}
