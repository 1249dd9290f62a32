import { messageOf, Problem } from '../../../base/problem';
import { closeOpenCalls } from '../../agent/loop/run-calls';
import { ToolRefusal } from '../../agent/tool';
import type { TurnContext } from '../../agent/turn';
import type { EventOf } from '../../protocol/events';
import type { AgentKind, AgentOutcome } from '../../protocol/sessions';
import { addToStoreSize } from '../../store/disk-space';
import type { EventLog } from '../../store/event-log';
import { stateOf } from '../../workspace/state/workspace';
import type { Role } from '../roles/roles';
import { activityOf } from './activity';
import { createChildLog } from './child-log';
import { conclude, NOTE_SOURCE } from './conclude';
import { runChild, type ChildServices } from './run-child';

const MAX_AT_ONCE = 4;
const MAX_PER_TURN = 20;
/** The parent can work around these. Any other failure, such as a tripwire's, ends its turn too. */
const OWN_FAILURES = new Set<string>([
  'provider_failed',
  'sandbox_failed',
  'limit',
  'config',
  'no_key',
  'key_rejected',
]);

export interface Assignment {
  callId: string;
  task: string;
  kind: AgentKind;
  role: Role | undefined;
  background: boolean;
}

export interface Report {
  outcome: AgentOutcome;
  text: string;
}

interface Running {
  log: EventLog;
  stop: AbortController;
  listens: boolean;
  /** Never rejects. */
  ended?: Promise<Report>;
}

/** The subagents of one turn. */
export class Subagents {
  private readonly running = new Map<string, Running>();
  private count = 0;
  private failure: { error: unknown } | undefined;

  constructor(private readonly session: ChildServices) {}

  get ids(): string[] {
    return [...this.running.keys()];
  }

  start(parent: TurnContext, assignment: Assignment): { agentId: string; ended: Promise<Report> } {
    const { callId, task, kind, role } = assignment;
    if (this.count === MAX_PER_TURN) throw new ToolRefusal(`A turn has at most ${MAX_PER_TURN} subagents.`);
    if (this.running.size === MAX_AT_ONCE)
      throw new ToolRefusal(`At most ${MAX_AT_ONCE} subagents run at once. Start this one when another has ended.`);
    this.count += 1;
    const { log: parentLog } = parent;
    const agentId = `a${parentLog.all.filter(({ type }) => type === 'agent_started').length + 1}`;
    const { step } = stateOf(parent);
    const started = parentLog.append({ type: 'agent_started', agentId, callId, step, kind, role: role?.name, task });
    const log = createChildLog(parentLog, parent.blobs, agentId, kind === 'fork');
    log.append({ type: 'user_message', content: [{ type: 'text', text: task }] });
    log.onEvent((event) => {
      const lines = activityOf(event, (text) => this.session.environment.secrets.redactor.redact(text));
      if (lines.length > 0) parentLog.append({ type: 'agent_activity', agentId, lines });
    });
    const entry: Running = { log, stop: new AbortController(), listens: true };
    this.running.set(agentId, entry);
    entry.ended = this.conduct(parent, assignment, started, entry)
      .catch((error: unknown): Report => {
        this.failure ??= { error };
        return { outcome: 'failed', text: messageOf(error) };
      })
      .finally(() => {
        log.endWriting();
        this.running.delete(agentId);
      });
    return { agentId, ended: entry.ended };
  }

  message(agentId: string, text: string): void {
    const { log, listens } = this.find(agentId);
    if (!listens) throw new ToolRefusal(`Subagent ${agentId} has finished, and did not get the message.`);
    log.append({ type: 'user_message', content: [{ type: 'text', text }] });
  }

  async stop(agentId: string, reason: string): Promise<void> {
    const { stop, ended } = this.find(agentId);
    stop.abort(new Error(reason));
    await ended;
  }

  /** Resolves when these have ended, or as soon as the user writes. */
  async wait(ids: string[]): Promise<void> {
    let unsubscribe = (): void => undefined;
    const message = new Promise<void>((resolve) => {
      unsubscribe = this.session.workspace.log.onEvent(({ type }) => type === 'user_message' && resolve());
    });
    const endings = ids.flatMap((id) => this.running.get(id)?.ended ?? []);
    await Promise.race([Promise.all(endings), message]).finally(unsubscribe);
  }

  /** Throws what one of them ran into, if that must end the turn. */
  requireWell(): void {
    if (this.failure) throw this.failure.error;
  }

  async stopAll(): Promise<void> {
    await Promise.all(this.ids.map((id) => this.stop(id, 'The turn ended.')));
  }

  private failTurn(error: unknown): void {
    this.failure ??= { error };
    for (const { stop } of this.running.values()) stop.abort(new Error('The turn failed.'));
  }

  private find(agentId: string): Running {
    const entry = this.running.get(agentId);
    if (entry) return entry;
    throw new ToolRefusal(`No subagent of that id is running. Running: ${this.ids.join(', ') || 'none'}.`);
  }

  private async conduct(
    parent: TurnContext,
    { kind, role, background }: Assignment,
    started: EventOf<'agent_started'>,
    entry: Running,
  ): Promise<Report> {
    const { log } = entry;
    const signal = AbortSignal.any([parent.signal, entry.stop.signal]);
    const onLastWord = (): void => void (entry.listens = false);
    let ending: { outcome: 'done' | 'stopped' | 'failed'; cause?: string } = { outcome: 'done' };
    try {
      await runChild(this.session, parent, {
        agentId: started.agentId,
        kind,
        role,
        log,
        signal,
        onLastWord,
      });
    } catch (error) {
      ending = { outcome: signal.aborted ? 'stopped' : 'failed', cause: messageOf(signal.reason ?? error) };
      if (!signal.aborted && !(error instanceof Problem && OWN_FAILURES.has(error.code))) this.failTurn(error);
    }
    onLastWord();
    closeOpenCalls(log, ending.cause ?? 'The subagent ended.');
    log.append({ type: 'turn_ended', outcome: ending.outcome });
    addToStoreSize(this.session.workspace.home, log.size);
    const { outcome, text, failure } = await conclude(this.session, parent.features, started, log, ending);
    if (failure) this.failTurn(failure.error);
    if (background) parent.log.append({ type: 'note', source: NOTE_SOURCE, text });
    return { outcome, text };
  }
}
