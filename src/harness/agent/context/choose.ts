import { fairShare } from '../../../base/text/cut';
import { shownItems, type Conversation } from './conversation';
import { LEAST_KEPT_BYTES, maskedContent, type ContextItem } from './items';
import { blockTokens, bytesFor, tokensOf } from './sizes';

/* Which items give way. Nothing here changes the log. */

/** The line that stands in for an output, and that output's envelope. */
const MASK_TOKENS = 50;

export interface Masking {
  items: number[];
  keepBytes?: number;
  /** In tokens. */
  gain: number;
}

/** Output, attachments and images that the model has answered, but for the newest `recent` tokens of them. */
export function oldOutput(conversation: Readonly<Conversation>, recent: number): Masking {
  const shown = shownItems(conversation);
  const answered = shown.slice(0, shown.findLastIndex(({ kind }) => kind === 'reply') + 1);
  const outputs = answered.filter(
    (item) =>
      item.kind === 'result' ||
      item.attached !== undefined ||
      (item.kind === 'user' && item.content.some(({ type }) => type === 'image')),
  );
  return masking(allButNewest(outputs, recent, (item) => tokensOf([item])));
}

/** The attachments of the messages before an event. Unlike the user's words, they can always give way. */
export function attachmentsBefore(conversation: Readonly<Conversation>, event: number): Masking {
  return masking(shownItems(conversation).filter((item) => item.attached !== undefined && item.event < event));
}

/** Cuts the results and attachments that the model has yet to read to `tokens` in all, the longest first. */
export function hugeOutput(conversation: Readonly<Conversation>, tokens: number): Masking {
  const shown = shownItems(conversation);
  const unread = shown
    .slice(shown.findLastIndex(({ kind }) => kind === 'reply') + 1)
    .filter(({ kind, attached }) => kind === 'result' || attached !== undefined);
  const share = fairShare(
    unread.map((item) => tokensOf([item])),
    tokens,
  );
  const keepBytes = Math.max(LEAST_KEPT_BYTES, bytesFor(share - MASK_TOKENS));
  return masking(
    unread.filter((item) => tokensOf([item]) > share),
    keepBytes,
  );
}

/** What a summary may replace, oldest first: each reply with its results, each note that was sent, and the last summary. */
export function compactable({ items }: Readonly<Conversation>): ContextItem[][] {
  const groups: ContextItem[][] = [];
  for (const item of items) {
    if (item.leftOut) continue;
    if (item.kind === 'result') groups.at(-1)?.push(item);
    else groups.push([item]);
  }
  return groups.filter((group) => group.every(({ kind, pinned }) => kind !== 'user' && !pinned));
}

/** Leaves the newest groups, up to `recent` tokens of them, unless that would leave a summary nothing to replace. */
export function toCompact(groups: ContextItem[][], recent: number): ContextItem[] {
  const isSummary = ({ kind }: ContextItem): boolean => kind === 'summary';
  const steps = groups.filter((group) => !group.some(isSummary));
  const older = allButNewest(steps, recent, tokensOf);
  const staying = new Set(older.length > 0 ? steps.slice(older.length) : []);
  return groups.filter((group) => !staying.has(group)).flat();
}

function allButNewest<Part>(parts: Part[], tokens: number, size: (part: Part) => number): Part[] {
  let left = tokens;
  return parts.slice(0, parts.findLastIndex((part) => (left -= size(part)) < 0) + 1);
}

function masking(candidates: ContextItem[], keepBytes?: number): Masking {
  const result: Masking = { items: [], keepBytes, gain: 0 };
  for (const item of candidates) {
    if (item.kind === 'reply' || item.pinned || item.removed || (item.kind === 'result' && item.isAnswer)) continue;
    const gain = tokensOf([item]) - blockTokens(maskedContent(item, keepBytes));
    if (gain <= 0) continue;
    result.items.push(item.event);
    result.gain += gain;
  }
  return result;
}
