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
  if (name === 'write' && path) {
    return { icon: 'new-file', verb: 'Write', subject: path, input: [{ text: text('content'), tone: 'added' }] };
  }
  if (name === 'search') {
    const subject = [text('pattern'), text('glob'), path].filter(Boolean).join(' in ');
    return { icon: 'search', verb: 'Search', subject, input: [] };
  }
  return { icon: 'tools', verb: name, subject: '', input: [{ text: rawArguments }] };
}

function fieldsOf(json: string): Record<string, unknown> {
  try {
    return { ...(JSON.parse(json) as object) };
  } catch {
    return {};
  }
}
