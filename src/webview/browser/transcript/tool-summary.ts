import { taskLine, taskProgress, taskSchema } from '../../../harness/protocol/tasks';
import { patchPaths } from '../../../harness/protocol/tools';
import { formatList } from '../../../harness/protocol/wording';

export interface ToolSummary {
  icon: string;
  verb: string;
  subject: string;
  /** What the model sent, where the subject does not say it all. */
  input: { text: string; tone?: 'added' | 'removed' }[];
}

/** A tool call in a few words. The arguments are the model's raw text, and may be anything. */
export function summarizeTool(name: string, rawArguments: string): ToolSummary {
  const fields = fieldsOf(rawArguments);
  const text = (field: string): string => (typeof fields[field] === 'string' ? fields[field] : '');
  const path = text('path');
  if (name === 'bash' && text('command')) {
    return { icon: 'terminal', verb: 'Run', subject: text('command'), input: [{ text: `$ ${text('command')}` }] };
  }
  if (name === 'read' && path) return { icon: 'file', verb: 'Read', subject: path, input: [] };
  if (name === 'edit' && path) {
    const input = [
      { text: text('old_text'), tone: 'removed' as const },
      { text: text('new_text'), tone: 'added' as const },
    ];
    return { icon: 'edit', verb: 'Edit', subject: path, input: input.filter((part) => part.text) };
  }
  if (name === 'apply_patch' && text('input')) {
    return {
      icon: 'edit',
      verb: 'Patch',
      subject: formatList(patchPaths(text('input'))),
      input: patchParts(text('input')),
    };
  }
  if (name === 'write' && path) {
    return { icon: 'new-file', verb: 'Write', subject: path, input: [{ text: text('content'), tone: 'added' }] };
  }
  if (name === 'agent')
    return { icon: 'hubot', verb: 'Delegate', subject: text('task'), input: [{ text: text('task') }] };
  if (name === 'agents')
    return {
      icon: 'hubot',
      verb: 'Subagents',
      subject: `${text('action')} ${text('id')}`,
      input: [{ text: rawArguments }],
    };
  if (name === 'handoff')
    return { icon: 'arrow-swap', verb: 'Hand off', subject: text('to'), input: [{ text: text('message') }] };
  if (name === 'jobs')
    return { icon: 'server-process', verb: 'Jobs', subject: text('id') ?? '', input: [{ text: rawArguments }] };
  const tasks = name === 'todo' && taskSchema.array().safeParse(fields['items']).data;
  if (tasks)
    return {
      icon: 'checklist',
      verb: 'Tasks',
      subject: taskProgress(tasks),
      input: [{ text: tasks.map(taskLine).join('\n') }],
    };
  if (name === 'memory') {
    const subject = `${text('action')} ${text('action') === 'search' ? text('text') : text('topic')}`.trim();
    return { icon: 'bookmark', verb: 'Memory', subject, input: [] };
  }
  if (name === 'ask_user')
    return { icon: 'question', verb: 'Ask', subject: text('question'), input: [{ text: text('question') }] };
  if (name === 'fetch') return { icon: 'globe', verb: 'Fetch', subject: text('url'), input: [] };
  if (name === 'web_search') return { icon: 'globe', verb: 'Search the web', subject: text('query'), input: [] };
  if (name === 'browser' || name === 'analyze') {
    const subject = ['action', 'url', 'target', 'symbol', 'path'].map(text).filter(Boolean).join(' ');
    const input = text('text') ? [{ text: text('text') }] : [];
    return name === 'browser'
      ? { icon: 'browser', verb: 'Browser', subject, input }
      : { icon: 'symbol-method', verb: 'Analyze', subject, input };
  }
  if (name === 'search') {
    const subject = [text('pattern'), text('glob'), path].filter(Boolean).join(' in ');
    return { icon: 'search', verb: 'Search', subject, input: [] };
  }
  return { icon: 'tools', verb: name, subject: '', input: [{ text: rawArguments }] };
}

/** One part for each run of added, removed or other lines. */
function patchParts(patch: string): ToolSummary['input'] {
  const parts: ToolSummary['input'] = [];
  for (const line of patch.trim().split(/\r?\n/)) {
    if (/^\*\*\* (Begin|End) Patch$/.test(line)) continue;
    const tone = line.startsWith('+') ? 'added' : line.startsWith('-') ? 'removed' : undefined;
    const last = parts.at(-1);
    if (last && last.tone === tone) last.text += `\n${line}`;
    else parts.push({ text: line, ...(tone && { tone }) });
  }
  return parts;
}

function fieldsOf(json: string): Record<string, unknown> {
  try {
    return { ...(JSON.parse(json) as object) };
  } catch {
    return {};
  }
}
