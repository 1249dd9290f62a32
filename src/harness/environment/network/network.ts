import type { Duplex } from 'node:stream';
import { Problem } from '../../../base/problem';
import type { Endpoint, Sandbox, SandboxNetwork } from '../../../sandbox/sandbox';
import type { EventOf, SessionEvent } from '../../protocol/events';
import type { EnvironmentContext } from '../context';
import type { Plan } from '../plan';
import { authorityOf, isLoopback } from './addresses';
import { ConnectionLog } from './connection-log';
import { systemWires } from './dial';
import type { Gateway } from './gateway';
import { HostQuestions } from './host-questions';
import { parseHostRule, type HostRule } from './host-rules';
import { Previews } from './previews';
import type { Refusal } from './proxy';
import type { Purpose, Route } from './route';
import { upstreamFor, userCertificates } from './upstream-proxy';

const MAX_NOTES_PER_TURN = 20;
const SLOW_ANSWER_MS = 10_000;

/** All of a session's traffic across the sandbox's wall: the proxy and forwards outwards, and previews inwards. */
export class Network {
  /** The ports that listen in the sandbox, other than those of its services. */
  ports: number[] = [];
  /** The hosts that permission rules deny. */
  denied: HostRule[] = [];
  private rules: HostRule[] = [];
  private forwards: Endpoint[] = [];
  private servicePorts: (number | undefined)[] = [];
  private publicScopes = 0;
  private guest: { network: SandboxNetwork; gateway: Gateway } | undefined;
  private openQuestion: EventOf<'consent_requested'> | undefined;
  private readonly told = new Map<string, Promise<unknown>>();
  private readonly questions: HostQuestions;
  private readonly connections: ConnectionLog;
  private readonly previews = new Previews((port) => this.connectPreview(port));

  constructor(
    private readonly context: EnvironmentContext,
    private readonly warn: (text: string) => void,
  ) {
    this.questions = new HostQuestions(context.consents);
    this.connections = new ConnectionLog((event) => context.record(event));
    context.workspace.log.onEvent((event) => this.followQuestions(event));
  }

  /** Call at the start of each turn, with what the user has agreed to. `signal` is the turn's. */
  async prepare(plan: Pick<Plan, 'allowHosts' | 'forward' | 'services'>, signal: AbortSignal): Promise<void> {
    this.rules = plan.allowHosts.map(parseHostRule);
    const before = this.forwards;
    this.forwards = forwardsOf(plan.forward, this.rules);
    this.servicePorts = Object.values(plan.services).map(({ port }) => port);
    this.questions.beginTurn(signal);
    this.told.clear();
    for (const warning of warningsAbout(plan.forward, this.rules)) this.warn(warning);
    // A guest that fails here is replaced, and the next one is equipped.
    if (this.guest && before.length + this.forwards.length > 0)
      await this.forward(this.guest.network).catch(() => undefined);
  }

  /** Gives a new guest its proxy, with the variables that name it, and its forwards. */
  async equip({ network }: Sandbox): Promise<void> {
    const { env, proxy } = this.context;
    const [{ Gateway }, certificates] = await Promise.all([import('./gateway'), userCertificates(env, this.warn)]);
    const gateway = new Gateway({
      wires: systemWires,
      certificates,
      rules: () => this.rules,
      denied: () => this.denied,
      forwards: () => this.forwards,
      publicAccess: () => this.publicScopes > 0,
      consent: (to, { ask }) => this.questions.allows(to, { ask, gone: network.gone }),
      upstream: (to, scheme) => upstreamFor(to, scheme, env, proxy?.()),
      log: (connection) => this.connections.add(connection),
      tell: (text) => this.tell(text),
    });
    this.guest = { network, gateway };
    network.gone.addEventListener('abort', () => {
      void gateway.close();
      if (this.guest?.network === network) this.showPorts([]);
    });
    await network.open({
      certificates: certificates.join(''),
      onConnection: (client, to) => gateway.accept(client, to),
      onPorts: (ports) => this.showPorts(ports.filter((port) => !this.servicePorts.includes(port))),
    });
    if (this.forwards.length > 0) await this.forward(network);
  }

  /** A connection for a tool on the host, under the same policy, questions and log as the sandbox's own. */
  reach(to: Endpoint, purpose: Purpose, signal: AbortSignal): Promise<Route | Refusal> {
    signal.throwIfAborted();
    const { guest } = this;
    if (!guest) throw new Error('The sandbox has not been equipped.');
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

  /** While `action` runs, public hosts need no question. Private addresses still do. Its connections end with it. */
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
      // The client's 403 says the same, so a note that cannot be written now is left for the next refusal.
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

  /** A command does not time out while the user thinks. A client with a clock of its own still may. */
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
    ...ports.map((port) => `The sandbox can reach port ${port} on your machine. What it writes there escapes review.`),
    ...unreachable.map(
      ({ host, port }) =>
        `In the sandbox, ${host} is the sandbox itself. To reach your machine, allow 127.0.0.1:${port ?? 'PORT'}.`,
    ),
  ];
}
