import { posix } from 'node:path';
import type { ToolCall as Card, ToolCallContent, ToolKind } from '@agentclientprotocol/sdk';
import { shorten } from '../base/text/cut';
import type { ToolCall } from '../harness/protocol/content';
import type { StepDiff } from '../harness/protocol/review';
import { subjectOf } from '../harness/protocol/tools';
import { SANDBOX_ROOT } from '../sandbox/backend';
import type { Screen } from './screen';

const MAX_TITLE_BYTES = 200;

const KINDS = new Map<string, ToolKind>([
  ['bash', 'execute'],
  ['jobs', 'execute'],
  ['read', 'read'],
  ['skill', 'read'],
  ['edit', 'edit'],
  ['write', 'edit'],
  ['apply_patch', 'edit'],
  ['search', 'search'],
  ['analyze', 'search'],
  ['recall', 'search'],
  ['mcp_search', 'search'],
  ['fetch', 'fetch'],
  ['web_search', 'fetch'],
  ['browser', 'fetch'],
  ['todo', 'think'],
  ['agent', 'think'],
]);

export function cardOf(call: ToolCall, screen: Screen): Card {
  const rawInput = inputOf(call);
  const path = projectPathOf(rawInput);
  const subject = subjectOf(call);
  const title = call.name === 'bash' && subject ? subject : `${call.name} ${subject}`;
  return {
    toolCallId: call.id,
    title: shorten(title.replace(/\s+/g, ' ').trim(), MAX_TITLE_BYTES),
    kind: KINDS.get(call.name) ?? 'other',
    status: 'pending',
    rawInput,
    ...(path && { locations: [{ path: screen.pathOf(path) }] }),
  };
}

/** What a call changed in the sandbox, as one diff for each hunk. */
export function stepDiffs({ count, files }: StepDiff, screen: Screen): ToolCallContent[] {
  const diffs = files.flatMap(({ path, lines }) => {
    const hunks: string[][] = [];
    for (const { text, startsHunk } of lines) {
      if (startsHunk !== undefined) hunks.push([]);
      hunks.at(-1)?.push(text);
    }
    return hunks.map((hunk): ToolCallContent => {
      const side = (sign: string): string =>
        hunk.flatMap((line) => (line.startsWith(sign) ? [`${line.slice(1)}\n`] : [])).join('');
      if (side('-') + side('+') === '') return verbatim(`${path}: ${hunk.join('\n')}`);
      return { type: 'diff', path: screen.pathOf(path), oldText: side('-'), newText: side('+') };
    });
  });
  const isCut = count > files.length || files.some((file) => file.isCut);
  return isCut ? [...diffs, verbatim('This is only the start of what the call changed.')] : diffs;
}

/** Clients render text as Markdown. A fence that nothing inside can close keeps it text. */
export function verbatim(text: string): ToolCallContent {
  const longest = (text.match(/`+/g) ?? []).reduce((most, { length }) => Math.max(most, length), 2);
  const fence = '`'.repeat(longest + 1);
  return { type: 'content', content: { type: 'text', text: `${fence}\n${text}\n${fence}` } };
}

function inputOf(call: ToolCall): unknown {
  try {
    return JSON.parse(call.arguments);
  } catch {
    return call.arguments;
  }
}

/** A client may open a location unasked, so the model can name none outside the project. */
function projectPathOf(input: unknown): string | undefined {
  const given = typeof input === 'object' && input !== null && 'path' in input ? input.path : undefined;
  if (typeof given !== 'string' || given.includes('\\')) return undefined;
  const path = posix.relative(SANDBOX_ROOT, posix.resolve(SANDBOX_ROOT, given));
  return path.split('/')[0] === '..' ? undefined : path;
}
