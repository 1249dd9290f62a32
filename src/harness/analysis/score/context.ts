import { conversationFold, itemText, shownItems, type ContextItem } from '../../agent/context/conversation';
import { textOf } from '../../protocol/content';
import { isMainRequest, type SessionEvent } from '../../protocol/events';
import { withoutUndone } from '../../protocol/rules';
import { shareOf, type Score } from '../../protocol/score';

const CUT_MARK = /^\[(\d+) bytes cut here\./m;

export type ContextMeasures = Pick<Score, 'contextFidelity' | 'toolOutput'> & { promptTax: number | null };

/** What reached the model on a branch, and what did not. */
export function measureContext(events: readonly SessionEvent[]): ContextMeasures {
  const sent = events.slice(0, events.findLastIndex(isMainRequest) + 1);
  const conversation = conversationFold.initial();
  const [request, total] = [
    { items: 0, own: 0, all: 0 },
    { own: 0, all: 0 },
  ];
  for (const event of sent) {
    conversationFold.apply(conversation, event);
    if (event.type === 'epoch') {
      const fixed = event.system.length + JSON.stringify(event.tools).length;
      Object.assign(request, { items: 0, own: fixed, all: fixed });
    }
    if (!isMainRequest(event)) continue;
    // Within an epoch, a request only adds items to the one before.
    for (const item of conversation.items.slice(request.items)) {
      const { length } = shownText(item);
      request.all += length;
      if (item.kind === 'note' || item.kind === 'summary') request.own += length;
    }
    request.items = conversation.items.length;
    total.own += request.own;
    total.all += request.all;
  }
  return {
    contextFidelity: fidelity(sent, shownItems(conversation)),
    toolOutput: toolOutput(events, conversation.items),
    promptTax: shareOf(total.own, total.all),
  };
}

function fidelity(sent: readonly SessionEvent[], shown: ContextItem[]): Score['contextFidelity'] {
  const isShown = new Set(shown.map(({ event }) => event));
  const says = (words: string, wanted: (item: ContextItem) => boolean): boolean =>
    shown.some((item) => (item.kind === 'summary' ? item.kept : wanted(item) ? shownText(item) : '').includes(words));
  const verdicts = withoutUndone(sent).flatMap((event, index, standing): [id: number, isKept: boolean][] => {
    if (event.type === 'user_message') return [[event.id, isShown.has(event.id)]];
    if (event.type === 'rejected' && event.reason)
      return [[event.id, says(event.reason, (item) => item.kind === 'note' && item.event > event.id)]];
    if (event.type !== 'question_closed' || !event.answer) return [];
    const step = standing.slice(0, index).findLast(({ type }) => type === 'reply');
    return [[event.id, says(event.answer, (item) => item.kind === 'result' && item.reply === step?.id)]];
  });
  const lost = verdicts.flatMap(([id, isKept]) => (isKept ? [] : [id]));
  return { share: shareOf(verdicts.length - lost.length, verdicts.length), instructions: verdicts.length, lost };
}

function toolOutput(events: readonly SessionEvent[], items: ContextItem[]): Score['toolOutput'] {
  const results = events.filter((event) => event.type === 'tool_result');
  const cut = results.filter(({ truncated }) => truncated);
  return {
    share: shareOf(cut.length, results.length),
    results: results.length,
    cut: cut.length,
    cutBytes: cut.reduce((bytes, { content }) => bytes + Number(CUT_MARK.exec(textOf(content))?.[1] ?? 0), 0),
    masked: items.filter(({ kind, leftOut, standIn }) => kind === 'result' && (leftOut ?? standIn)).length,
  };
}

function shownText(item: ContextItem): string {
  if (item.leftOut) return '';
  return item.standIn ? textOf(item.standIn) : itemText(item);
}
