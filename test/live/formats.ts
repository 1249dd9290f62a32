export const WIRE_FORMATS = [
  { name: 'chat', provider: 'compat', path: '/chat/completions', keyVariable: 'BELAY_API_KEY' },
  { name: 'messages', provider: 'anthropic', path: '/messages', keyVariable: 'ANTHROPIC_API_KEY' },
  { name: 'responses', provider: 'openai', path: '/responses', keyVariable: 'OPENAI_API_KEY' },
] as const;

export type WireFormat = (typeof WIRE_FORMATS)[number];

/** A server that has the route refuses an empty request for what it lacks. That costs no tokens. */
export async function speaks(baseUrl: string, { path }: WireFormat): Promise<boolean> {
  const request = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{}' };
  const response = await fetch(baseUrl + path, { ...request, signal: AbortSignal.timeout(60_000) }).catch(() => {
    throw new Error(`Nothing answers at ${baseUrl}. Start the server, or leave out --base-url.`);
  });
  await response.body?.cancel();
  return ![404, 405, 501].includes(response.status);
}
