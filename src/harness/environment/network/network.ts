import type { Duplex } from 'node:stream';
import { setTimeout as delay } from 'node:timers/promises';
import { readSystemStore, userCertificates } from '../../../base/files/certificates';
import { Problem } from '../../../base/problem';
import type { Endpoint, Sandbox, SandboxNetwork, PortRelay } from '../../../sandbox/sandbox';
import type { BodyOf, Envelope, EventBody, EventOf, SessionEvent, SessionUpdate } from '../../protocol/events';
import type { ConsentQuestion } from '../../protocol/questions';
import type { Workspace } from '../../workspace/state/workspace';
import { Gateway } from './gateway';
import { authorityOf, isLoopback, parseHostRule, warningAbout, type HostRule } from '../../../base/network/hosts';
import { Previews } from './previews';
import type { Refusal } from './proxy';
import { systemDialer, type Purpose, type Route } from './route';
import { upstreamFor, type ProxySetting } from '../../../base/network/upstream-proxy';

const MAX_NOTES_PER_TURN = 20;
const SLOW_ANSWER_MS = 10_000;

/** What the network needs from its session. */
export interface NetworkContext {
  workspace: Workspace;
  consents: HostConsents;
  /** The user's environment variables. */
  env: NodeJS.ProcessEnv;
  proxy?: () => ProxySetting;
  /** Appends under the session's lock, which it takes if no turn holds it. */
  record(body: EventBody): Promise<Envelope>;
  show(update: SessionUpdate): void;
  /** Keeps the sandbox from stopping as idle until the returned function is called. */
  keepAwake(): () => void;
}

interface HostConsents {
  /** The grants among the question's items that the user allows. */
  obtain(question: ConsentQuestion, signal: AbortSignal): Promise<Set<string>>;
}

/** What the user has agreed to let the sandbox reach, and the ports that its services take. */
interface NetworkPlan {
  allowHosts: string[];
  forward: number[];
  services?: ServiceAddresses;
}

export interface ServiceAddresses {
  hostNames: string[];
  ports: number[];
  relays: PortRelay[];
}

/** All traffic into and out of a session's sandbox: the proxy and forwarded ports outwards, and previews inwards. */
export class Network {
  /** The ports that listen in the sandbox, other than those of its services. */
  ports: number[] = [];
  /** The hosts that permission rules deny. */
  denied: HostRule[] = [];
  private rules: HostRule[] = [];
  private forwards: Endpoint[] = [];
  private services: ServiceAddresses | undefined;
  private publicScopes = 0;
  private guest: { network: SandboxNetwork; gateway: Gateway } | undefined;
  private openQuestion: EventOf<'consent_requested'> | undefined;
  private readonly told = new Map<string, Promise<unknown>>();
  private readonly questions: HostQuestions;
  private readonly connections: ConnectionLog;
  private readonly previews = new Previews((port) => this.connectPreview(port));

  constructor(
    private readonly context: NetworkContext,
    private readonly warn: (text: string) => void,
  ) {
    this.questions = new HostQuestions(context.consents);
    this.connections = new ConnectionLog((event) => context.record(event));
    context.workspace.log.onEvent((event) => this.followQuestions(event));
  }

  /** Call at the start of each turn, with what the user has agreed to. `signal` is the turn's. */
  async prepare(plan: NetworkPlan, signal: AbortSignal): Promise<void> {
    void readSystemStore(); // On macOS and Windows that can take as long as the sandbox's start.
    this.rules = plan.allowHosts.map(parseHostRule);
    const before = this.forwards;
    this.forwards = forwardsOf(plan.forward, this.rules);
    this.services = plan.services;
    this.questions.beginTurn(signal);
    this.told.clear();
    for (const warning of warningsAbout(plan.forward, this.rules)) this.warn(warning);
    // A guest that fails here is replaced, and the next one gets its forwards from `attach`.
    if (this.guest && before.length + this.forwards.length > 0)
      await this.forward(this.guest.network).catch(() => undefined);
  }

  /** Gives a new guest its proxy, with the variables that name it, and its forwards. */
  async attach({ network }: Sandbox): Promise<void> {
    const { env, proxy } = this.context;
    const certificates = await userCertificates(env, this.warn);
    const gateway = new Gateway({
      dialer: systemDialer,
      certificates,
      rules: () => this.rules,
      denied: () => this.denied,
      forwards: () => this.forwards,
      publicAccess: () => this.publicScopes > 0,
      consent: (to, { ask, addresses }) =>
        this.questions.allows(questionAbout(to, addresses), { ask, gone: network.gone }),
      upstream: (to, scheme) => upstreamFor(to, scheme, env, proxy?.()),
      log: (connection) => this.connections.add(connection),
      tell: (text) => this.tell(text),
    });
    this.guest = { network, gateway };
    network.gone.addEventListener('abort', () => {
      void gateway.close();
      if (this.guest?.network === network) this.showPorts([]);
    });
    const { hostNames = [], ports: ofServices = [], relays = [] } = this.services ?? {};
    await network.open({
      hostNames,
      certificates: certificates.join(''),
      onConnection: (client, to) => gateway.accept(client, to),
      onPorts: (ports) => this.showPorts(ports.filter((port) => !ofServices.includes(port))),
    });
    if (this.forwards.length > 0) await this.forward(network);
    for (const { from, to } of relays.length > 0 ? await network.relay(relays) : [])
      this.warn(`The sandbox cannot listen on the published port ${from}. Reach that service on its own port, ${to}.`);
  }

  /** A connection for a tool on the host, under the same policy, questions and log as the sandbox's own. */
  reach(to: Endpoint, purpose: Purpose, signal: AbortSignal): Promise<Route | Refusal> {
    signal.throwIfAborted();
    const { guest } = this;
    if (!guest) throw new Error('the network was used before the sandbox was started');
    const client = { destroyed: false };
    return new Promise((resolve, reject) => {
      const stop = (): void => {
        client.destroyed = true;
        reject(signal.reason as Error);
      };
      signal.addEventListener('abort', stop);
      void guest.gateway
        .reach(to, purpose, client)
        .then(resolve, reject)
        .finally(() => signal.removeEventListener('abort', stop));
    });
  }

  /**
   * While `action` runs, the sandbox may reach public hosts without a question. Private addresses still need consent.
   * Connections that only this access allowed are closed when `action` ends.
   */
  async withPublicAccess<Result>(action: () => Promise<Result>): Promise<Result> {
    this.publicScopes += 1;
    try {
      return await action();
    } finally {
      if (--this.publicScopes === 0) this.guest?.gateway.endPublicAccess();
    }
  }

  /** Makes a port in the sandbox reachable on the user's loopback until the session is closed. */
  async preview(port: number): Promise<{ url: string }> {
    if (this.forwards.some((forward) => forward.port === port)) {
      const message = `Port ${port} in the sandbox already leads to your own machine.`;
      throw new Problem('usage', message, 'Preview another port, or stop forwarding this one.');
    }
    const { hostPort, isNew } = await this.previews.add(port);
    const url = `http://localhost:${hostPort}/`;
    if (isNew) await this.context.record({ type: 'preview_opened', port, hostPort });
    return { url };
  }

  /** Call once the guest is gone. */
  async close(): Promise<void> {
    await Promise.all([this.previews.close(), this.questions.settled(), this.guest?.gateway.close()]);
    await this.connections.close();
  }

  /** A page that is open in the user's browser counts as use of the sandbox. */
  private async connectPreview(port: number): Promise<Duplex | undefined> {
    const tunnel = await this.guest?.network.connect(port);
    return tunnel?.destroyed === false ? tunnel.once('close', this.context.keepAwake()) : undefined;
  }

  private async forward(network: SandboxNetwork): Promise<void> {
    for (const taken of await network.forward(this.forwards)) {
      this.warn(`The sandbox cannot listen at ${authorityOf(taken)}, so that does not lead to your machine.`);
    }
  }

  private async tell(text: string): Promise<void> {
    if (!this.told.has(text) && this.told.size < MAX_NOTES_PER_TURN) {
      const note = this.context.record({ type: 'note', source: 'network', text });
      // If the note cannot be logged now, the next refusal tries again. The 403 response has the same text anyway.
      this.told.set(
        text,
        note.catch(() => this.told.delete(text)),
      );
    }
    await this.told.get(text);
  }

  private showPorts(ports: number[]): void {
    if (ports.join() === this.ports.join()) return;
    this.ports = ports;
    this.context.show({ type: 'ports', ports });
  }

  /** Pauses commands' timeouts while a question about a host is open, and tells the model if a yes came late. */
  private followQuestions(event: SessionEvent): void {
    const asked = this.openQuestion;
    if (event.type === 'consent_requested' && event.kind === 'host') this.openQuestion = event;
    else if (event.type === 'consent_answered' && event.request === asked?.id) {
      this.openQuestion = undefined;
      if (
        event.choice !== 'deny' &&
        event.at - asked.at > SLOW_ANSWER_MS &&
        this.guest?.network.gone.aborted === false
      ) {
        void this.tell(`"${asked.question}" The user has now said yes. If a command gave up waiting, run it again.`);
      }
    } else return;
    this.guest?.network.holdTimeouts(this.openQuestion !== undefined).catch(() => undefined);
  }
}

/** Clients bypass the proxy for loopback, so an allowed loopback address gets a listener of its own in the sandbox. */
function forwardsOf(ports: number[], rules: HostRule[]): Endpoint[] {
  const allowed = rules.flatMap(({ host, port }) =>
    port !== undefined && isLoopback(host) && !ports.includes(port) ? [{ host, port }] : [],
  );
  return [...ports.map((port) => ({ host: 'localhost', port })), ...allowed];
}

function warningsAbout(ports: number[], rules: HostRule[]): string[] {
  const unreachable = rules.filter(
    ({ host, port }) => host === 'localhost' || (port === undefined && ['127.0.0.1', '::1'].includes(host)),
  );
  return [
    ...ports.map(
      (port) => `The sandbox can reach port ${port} on your machine. You cannot review what it writes there.`,
    ),
    ...unreachable.map(
      ({ host, port }) =>
        `In the sandbox, ${host} is the sandbox itself. To reach your machine, allow 127.0.0.1:${port ?? 'PORT'}.`,
    ),
  ];
}

/** A program that tries host after host must not bury the user in questions. */
const MAX_REFUSALS_PER_TURN = 20;
const MAX_WAITING = 50;

/**
 * Asks the user about hosts. Connections to the same host and port share one question, which stays open even if the
 * connecting program gives up.
 */
export class HostQuestions {
  private readonly waiting = new Map<string, Promise<boolean>>();
  private readonly refused = new Set<string>();
  private turn: AbortSignal | undefined;

  constructor(private readonly consents: HostConsents) {}

  /** Stopping the turn withdraws its questions. */
  beginTurn(signal: AbortSignal): void {
    this.turn = signal;
    this.refused.clear();
  }

  /** Whether the user allows all that the question asks. `gone` aborts when the guest ends, which withdraws the question. */
  allows(question: ConsentQuestion, { ask, gone }: { ask: boolean; gone: AbortSignal }): Promise<boolean> {
    const key = question.items
      .map(({ grant }) => grant)
      .sort()
      .join();
    const shared = ask ? this.waiting.get(key) : undefined;
    if (shared) return shared;
    if (!ask || this.refused.size >= MAX_REFUSALS_PER_TURN || this.waiting.size >= MAX_WAITING) {
      // An aborted signal makes `obtain` use the earlier answers only, without asking the user.
      return this.obtain(question, AbortSignal.abort());
    }
    const answer = this.obtain(question, AbortSignal.any(this.turn?.aborted === false ? [gone, this.turn] : [gone]))
      .then((allowed) => {
        if (!allowed) this.refused.add(key);
        return allowed;
      })
      .finally(() => this.waiting.delete(key));
    this.waiting.set(key, answer);
    return answer;
  }

  async settled(): Promise<void> {
    await Promise.allSettled(this.waiting.values());
  }

  private async obtain(question: ConsentQuestion, signal: AbortSignal): Promise<boolean> {
    try {
      return (await this.consents.obtain(question, signal)).size === question.items.length;
    } catch (error) {
      if (signal.aborted) return false;
      throw error;
    }
  }
}

/** Asks about a host or, if they are given, about the private addresses that it resolves to. */
export function questionAbout(to: Endpoint, addresses?: string[]): ConsentQuestion {
  const names = (addresses ?? [to.host]).map((host) => authorityOf({ host, port: to.port }));
  return {
    kind: 'host',
    question: `Let the sandbox reach ${authorityOf(to)}${addresses ? ` at ${addresses.join(', ')}` : ''}?`,
    items: names.map((name) => ({
      grant: `host ${name}`,
      text: `Connect to ${name}${warningAbout(name) ?? ', and send it anything in the sandbox'}`,
    })),
    choices: ['once', 'project', 'always', 'deny'],
  };
}

type Connection = BodyOf<'connection'>;

/** A flood of connections must not fill the disk. Past this many in a second, similar connections share an event. */
const EVENTS_PER_SECOND = 100;
const OTHERS = { host: '(others)', port: 0 };

/** Writes connections to the log. While another process holds the session's lock, they wait in memory. */
export class ConnectionLog {
  private readonly pending: Connection[] = [];
  private readonly closing = new AbortController();
  private writing: Promise<void> | undefined;
  private second = { start: 0, events: 0 };

  constructor(private readonly record: (event: Connection) => Promise<unknown>) {}

  add(connection: Omit<Connection, 'type'>): void {
    const event: Connection = { type: 'connection', ...connection };
    if (this.pending.length < EVENTS_PER_SECOND || !this.merge(event)) {
      const crowded = this.pending.length >= 2 * EVENTS_PER_SECOND;
      if (!crowded) this.pending.push(event);
      else if (!this.merge({ ...event, ...OTHERS })) this.pending.push({ ...event, ...OTHERS });
    }
    this.writing ??= this.write();
  }

  /** Makes a last attempt to write what is left. */
  async close(): Promise<void> {
    this.closing.abort();
    await this.writing;
  }

  private merge({ host, port, verdict, open, sent, received }: Connection): boolean {
    const like = this.pending.findLast(
      (other) => other.host === host && other.port === port && other.verdict === verdict && other.open === open,
    );
    if (!like) return false;
    Object.assign(like, { count: (like.count ?? 1) + 1, sent: like.sent + sent, received: like.received + received });
    return true;
  }

  private async write(): Promise<void> {
    const { signal } = this.closing;
    const pause = (): Promise<void> => delay(1000, undefined, { signal, ref: false }).catch(() => undefined);
    for (let event = this.pending.shift(); event; event = this.pending.shift()) {
      if (Date.now() - this.second.start > 1000) this.second = { start: Date.now(), events: 0 };
      const isLastAttempt = signal.aborted;
      try {
        await this.record(event);
        if (++this.second.events >= EVENTS_PER_SECOND) await pause();
      } catch {
        this.pending.unshift(event);
        if (isLastAttempt) break;
        await pause();
      }
    }
    this.writing = undefined;
  }
}
