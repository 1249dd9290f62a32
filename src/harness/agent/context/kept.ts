import type { SessionEvent } from '../../protocol/events';
import { withoutUndone } from '../../protocol/rules';
import { formatList } from '../../protocol/wording';
import type { EventLog } from '../../store/event-log';
import { REASON_NOTE } from '../../workspace/notes';
import type { TurnHooks } from '../feature';
import { conversationFold } from './conversation';

const MAX_FILES = 30;

/** What follows a summary, copied from the log so that no model can reword it. */
export function keptText(log: EventLog, features: TurnHooks[]): string {
  const touched = log.branch.flatMap((event) => (event.type === 'checkpoint' ? event.changed.paths : []));
  const files = [...new Set(touched.reverse())];
  return [
    files.length > 0 && `Files that you changed, newest first: ${formatList(files, files.length, MAX_FILES)}`,
    usersWords(log),
    ...features.map((feature) => feature.kept?.(log)),
  ]
    .filter(Boolean)
    .join('\n\n');
}

/** What the user typed outside their messages, oldest first, less what they have since dropped from the context. */
export function usersWords(log: EventLog): string {
  const { branch } = log;
  const { items } = log.fold(conversationFold);
  const dropped = new Set(items.flatMap((item) => (item.removed || item.leftOut === 'dropped' ? [item.event] : [])));
  const answerResults = items.filter((item) => item.kind === 'result' && item.isAnswer);
  const eventOf = (id: number): SessionEvent | undefined => branch.find((event) => event.id === id);

  const words = withoutUndone(branch).flatMap((event): string[] => {
    if (event.type === 'rejected' && event.reason) {
      const paths = formatList(event.changed.paths, event.changed.count);
      return [`The user rejected a change to ${paths}. Their reason: ${event.reason}`];
    }
    if (event.type === 'note' && event.source === REASON_NOTE) return [event.text];
    if (event.type === 'question_closed' && event.answer !== undefined) {
      const asked = eventOf(event.request);
      const result = answerResults.find((item) => item.event > event.id);
      if (asked?.type !== 'question_asked' || (result && dropped.has(result.event))) return [];
      const choices = asked.options.length > 0 ? ` (${asked.options.join(' / ')})` : '';
      return [`You asked: ${asked.question}${choices}\nThe user answered: ${event.answer}`];
    }
    if (event.type === 'compacted' && !dropped.has(event.id)) {
      const edit = branch.findLast((later) => later.type === 'summary_edited' && later.item === event.id);
      const written = new Set(event.summary.split(/\r?\n/));
      const lines =
        edit?.type === 'summary_edited'
          ? edit.text.split(/\r?\n/).filter((line) => line.trim() !== '' && !written.has(line))
          : [];
      return lines.length > 0 ? [`The user wrote in an earlier summary:\n${lines.join('\n')}`] : [];
    }
    return [];
  });
  return [...new Set(words.reverse())].reverse().join('\n');
}
