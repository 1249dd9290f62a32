const lastInLine = new Map<string, Promise<unknown>>();

/**
 * Runs one start, stop or removal of a session at a time. The engine goes on with a request that its caller has given
 * up on, so a cancelled start could otherwise make a container after a removal, or a late stop end a new guest.
 */
export function inTurn<Result>(sessionId: string, action: () => Promise<Result>): Promise<Result> {
  const result = (lastInLine.get(sessionId) ?? Promise.resolve()).then(action);
  const settled = Promise.allSettled([result]).then(() => {
    if (lastInLine.get(sessionId) === settled) lastInLine.delete(sessionId);
  });
  lastInLine.set(sessionId, settled);
  return result;
}
