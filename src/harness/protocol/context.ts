import type { BodyOf, EventBody } from './events';
import { pluralize } from './wording';

type ContextChange = BodyOf<'masked' | 'compacted' | 'pinned' | 'dropped' | 'summary_edited'>;

/** A request of the conversation itself, which carries all that was said before it. One with a purpose carries none. */
export function isMainRequest(event: EventBody): boolean {
  return event.type === 'request' && event.purpose === undefined;
}

export function contextChangeText(event: ContextChange): string {
  if (event.type === 'pinned') return `${event.pinned ? 'Pinned' : 'Unpinned'} #${event.item}`;
  if (event.type === 'dropped') return `Dropped #${event.item} from the context`;
  if (event.type === 'summary_edited') return 'You edited the summary';
  const sizes = `about ${event.tokensBefore.toLocaleString('en-US')} to ${pluralize(event.tokensAfter, 'token')}`;
  if (event.type === 'compacted') return `Compacted the context from ${sizes}`;
  return `${event.keepBytes ? 'Shortened' : 'Masked'} ${pluralize(event.items.length, 'output')} in the context, from ${sizes}`;
}
