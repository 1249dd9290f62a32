import { Problem } from '../../../base/problem';
import type { CommandOf } from '../../protocol/commands';
import type { EventLog } from '../../store/event-log';
import { conversationFold, itemsNamed, stepOf } from './conversation';

/** Pins or drops an item of the conversation, or edits a summary. The change applies from the next request on. */
export function curate(log: EventLog, command: CommandOf<'pin' | 'drop' | 'edit_summary'>): undefined {
  const conversation = log.fold(conversationFold);
  const [item] = itemsNamed(conversation, [command.item]);
  if (!item)
    throw refusal(
      `Event ${command.item} is no part of the conversation.`,
      'Choose a message, reply or result from the trace.',
    );

  if (command.type === 'pin') log.append({ type: 'pinned', item: item.event, pinned: command.pinned ?? true });
  else if (item.leftOut && item.leftOut !== 'private')
    throw refusal(`Event ${item.event} is already out of the context.`, 'Pin it to bring it back.');
  else if (command.type === 'drop') {
    const step = stepOf(conversation, item);
    if ([...conversation.openCalls.values()].some(({ result }) => step.includes(result)))
      throw refusal('That step is still running.', 'Wait for its results, or stop it.');
    log.append({ type: 'dropped', item: item.event });
  } else {
    if (item.kind !== 'summary')
      throw refusal(`Event ${item.event} is not a summary.`, 'Choose a compaction from the trace.');
    if (command.text.trim() === '')
      throw refusal('The summary is empty.', 'Write what the agent should know, or drop the summary.');
    log.append({ type: 'summary_edited', item: item.event, text: command.text });
  }
}

function refusal(message: string, nextStep: string): Problem {
  return new Problem('usage', message, nextStep);
}
