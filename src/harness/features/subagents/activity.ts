import { shorten } from '../../../base/text/cut';
import { textOf } from '../../protocol/content';
import type { SessionEvent } from '../../protocol/events';
import { presentEvent, setupSubject, titleAndBody } from '../../protocol/presenter';
import { callTitle } from '../../protocol/tools';

const MAX_LINE = 200;

/** What the user sees of a subagent's event as it happens: a line for each thing that it says or does. */
export function activityOf(event: SessionEvent, redact: (text: string) => string): string[] {
  return linesOf(event)
    .map((line) => shorten(redact(line).replace(/\s+/g, ' ').trim(), MAX_LINE))
    .filter(Boolean);
}

function linesOf(event: SessionEvent): string[] {
  switch (event.type) {
    case 'reply': {
      const calls = event.content.filter((block) => block.type === 'tool_call');
      return calls.length > 0 ? [textOf(event.content), ...calls.map((call) => `> ${callTitle(call)}`)] : [];
    }
    case 'tool_result':
      return event.status === 'ok' ? [] : [`Failed: ${textOf(event.content)}`];
    case 'user_message':
      return [`Message: ${textOf(event.content)}`];
    case 'setup_started':
      return [`> setup ${setupSubject(event)}`];
    default: {
      const presentation = presentEvent(event);
      return presentation.reportedBy?.includes('subagent') ? [titleAndBody(presentation)] : [];
    }
  }
}
