/* The SDKs' own decoders of an event stream. Their clients would add nothing: Belay sends, retries and holds the key. */

type Decoder = typeof import('openai/core/streaming').Stream | typeof import('@anthropic-ai/sdk/core/streaming').Stream;

export const DECODERS = {
  openai: async (): Promise<Decoder> => (await import('openai/core/streaming')).Stream,
  anthropic: async (): Promise<Decoder> => (await import('@anthropic-ai/sdk/core/streaming')).Stream,
};

/** Throws at an error event, and at one that is not JSON. */
export function decodeEvents<Event>(decoder: Decoder, body: AsyncIterable<Uint8Array>): AsyncIterable<Event> {
  // Given no client, a decoder logs to the console. Given one without a logger, it is silent.
  const silent = {} as never;
  return decoder.fromSSEResponse<Event>({ body } as unknown as Response, new AbortController(), silent);
}
