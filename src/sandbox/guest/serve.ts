import type { Readable, Writable } from 'node:stream';
import { errorCode, messageOf } from '../../base/problem';
import { encodeFrame, FrameReader } from '../wire/frames';
import type { GuestMessage, HostMessage, Requests } from '../wire/messages';
import { Tunnels } from '../wire/tunnels';

export interface Call {
  body: Buffer;
  signal: AbortSignal;
  sendPart(value: unknown): void;
  /** Work that blocks the event loop calls this often, so that the host can tell it from a hang. */
  heartbeat: () => void;
  tunnels: Tunnels;
  reportPorts: (ports: number[]) => void;
}

interface Reply {
  value?: unknown;
  body?: Buffer[];
}

type Handler<Params> = (params: Params, call: Call) => Reply | Promise<Reply>;
export type Handlers = { [Method in keyof Requests]: Handler<Requests[Method]> };

const HEARTBEAT_MS = 2000;

/** Answers the host's requests, several at once. The host is trusted, so its messages are not checked. */
export function serve(input: Readable, output: Writable, handlers: Handlers): void {
  const open = new Map<number, AbortController>();
  const tunnels = new Tunnels('guest', send);
  const reportPorts = (ports: number[]): void => send({ type: 'ports', ports });
  let lastSent = 0;

  function send(message: GuestMessage, body?: Buffer[], onFlushed?: () => void): void {
    lastSent = performance.now();
    output.write(encodeFrame(message, body), onFlushed);
  }

  function heartbeat(): void {
    if (open.size > 0 && performance.now() - lastSent > HEARTBEAT_MS) send({ type: 'alive' });
  }

  async function answer({ id, method, params }: HostMessage & { type: 'request' }, body: Buffer): Promise<void> {
    const controller = new AbortController();
    open.set(id, controller);
    const sendPart = (value: unknown): void => send({ type: 'part', id, value });
    try {
      const handler = handlers[method] as Handler<typeof params>;
      const reply = await handler(params, {
        body,
        signal: controller.signal,
        sendPart,
        heartbeat,
        tunnels,
        reportPorts,
      });
      send({ type: 'reply', id, value: reply.value }, reply.body);
    } catch (error) {
      send({ type: 'refusal', id, code: errorCode(error) ?? 'FAILED', message: messageOf(error).slice(0, 2000) });
    } finally {
      open.delete(id);
    }
  }

  const reader = new FrameReader(({ head, body }) => {
    const message = head as HostMessage;
    if (message.type === 'tunnel') tunnels.receive(message, body);
    else if (message.type === 'ping') send({ type: 'alive' });
    else if (message.type === 'cancel') open.get(message.id)?.abort();
    else void answer(message, body);
  });
  input.on('data', (chunk: Buffer) => {
    reader.push(chunk);
    // A large request may take long to arrive over a slow link.
    if (performance.now() - lastSent > HEARTBEAT_MS) send({ type: 'alive' });
  });
  setInterval(heartbeat, HEARTBEAT_MS).unref();
  send({ type: 'alive' });
}
