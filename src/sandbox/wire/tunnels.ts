import { Duplex } from 'node:stream';
import type { Endpoint } from '../sandbox';
import { MAX_TUNNELS, type TunnelMessage } from './messages';

/** How much a side may send into one tunnel before the other has consumed it. */
const WINDOW_BYTES = 256 * 1024;
const CHUNK_BYTES = 64 * 1024;
/** Every frame counts as at least this many bytes, since it uses memory beyond its body. */
const MIN_COST = 512;
/**
 * Tunnels pause while this many bytes are unflushed, so that a request never waits behind more tunnel data than this.
 */
const LINK_SHARE = 512 * 1024;
/** More unflushed bytes than this break the protocol. That takes a peer that keeps sending but has stopped reading. */
const MAX_UNFLUSHED = 16 * 1024 * 1024;

type Send = (message: TunnelMessage, body: Buffer[], onFlushed: () => void) => void;

/**
 * Carries many two-way byte streams over the one link between host and guest. Both ends run this class. The host's
 * tunnel ids are positive and the guest's negative. A tunnel counts against `MAX_TUNNELS` until both sides have sent
 * `close`.
 */
export class Tunnels {
  private readonly open = new Map<number, Tunnel>();
  private readonly counts = { own: 0, peer: 0 };
  private readonly waitingForLink = new Set<() => void>();
  private readonly waitingForSlot: (() => void)[] = [];
  private lastId = 0;
  private unflushed = 0;
  private ended = false;
  /** Takes a tunnel that the peer opened. Without an endpoint, it is for the proxy. */
  onTunnel: (stream: Duplex, to: Endpoint | undefined) => void = (stream) => void stream.destroy();

  constructor(
    private readonly side: 'host' | 'guest',
    private readonly sendFrame: Send,
  ) {}

  /**
   * Opens a tunnel, first waiting if this side has `MAX_TUNNELS` open. If the peer cannot connect, the stream just
   * closes.
   */
  async connect(to?: Endpoint): Promise<Duplex> {
    while (this.counts.own >= MAX_TUNNELS && !this.ended) {
      await new Promise<void>((resolve) => this.waitingForSlot.push(resolve));
    }
    const id = this.side === 'host' ? ++this.lastId : --this.lastId;
    this.send({ type: 'tunnel', id, action: 'open', to });
    const tunnel = this.add(id, 'own');
    return this.ended ? tunnel.destroy() : tunnel;
  }

  /** Throws if the peer breaks the protocol. */
  receive(message: TunnelMessage, body: Buffer): void {
    if (this.unflushed > MAX_UNFLUSHED) throw new Error('it does not read what it is sent');
    const tunnel = this.open.get(message.id);
    if (message.action !== 'open') {
      if (!tunnel) throw new Error('it used a tunnel that is not open');
      return tunnel.receive(message, body);
    }
    if (tunnel || message.id < 0 !== (this.side === 'host')) throw new Error("it took a tunnel's number twice");
    if (this.counts.peer >= MAX_TUNNELS) throw new Error('it opened too many tunnels');
    this.onTunnel(this.add(message.id, 'peer'), message.to);
  }

  /** Destroys all tunnels. Call it when the link is gone. */
  end(): void {
    this.ended = true;
    for (const tunnel of this.open.values()) tunnel.destroy();
    for (const wake of this.waitingForSlot.splice(0)) wake();
  }

  private add(id: number, opener: 'own' | 'peer'): Tunnel {
    const tunnel = new Tunnel(id, {
      send: (message, body) => this.send(message, body),
      hasRoom: (retry) => {
        if (this.unflushed >= LINK_SHARE) this.waitingForLink.add(retry);
        return this.unflushed < LINK_SHARE;
      },
      release: (retry) => {
        this.open.delete(id);
        this.waitingForLink.delete(retry);
        this.counts[opener] -= 1;
        if (opener === 'own') this.waitingForSlot.shift()?.();
      },
    });
    this.open.set(id, tunnel);
    this.counts[opener] += 1;
    return tunnel;
  }

  private send(message: TunnelMessage, body?: Buffer): void {
    if (this.ended) return;
    const cost = costOf(body);
    this.unflushed += cost;
    this.sendFrame(message, body ? [body] : [], () => {
      this.unflushed -= cost;
      // A tunnel that must wait again goes to the back, so all get their turn.
      for (const retry of this.waitingForLink) {
        if (this.unflushed >= LINK_SHARE) break;
        this.waitingForLink.delete(retry);
        retry();
      }
    });
  }
}

interface TunnelLink {
  send(message: TunnelMessage, body?: Buffer): void;
  /** Whether the link takes more data now. If not, `retry` is called when it may. */
  hasRoom(retry: () => void): boolean;
  release(retry: () => void): void;
}

class Tunnel extends Duplex {
  private credit = WINDOW_BYTES;
  private received = 0;
  private unsent: { bytes: Buffer; done(): void } | undefined;
  private peer: 'open' | 'ended' | 'closed' = 'open';
  private saidClose = false;

  constructor(
    private readonly id: number,
    private readonly link: TunnelLink,
  ) {
    super({ readableHighWaterMark: MIN_COST });
    // Users of a tunnel act on `close`, which follows any error.
    this.on('error', () => undefined);
  }

  receive(message: TunnelMessage, body: Buffer): void {
    if (this.peer === 'closed') throw new Error('it used a tunnel that it had closed');
    if (message.action === 'credit') {
      this.credit += message.bytes;
      if (this.credit > WINDOW_BYTES) throw new Error('it acknowledged data that was never sent');
      return this.pump();
    }
    if (message.action === 'close') return this.closeFromPeer();
    if (this.peer === 'ended') throw new Error('it sent data after the end of a tunnel');
    if (message.action === 'end') {
      this.peer = 'ended';
      return void this.push(null);
    }
    this.received += costOf(body);
    if (body.length === 0 || this.received > WINDOW_BYTES) throw new Error('it sent more into a tunnel than it may');
    // Copies the body, which would otherwise keep its whole frame in memory, including a head of any size.
    if (!this.destroyed) this.push(Buffer.alloc(body.length, body));
  }

  override _read(): void {
    if (this.received < WINDOW_BYTES / 4 || this.peer !== 'open') return;
    const bytes = this.received;
    this.received = 0;
    this.link.send({ type: 'tunnel', id: this.id, action: 'credit', bytes });
  }

  override _write(bytes: Buffer, _encoding: string, done: () => void): void {
    this.unsent = { bytes, done };
    this.pump();
  }

  override _final(done: () => void): void {
    this.link.send({ type: 'tunnel', id: this.id, action: 'end' });
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.unsent = undefined;
    this.saidClose = true;
    this.link.send({ type: 'tunnel', id: this.id, action: 'close' });
    if (this.peer === 'closed') this.link.release(this.pump);
    done(error);
  }

  /** Data that arrived before the peer's `end` is still delivered. */
  private closeFromPeer(): void {
    const draining = this.peer === 'ended' && !this.readableEnded;
    this.peer = 'closed';
    if (this.saidClose) this.link.release(this.pump);
    else if (draining) this.once('end', () => this.destroy());
    else this.destroy();
  }

  private readonly pump = (): void => {
    while (this.unsent && this.peer !== 'closed' && this.credit >= MIN_COST && this.link.hasRoom(this.pump)) {
      const { unsent } = this;
      const piece = unsent.bytes.subarray(0, Math.min(CHUNK_BYTES, this.credit));
      unsent.bytes = unsent.bytes.subarray(piece.length);
      if (unsent.bytes.length === 0) this.unsent = undefined;
      if (piece.length > 0) {
        this.credit -= costOf(piece);
        this.link.send({ type: 'tunnel', id: this.id, action: 'data' }, piece);
      }
      if (unsent.bytes.length === 0) unsent.done();
    }
  };
}

function costOf(body: Buffer | undefined): number {
  return Math.max(body?.length ?? 0, MIN_COST);
}
