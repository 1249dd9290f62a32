import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { errorCode, messageOf } from '../../../base/problem';
import type { Endpoint } from '../../../sandbox/sandbox';
import { splice } from '../../../sandbox/splice';
import type { BodyOf } from '../../protocol/events';
import { authorityOf, canonicalHost } from './addresses';
import type { Wires } from './dial';
import { covers } from './host-rules';
import { judge, type PolicyParts } from './policy';
import { createProxy, type Refusal } from './proxy';
import { openRoute, type Purpose, type Route } from './route';
import type { Upstream } from './upstream-proxy';

/** A connection is logged when it closes. One that lasts longer than this is also logged while it is open. */
const LONG_LIVED_MS = 10_000;
const MAX_CONNECTING = 1024;

export interface GatewayParts extends Omit<PolicyParts, 'resolve'> {
  wires: Wires;
  certificates: string[];
  forwards(): Endpoint[];
  upstream(to: Endpoint, scheme: 'http' | 'https'): Upstream | undefined;
  log(connection: Omit<BodyOf<'connection'>, 'type'>): void;
  /** Tells the model, unless it has been told the same in this turn. */
  tell(text: string): Promise<void>;
}

/** The host's end of all that one guest sends out. */
export class Gateway {
  private readonly proxy = createProxy(
    (to, purpose, client) => this.reach(to, purpose, client),
    (to, name) => this.reportOtherHost(to, name),
  );
  private readonly sockets = new Map<Socket, Promise<void>>();
  private readonly openedForAll = new WeakSet<Socket>();
  private connecting = 0;

  constructor(private readonly parts: GatewayParts) {}

  /** Without an endpoint, the connection is for the proxy. */
  accept(client: Duplex, to: Endpoint | undefined): void {
    if (this.connecting >= MAX_CONNECTING) client.destroy();
    else if (to) void this.forward(client, to);
    else this.proxy(client);
  }

  /** Otherwise a process could keep a way out that was opened while no question was needed. */
  endPublicAccess(): void {
    for (const socket of this.sockets.keys()) if (this.openedForAll.has(socket)) socket.destroy();
  }

  /** Resolves when every open connection has been closed and handed to the log. */
  async close(): Promise<void> {
    for (const socket of this.sockets.keys()) socket.destroy();
    await Promise.all(this.sockets.values());
  }

  private async forward(client: Duplex, asked: Endpoint): Promise<void> {
    const to = this.parts.forwards().find(({ host, port }) => host === asked.host && port === asked.port);
    if (!to) return void client.destroy();
    this.connecting += 1;
    const socket = await this.parts.wires
      .dial(to.host === 'localhost' ? ['127.0.0.1', '::1'] : [to.host], to.port)
      .catch(() => undefined);
    this.connecting -= 1;
    if (socket) return splice(client, this.track(socket, to, 'forwarded'));
    this.parts.log({ ...to, verdict: 'failed', sent: 0, received: 0 });
    client.destroy();
  }

  /** Judges a connection, makes it and logs it. `client` is whatever waits for it. */
  async reach(to: Endpoint, purpose: Purpose, client: Pick<Duplex, 'destroyed'>): Promise<Route | Refusal> {
    const { wires, certificates } = this.parts;
    const name = authorityOf(to);
    this.connecting += 1;
    try {
      const forAll = this.parts.publicAccess() && !this.parts.rules().some((rule) => covers(rule, to));
      const judgement = await judge(to, { ...this.parts, resolve: (host) => wires.resolve(host) });
      if ('verdict' in judgement) {
        const text = `Belay blocked the connection to ${name}: ${judgement.reason}.`;
        this.parts.log({ ...to, verdict: judgement.verdict, sent: 0, received: 0 });
        await this.parts.tell(`${text} Do not look for a way around it. If the task needs it, tell the user.`);
        return { status: 403, text };
      }
      const upstream = this.parts.upstream(to, purpose === 'http' ? 'http' : 'https');
      const route = await openRoute(to, purpose, { ...judgement, upstream, certificates, wires });
      this.track(route.socket, to, 'allowed');
      if (forAll) this.openedForAll.add(route.socket);
      if (!client.destroyed && (!forAll || this.parts.publicAccess())) return route;
      route.socket.destroy();
      return { status: 502, text: `The connection to ${name} came too late.` };
    } catch (error) {
      this.parts.log({ ...to, verdict: 'failed', sent: 0, received: 0 });
      // A system error's own message may name the user's proxy.
      const cause = error instanceof AggregateError || (error instanceof Error && 'syscall' in error);
      return { status: 502, text: `Belay could not reach ${name}: ${cause ? errorCode(error) : messageOf(error)}.` };
    } finally {
      this.connecting -= 1;
    }
  }

  private reportOtherHost(to: Endpoint, name: string | undefined): void {
    const host = name === undefined ? undefined : canonicalHost(name);
    this.parts.log({ host: host ?? to.host, port: to.port, verdict: 'denied', sent: 0, received: 0 });
    const text = `Belay ended a connection to ${authorityOf(to)}: its TLS hello was not for that host.`;
    this.parts.tell(text).catch(() => undefined);
  }

  private track(socket: Socket, to: Endpoint, verdict: 'allowed' | 'forwarded'): Socket {
    const timer = setTimeout(() => this.parts.log({ ...to, verdict, open: true, sent: 0, received: 0 }), LONG_LIVED_MS);
    const closed = new Promise<void>((resolve) => {
      socket.once('close', () => {
        clearTimeout(timer);
        this.sockets.delete(socket);
        this.parts.log({ ...to, verdict, sent: socket.bytesWritten, received: socket.bytesRead });
        resolve();
      });
    });
    this.sockets.set(socket, closed);
    return socket;
  }
}
