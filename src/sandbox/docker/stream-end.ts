import type { Duplex } from 'node:stream';
import type Docker from 'dockerode';
import { unlessMissing } from './engine';

/** Time for the last output to arrive after the engine has reported the exit. */
const DRAIN_MS = 2000;

/** Over a Windows named pipe an attached connection may never end, so the end of its started container closes it too. */
export function endWithContainer(container: Docker.Container, connection: Duplex): void {
  const closed = new AbortController();
  connection.once('close', () => closed.abort());
  unlessMissing(container.wait({ abortSignal: closed.signal })).then(
    () => setTimeout(() => connection.destroy(), DRAIN_MS).unref(),
    () => undefined,
  );
}
