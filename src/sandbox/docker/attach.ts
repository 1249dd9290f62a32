import type { Duplex } from 'node:stream';
import type Docker from 'dockerode';

/** dockerode's own `attach` sends its options as a body, which can end up on the container's stdin. */
export function attach(container: Docker.Container): Promise<Duplex> {
  const request = {
    path: `/containers/${container.id}/attach?`,
    method: 'POST',
    options: { stream: true, stdin: true, stdout: true, stderr: true },
    file: Buffer.alloc(0),
    hijack: true,
    isStream: true,
    statusCodes: {},
  };
  return new Promise((resolve, reject) => {
    container.modem.dial(request, (error: Error | null, connection: unknown) => {
      if (error) reject(error);
      else resolve(connection as Duplex);
    });
  });
}
