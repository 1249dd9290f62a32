import { cutMiddle } from '../../../base/text/cut';
import { withoutOwnTags } from '../../agent/context/untrusted';
import { replyText } from '../../protocol/content';
import type { EventOf, SessionEvent } from '../../protocol/events';

/* What the members of a team have said, read from the log. */

const MAX_RESULT_BYTES = 20_000;
export const DONE_LINE = 'TEAM DONE';

export interface TeamTurn {
  role: string;
  /** The member's last reply, once it has finished. */
  result?: string;
}

/** The members' turns on a branch, oldest first. */
export function teamTurns(branch: readonly SessionEvent[]): TeamTurn[] {
  const turns: TeamTurn[] = [];
  let current: TeamTurn | undefined;
  for (const event of branch) {
    if (event.type === 'speaker_changed') {
      current = event.role === undefined ? undefined : { role: event.role };
      if (current) turns.push(current);
    } else if (event.type === 'reply' && current) {
      const isLast = event.stop === 'end' && event.content.every(({ type }) => type !== 'tool_call');
      current.result = isLast ? replyText(event).trim() : undefined;
    }
  }
  return turns;
}

/** The messages whose recipients have not had the floor since, oldest first. */
export function unreadMessages(branch: readonly SessionEvent[]): EventOf<'team_message'>[] {
  let unread: EventOf<'team_message'>[] = [];
  for (const event of branch) {
    if (event.type === 'team_message') unread.push(event);
    if (event.type === 'speaker_changed') unread = unread.filter(({ to }) => to !== (event.role ?? to));
  }
  return unread;
}

/** Whether a reply's last line or sentence is `DONE_LINE`, with or without Markdown around it. */
export function saysDone(reply = ''): boolean {
  return /(^|[.!] )\W*TEAM DONE\W*$/.test(reply.slice(reply.lastIndexOf('\n') + 1).replaceAll('_', ''));
}

/** A member's words for another to read. They are escaped, so that they cannot pass for Belay's. */
export function quoted(tag: 'result' | 'message', from: string, text: string): string {
  const inside = withoutOwnTags(cutMiddle(text, MAX_RESULT_BYTES)).replace(
    /<(?=\s*\/?\s*(result|message)\b)/gi,
    '&lt;',
  );
  return `<${tag} from="${from}">\n${inside}\n</${tag}>`;
}
