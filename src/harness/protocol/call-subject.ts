import type { ToolCall } from './content';
import { patchPaths } from './patch-paths';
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
