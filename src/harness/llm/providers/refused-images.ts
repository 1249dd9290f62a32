import type { Message } from './provider';

/**
 * A `native` field of Belay's own, on the first reply after a server refused images: their blobs. It keeps them out
 * after a restart, and goes with the epoch, so that another model is shown them again.
 */
export const IMAGES_REFUSED = 'belayImagesRefused';

export function markedImages(messages: Message[]): unknown[] {
  const blobs: unknown[] = [];
  for (const message of messages)
    if (message.role === 'assistant')
      for (const { native } of message.content) if (native) blobs.push(...[native[IMAGES_REFUSED] ?? []].flat());
  return blobs;
}

/** A server seldom says which image it means. Those that it has not yet replied to go first, and then all others. */
export function suspectImages(messages: Message[], leftOut: ReadonlySet<unknown>): string[] {
  const blobsIn = (part: Message[]): string[] =>
    part
      .flatMap((message) => {
        if (message.role === 'results') return message.results.flatMap(({ content }) => content);
        return message.role === 'user' ? message.content : [];
      })
      .flatMap((block) => (block.type === 'image' && !leftOut.has(block.blob) ? [block.blob] : []));
  const newest = blobsIn(messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1));
  return [...new Set(newest.length > 0 ? newest : blobsIn(messages))];
}
