import type { Duplex } from 'node:stream';

/**
 * Joins two streams, and resolves when both have closed. Each direction ends by itself, so a half-closed connection
 * goes on. When one side is gone, the other still gets all that came before an orderly end.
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
