import type { ToolCall } from './content';
import { todoItemSchema, todoLine, todoProgress } from './todo';
import { isJsonObject, standardArguments } from './tool-arguments';
import { formatList } from './wording';

/**
 * Describes each tool's calls from their name and arguments alone, which is all that the log keeps. Permission rules,
 * replay and every display use this table instead of testing for tool names. What only a running turn needs is on the
 * `Tool`.
 *
 * A tool that names files or runs commands must have an entry, or `read(…)`, `edit(…)` and `bash(…)` rules miss it.
 * Other tools need no entry: a rule can name such a tool, and its calls are shown by its name and their first text
 * argument. Keep the entry of a tool that is removed, because stored sessions still hold its calls.
 */
const TOOLS: Record<string, ToolProfile> = {
  bash: {
    kind: 'command',
    command: ({ command = '' }) => command,
    waits: ({ command = '' }) => /\bsleep \d/.test(command),
    icon: 'terminal',
    verb: 'Run',
    subject: ({ command }) => command,
    input: ({ command }) => [{ text: `$ ${command}` }],
  },
  jobs: { kind: 'job', waits: () => true, icon: 'server-process', verb: 'Jobs', subject: ({ id = '' }) => id },
  read: { kind: 'read', paths: pathArgument, icon: 'file', verb: 'Read', subject: ({ path }) => path, input: none },
  search: {
    kind: 'search',
    paths: pathArgument,
    icon: 'search',
    verb: 'Search',
    subject: ({ pattern, glob, path }) => [pattern, glob, path].filter(Boolean).join(' in '),
    input: none,
  },
  edit: {
    kind: 'edit',
    paths: pathArgument,
    icon: 'edit',
    verb: 'Edit',
    subject: ({ path }) => path,
    input: (_, { edits }) => (Array.isArray(edits) ? edits.flatMap(replacementParts) : []),
  },
  write: {
    kind: 'edit',
    paths: pathArgument,
    icon: 'new-file',
    verb: 'Write',
    subject: ({ path }) => path,
    input: ({ content = '' }) => [{ text: content, tone: 'added' }],
  },
  apply_patch: {
    kind: 'edit',
    paths: ({ input = '' }) => patchPaths(input),
    icon: 'edit',
    verb: 'Patch',
    subject: ({ input }) => input && formatList(patchPaths(input)),
    input: ({ input = '' }) => patchParts(input),
  },
  recall: { kind: 'search' },
  skill: { kind: 'read' },
  mcp_search: { kind: 'search' },
  analyze: {
    kind: 'search',
    paths: pathArgument,
    icon: 'symbol-method',
    verb: 'Analyze',
    subject: ({ action, symbol, path }) => words(action, symbol, path),
    input: none,
  },
  fetch: { kind: 'fetch', icon: 'globe', verb: 'Fetch', subject: ({ url }) => url, input: none },
  web_search: { kind: 'fetch', icon: 'globe', verb: 'Search the web', subject: ({ query }) => query, input: none },
  browser: {
    kind: 'fetch',
    icon: 'browser',
    verb: 'Browser',
    subject: ({ action, url, target }) => words(action, url, target),
    input: ({ text }) => part(text),
  },
  todo: {
    kind: 'think',
    icon: 'checklist',
    verb: 'Tasks',
    subject(_, { items }) {
      const tasks = todoItemSchema.array().safeParse(items).data;
      return tasks && todoProgress(tasks);
    },
    input: (_, { items }) => [{ text: todoItemSchema.array().parse(items).map(todoLine).join('\n') }],
  },
  memory: {
    kind: 'other',
    icon: 'bookmark',
    verb: 'Memory',
    subject: ({ action, text, topic }) => words(action, action === 'search' ? text : topic),
    input: none,
  },
  ask_user: {
    kind: 'question',
    icon: 'question',
    verb: 'Ask',
    subject: ({ question }) => question,
    input: ({ question }) => part(question),
  },
  agent: {
    kind: 'think',
    icon: 'hubot',
    verb: 'Delegate',
    subject: ({ task }) => task,
    input: ({ task }) => part(task),
  },
  agents: { kind: 'other', icon: 'hubot', verb: 'Subagents', subject: ({ action, id }) => words(action, id) },
  message: {
    kind: 'other',
    icon: 'mail',
    verb: 'Message',
    subject: ({ to, text }) => to && text && `${to}: ${text}`,
    input: ({ text }) => part(text),
  },
  handoff: {
    kind: 'other',
    icon: 'arrow-swap',
    verb: 'Hand off',
    subject: ({ to }) => to,
    input: ({ message }) => part(message),
  },
};

/**
 * - `edit` changes the files in `paths`. `edit(GLOB)` rules cover it.
 * - `command` runs `command` in a shell. `bash(COMMAND)` rules cover it.
 * - Any other tool with `paths` shows those files. `read(GLOB)` rules cover it, and filter a `search`'s results.
 * - A `question`'s result is what the user typed, so it is never masked.
 * - The other kinds only tell a display what sort of work the call is.
 */
export type ToolKind = 'read' | 'search' | 'edit' | 'command' | 'job' | 'fetch' | 'question' | 'think' | 'other';

/**
 * Computes a value from a call's arguments. `texts` has those that are non-empty strings, and `all` has every one. A
 * logged call may be malformed, so any argument can be missing.
 */
type FromArguments<Value> = (texts: Partial<Record<string, string>>, all: Record<string, unknown>) => Value;

type ToolProfile = (
  | { kind: 'edit'; paths: FromArguments<string[]> }
  | { kind: 'command'; command: FromArguments<string> }
  | { kind: Exclude<ToolKind, 'edit' | 'command'> }
) & {
  /** The files and folders that a call names, as the model spelled them. */
  paths?: FromArguments<string[]>;
  /** Whether a call waits for a background job. Repeating such a call does not mean that the agent is stuck. */
  waits?: FromArguments<boolean>;
  /** The name of a VS Code icon. */
  icon?: string;
  /** Stands before the subject in the panel. By default, the tool's name. */
  verb?: string;
  /** What a call is about, in a few words. `undefined` if the arguments make no sense: they are then shown as sent. */
  subject?: FromArguments<string | undefined>;
  /** What an opened card shows of the arguments. By default, their raw text. */
  input?: FromArguments<InputPart[]>;
};

interface InputPart {
  text: string;
  tone?: 'added' | 'removed';
}

export interface CallSummary {
  icon: string;
  verb: string;
  subject: string;
  input: InputPart[];
}

/** A call as the log has it, with the model's raw text, or one whose arguments have been parsed. */
type Call = Pick<ToolCall, 'name' | 'arguments'> | { name: string; args: unknown };

export function toolKind(name: string): ToolKind {
  return profileOf(name).kind;
}

/** Whether a tool's calls name files, to which permission rules apply. */
export function isFileTool(name: string): boolean {
  return profileOf(name).paths !== undefined;
}

/** The paths that a file tool's call names. None for any other tool. */
export function callPaths(call: Call): string[] {
  return evaluate(profileOf(call.name).paths, call) ?? [];
}

/**
 * Like `callPaths`, but for other tools, such as an MCP server's, it guesses from a `path` argument. Do not use it to
 * decide permissions.
 */
export function likelyPaths(call: Call): string[] {
  return evaluate(profileOf(call.name).paths ?? pathArgument, call) ?? [];
}

/** The shell command that a call runs, if its tool runs one. */
export function callCommand(call: Call): string | undefined {
  const profile = profileOf(call.name);
  return profile.kind === 'command' ? evaluate(profile.command, call) : undefined;
}

export function waitsForJob(call: Call): boolean {
  return evaluate(profileOf(call.name).waits, call) ?? false;
}

/** A call as a card shows it. */
export function summarizeCall(name: string, rawArguments: string): CallSummary {
  const { icon = 'tools', verb = name, input } = profileOf(name);
  const call = { name, args: argumentsOf({ name, arguments: rawArguments }) };
  const subject = subjectOf(call);
  const asSent = [{ text: rawArguments }];
  if (subject === undefined) return { icon: 'tools', verb: name, subject: '', input: asSent };
  return { icon, verb, subject, input: evaluate(input, call) ?? asSent };
}

/** What a call is about, or its raw arguments if they make no sense. It may be long, and hold line breaks. */
export function callSubject(call: ToolCall): string {
  return subjectOf(call) ?? call.arguments;
}

/** A call's tool and subject, such as `read src/cart.js`. */
export function callTitle(call: ToolCall): string {
  return `${call.name} ${callSubject(call)}`.trimEnd();
}

/** A call's title on one short line. */
export function shortCallTitle(call: ToolCall): string {
  return callTitle(call)
    .replace(/\s+/g, ' ')
    .replace(/^(.{100}).+/u, '$1…');
}

/** A logged call's arguments, under the names that its tool runs with. Empty if the model's text is not JSON. */
export function argumentsOf(call: Pick<ToolCall, 'name' | 'arguments'>): Record<string, unknown> {
  try {
    return standardArguments(call.name, { ...(JSON.parse(call.arguments) as object) });
  } catch {
    return {};
  }
}

function profileOf(name: string): ToolProfile {
  return (Object.hasOwn(TOOLS, name) ? TOOLS[name] : undefined) ?? { kind: 'other' };
}

function subjectOf(call: Call): string | undefined {
  const { subject } = profileOf(call.name);
  if (subject) return evaluate(subject, call);
  return formatList(likelyPaths(call)) || evaluate((texts) => Object.values(texts)[0] ?? '', call);
}

function evaluate<Value>(read: FromArguments<Value> | undefined, call: Call): Value | undefined {
  if (!read) return undefined;
  const all: Record<string, unknown> = 'args' in call ? { ...(call.args as object) } : argumentsOf(call);
  const texts = Object.entries(all).filter(
    (entry): entry is [string, string] => typeof entry[1] === 'string' && entry[1] !== '',
  );
  return read(Object.fromEntries(texts), all);
}

function pathArgument({ path }: { path?: string }): string[] {
  return path ? [path] : [];
}

function none(): InputPart[] {
  return [];
}

function part(text: string | undefined, tone?: InputPart['tone']): InputPart[] {
  return text ? [{ text, ...(tone && { tone }) }] : [];
}

function replacementParts(replacement: unknown): InputPart[] {
  const { old_text, new_text } = isJsonObject(replacement) ? replacement : {};
  const textOf = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);
  return [...part(textOf(old_text), 'removed'), ...part(textOf(new_text), 'added')];
}

function words(...parts: (string | undefined)[]): string {
  return parts.filter(Boolean).join(' ');
}

/** The paths in a patch. It matches more loosely than the patch parser, so that no file escapes a permission rule. */
function patchPaths(patch: string): string[] {
  const headers = patch.matchAll(/^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.+)$/gm);
  return [...new Set(Array.from(headers, ([, path = '']) => path.trim()))];
}

/** One part for each run of added, removed or other lines. */
function patchParts(patch: string): InputPart[] {
  const parts: InputPart[] = [];
  for (const line of patch.trim().split(/\r?\n/)) {
    if (/^\*\*\* (Begin|End) Patch$/.test(line)) continue;
    const tone = line.startsWith('+') ? 'added' : line.startsWith('-') ? 'removed' : undefined;
    const last = parts.at(-1);
    if (last && last.tone === tone) last.text += `\n${line}`;
    else parts.push({ text: line, ...(tone && { tone }) });
  }
  return parts;
}
