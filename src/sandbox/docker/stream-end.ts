import type { Duplex } from 'node:stream';
import type Docker from 'dockerode';

/** Time for the guest's last output to arrive after the engine has reported its exit. */
const DRAIN_MS = 1000;

/** Over a Windows named pipe an attached stream may never end, so the end of its started container closes it too. */
export function endWithContainer(container: Docker.Container, stream: Duplex): void {
  const closed = new AbortController();
  stream.once('close', () => closed.abort());
  container.wait({ abortSignal: closed.signal }).then(
    () => setTimeout(() => stream.destroy(), DRAIN_MS).unref(),
    () => undefined,
  );
}
