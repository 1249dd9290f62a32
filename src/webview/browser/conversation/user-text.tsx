import type { VNode } from 'preact';
import { pluralize } from '../../../harness/protocol/wording';

const MAX_OPEN_LINES = 8;

/** A message as plain text, but for its code blocks. A long one, such as a task's diff, is folded. */
export function UserText({ text }: { text: string }): VNode {
  const parts: (string | VNode)[] = [];
  let lines: string[] = [];
  let fence: string | undefined;
  for (const line of text.split('\n')) {
    if (line === fence) {
      parts.push(<Code lines={lines.slice(1)} />);
      [lines, fence] = [[], undefined];
      continue;
    }
    if (fence === undefined && (fence = /^(`{3,})\w*$/.exec(line)?.[1])) parts.push(lines.splice(0).join('\n').trim());
    lines.push(line);
  }
  return <>{[...parts, parts.length > 0 ? lines.join('\n').trim() : text]}</>;
}

function Code({ lines }: { lines: string[] }): VNode {
  const code = <pre>{lines.join('\n')}</pre>;
  if (lines.length <= MAX_OPEN_LINES) return code;
  return (
    <details>
      <summary>{pluralize(lines.length, 'line')}</summary>
      {code}
    </details>
  );
}
