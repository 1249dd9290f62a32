import type * as z from 'zod';
import { messageOf, Problem } from '../../base/problem';
import type { GuestLink } from '../backend';
import { GuestError } from '../sandbox';
import { encodeFrame, FrameReader, type Frame } from './frames';
import type { HostMessage, Requests } from './messages';
import { guestMessage } from './replies';
import { Tunnels } from './tunnels';

/** How long the host waits on a guest, in milliseconds. */
export interface Timeouts {
  /** For any sign of life while a request is open. */
  silenceMs: number;
  /** For the reply to a cancelled request. */
  cancelMs: number;
  /** For a reply, on top of any time that the request itself allows. */
  replyMs: number;
}

interface CallOptions<Value> {
  reply: z.ZodType<Value>;
  body?: Buffer[];
  signal?: AbortSignal;
  extraMs?: number;
  /** Throwing here counts as the guest breaking the protocol. */
  onPart?(value: unknown): void;
}

interface OpenCall {
  remainingMs: number;
  /** Whether `holdsTimeouts` stops this call's clock: it has a time limit of its own, and was not cancelled. */
  canBeHeld?: boolean;
  onPart?(value: unknown): void;
  resolve(value: unknown, body: Buffer): void;
  reject(error: Error): void;
}

/** The host's end of the stream. Every call settles, whatever the guest sends or fails to send. */
export class Channel {
  /** Settles at the guest's first message. */
  readonly ready: Promise<void>;
  readonly tunnels = new Tunnels('host', (message, body, onFlushed) => {
    this.link.stream.write(encodeFrame(message, body), onFlushed);
  });
  private readonly ending = new AbortController();
  readonly gone = this.ending.signal;
  onPorts: (ports: number[]) => void = () => undefined;
  /** While set, commands do not time out. A guest that sends nothing for `silenceMs` is still ended. */
  holdsTimeouts = false;
  private readonly calls = new Map<number, OpenCall>();
  private readonly watchdog: NodeJS.Timeout;
  private lastId = 0;
  private silentMs = 0;
  private failure: Promise<Problem> | undefined;
  private stopped: Promise<void> | undefined;

  constructor(
    private readonly link: GuestLink,
    private readonly timeouts: Timeouts,
  ) {
    this.ready = new Promise((resolve, reject) => {
      // Id 0 is not a real request. It stands for the wait for the guest's first `alive` message.
      this.calls.set(0, { remainingMs: timeouts.silenceMs, resolve: () => resolve(), reject });
    });
    // Counting ticks, not reading a clock, keeps a suspended laptop from looking like a silent guest.
    const tickMs = Math.min(250, timeouts.cancelMs);
    this.watchdog = setInterval(() => this.tick(tickMs), tickMs).unref();

    const reader = new FrameReader((frame) => this.receive(frame));
    link.stream.on('data', (chunk: Buffer) => {
      this.silentMs = 0;
      try {
        if (!this.closed) reader.push(chunk);
      } catch (error) {
        void this.breach(messageOf(error));
      }
    });
    const onEnd = (): void => void this.fail(() => this.explainExit());
    link.stream.on('end', onEnd).on('close', onEnd).on('error', onEnd);
    if (link.stream.destroyed) onEnd();
  }

  get closed(): boolean {
    return this.failure !== undefined;
  }

  async call<Method extends keyof Requests, Value>(
    method: Method,
    params: Requests[Method],
    { reply, body, signal, extraMs = 0, onPart }: CallOptions<Value>,
  ): Promise<{ value: Value; body: Buffer }> {
    if (this.failure) throw await this.failure;
    const id = ++this.lastId;
    const cancel = (): void => {
      const call = this.calls.get(id);
      if (!call) return;
      call.remainingMs = this.timeouts.cancelMs;
      call.canBeHeld = false;
      this.send({ type: 'cancel', id });
    };
    signal?.addEventListener('abort', cancel);
    try {
      return await new Promise((resolve, reject) => {
        const check = (value: unknown, bytes: Buffer): void => {
          const parsed = reply.safeParse(value);
          if (!parsed.success) throw new Error(`its reply to ${method} is malformed`);
          resolve({ value: parsed.data, body: bytes });
        };
        const remainingMs = this.timeouts.replyMs + extraMs;
        this.calls.set(id, { remainingMs, canBeHeld: extraMs > 0, onPart, resolve: check, reject });
        this.send({ type: 'request', id, method, params }, body);
      });
    } finally {
      signal?.removeEventListener('abort', cancel);
    }
  }

  /** Ends a guest that has broken the protocol, and returns the Problem to throw. */
  breach(what: string): Promise<Problem> {
    return this.fail(async () => `Belay ended the sandbox because it broke the protocol: ${what}.`);
  }

  async close(): Promise<void> {
    await this.fail(async () => 'The sandbox was closed.');
    await this.stopped;
  }

  private send(message: HostMessage, body?: Buffer[]): void {
    this.link.stream.write(encodeFrame(message, body));
  }

  private receive({ head, body }: Frame): void {
    const parsed = guestMessage.safeParse(head);
    if (!parsed.success) throw new Error('it sent an unknown message');
    const message = parsed.data;
    if (message.type === 'tunnel') return this.tunnels.receive(message, body);
    if (message.type === 'ports') return this.onPorts(message.ports);
    const id = message.type === 'alive' ? 0 : message.id;
    const call = this.calls.get(id);
    if (message.type === 'alive') call?.resolve(undefined, body);
    else if (!call || id === 0) throw new Error('it answered a request that is not open');
    else if (message.type === 'refusal') call.reject(new GuestError(message.code, message.message));
    else if (message.type === 'reply') call.resolve(message.value, body);
    else if (call.onPart) return call.onPart(message.value);
    else throw new Error('it sent a part of a reply that has none');
    this.calls.delete(id);
  }

  private tick(elapsedMs: number): void {
    this.silentMs = this.calls.size === 0 ? 0 : this.silentMs + elapsedMs;
    let late = this.silentMs > this.timeouts.silenceMs;
    for (const call of this.calls.values()) {
      if (!(this.holdsTimeouts && call.canBeHeld)) call.remainingMs -= elapsedMs;
      late ||= call.remainingMs < 0;
    }
    if (late) void this.fail(async () => 'Belay ended the sandbox because it stopped answering.');
  }

  private async explainExit(): Promise<string> {
    return `The sandbox ended unexpectedly: ${await this.link.explainExit().catch(messageOf)}.`;
  }

  private fail(describe: () => Promise<string>): Promise<Problem> {
    if (this.failure) return this.failure;
    clearInterval(this.watchdog);
    const calls = [...this.calls.values()];
    this.calls.clear();
    this.failure = describe().then((message) => {
      const nextStep = 'Your pending changes are kept. Send another message to go on in a restarted sandbox.';
      const problem = new Problem('sandbox_failed', message, nextStep);
      // A failed stop is harmless: a healthy guest ends with its stream, and the next start ends any other.
      this.stopped = this.link.stop().catch(() => undefined);
      for (const call of calls) call.reject(problem);
      return problem;
    });
    this.tunnels.end();
    this.ending.abort();
    return this.failure;
  }
}
