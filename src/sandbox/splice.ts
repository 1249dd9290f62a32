import type { Duplex } from 'node:stream';

/**
 * Pipes two streams into each other, and resolves when both have closed. Each direction ends separately, so a
 * half-closed connection keeps working. If one stream closes after a clean end, the other is flushed before it is
 * destroyed.
 */
export async function splice(left: Duplex, right: Duplex): Promise<void> {
  await Promise.all([feed(left, right), feed(right, left)]);
}

function feed(from: Duplex, to: Duplex): Promise<void> {
  return new Promise((resolve) => {
    const onClose = (): void => {
      if (from.readableEnded && !to.writableFinished) to.end(() => to.destroy());
      else to.destroy();
      resolve();
    };
    from.on('error', () => undefined);
    if (from.destroyed) onClose();
    else from.once('close', onClose).pipe(to);
  });
}
