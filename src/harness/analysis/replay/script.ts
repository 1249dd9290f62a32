import type { HostRule } from '../../environment/network/hosts';
import type { EventOf, SessionEvent } from '../../protocol/events';
import type { ReplayPlace, ReplayReport } from '../../protocol/reports';
import { workspaceFold } from '../../workspace/state/folds';
import type { Action, Script, TurnFacts } from './actions';
import { callsOf, reasonNotToRun, titleOf, type RecordedCall } from './recorded-calls';
import { hookOf } from './recorded-hooks';

export interface Recording {
  /** Of every branch, in the order of time: a rewind leaves ignored files as its steps made them. */
  events: readonly SessionEvent[];
  subagentEvents(agentId: string): readonly SessionEvent[];
  allowedHosts: HostRule[];
}

const FOLLOWS_A_SCAN = new Set(['tool_started', 'trial_started', 'turn_ended', 'copy_updated']);
const ENDS_A_CALL = new Set(['tool_started', 'setup_started', 'trial_started', 'turn_ended']);

/** What a replay must do, and what it takes from the log instead. */
export function scriptOf(recording: Recording): Script & Pick<ReplayReport, 'fromRecording'> {
  const fromRecording: ReplayReport['fromRecording'] = [];
  const traffic = recording.events.filter((event) => event.type === 'connection');
  return { ...new LogReader({ ...recording, traffic, fromRecording }, recording.events).read(), fromRecording };
}

type Shared = Recording & Pick<ReplayReport, 'fromRecording'> & { traffic: EventOf<'connection'>[] };

/** Turns one log, the session's or a writer's, into actions. */
class LogReader {
  private readonly actions: Action[] = [];
  private readonly state = workspaceFold.initial();
  private readonly writers: EventOf<'agent_started'>[] = [];
  private facts: TurnFacts | undefined;
  /** Those of the last reply that have no result yet. */
  private calls: RecordedCall[] = [];
  /** What has run since the last checkpoint. */
  private ran: ReplayPlace | undefined;
  /** The next checkpoint holds the work of something that does not run again. */
  private adopts = false;
  private hasTerminal = false;

  constructor(
    private readonly shared: Shared,
    private readonly events: readonly SessionEvent[],
    private readonly agentId?: string,
  ) {}

  read(): Script {
    for (const [index, event] of this.events.entries()) {
      if (FOLLOWS_A_SCAN.has(event.type)) this.settle(event.at);
      const { mirror } = this.state;
      workspaceFold.apply(this.state, event);
      if (event.type === 'checkpoint') this.checkpoint(event, mirror);
      else this.take(event, index);
    }
    // What follows the last comparison, such as a hook, can no longer change the tree.
    const last = this.actions.findLastIndex(({ kind }) => kind === 'compare' || kind === 'merge');
    const rest = this.actions.slice(last + 1).filter(({ kind }) => kind === 'move');
    return { actions: [...this.actions.slice(0, last + 1), ...rest], tree: this.state.proposed };
  }

  private take(event: SessionEvent, index: number): void {
    const { actions, state } = this;
    const { at } = event;
    switch (event.type) {
      case 'settings':
        this.facts = { ...this.facts, settings: event.settings };
        break;
      case 'turn_started':
        if (this.facts) actions.push({ at, kind: 'turn', facts: (this.facts = { ...this.facts }) });
        break;
      case 'synced':
      case 'accepted':
      case 'accept_undone':
      case 'rewound':
        if (state.ignoreRules)
          actions.push({ at, kind: 'userFiles', base: state.base, ignoreRules: state.ignoreRules });
        if (event.type === 'rewound') actions.push({ at, kind: 'restart' });
        break;
      case 'copy_created':
        [this.ran, this.adopts] = [undefined, false];
        // A warm sandbox's copy is made before the first turn, when a replay cannot start one yet.
        actions.push({ at, kind: this.hasBegun ? 'newCopy' : 'move', tree: event.mirror });
        break;
      case 'copy_updated':
        actions.push({ at, kind: 'move', tree: event.mirror });
        break;
      case 'setup_started':
        this.setup(event);
        break;
      case 'reply':
        this.calls = callsOf(this.events, index);
        break;
      case 'tool_started':
        this.call(event, index);
        break;
      case 'tool_result':
        this.calls = this.calls.filter(({ call }) => call.id !== event.callId);
        break;
      case 'note':
        this.hasTerminal ||= event.source === 'terminal';
        if (event.endedJobs) actions.push({ at, kind: 'endJobs', jobs: event.endedJobs });
        break;
      case 'notice':
        this.notice(event);
        break;
      case 'agent_started':
        if (event.kind === 'writer') this.writer(event);
        break;
      case 'agent_ended':
        if (this.writers.some(({ agentId }) => agentId === event.agentId))
          actions.push({ at, kind: 'merge', agentId: event.agentId });
        break;
      default:
    }
  }

  /** A writer's log starts within its parent's turn. */
  private get hasBegun(): boolean {
    return this.agentId !== undefined || this.actions.some(({ kind }) => kind === 'turn');
  }

  private setup(event: EventOf<'setup_started'>): void {
    const { at, kind, command } = event;
    if (kind === 'packages') return void (this.facts && (this.facts.hadPackages = true));
    const place = this.placeOf(event, `setup: ${command}`);
    const ended = this.events.find((each) => each.type === 'setup_ended' && each.started === event.id);
    if (ended?.type !== 'setup_ended' || ['stopped', 'timed_out'].includes(ended.outcome))
      return this.adopt(place, 'it was interrupted');
    this.actions.push({ at, kind: 'setup', command });
    this.ran = place;
  }

  private call(event: EventOf<'tool_started'>, index: number): void {
    const { at } = event;
    const recorded = this.calls.find(({ call }) => call.id === event.callId);
    if (recorded) recorded.started = true;
    if (!recorded || event.readOnly) return;
    const { call, result } = recorded;
    const until = this.events.find(({ type }, later) => later > index && ENDS_A_CALL.has(type))?.at ?? Infinity;
    const traffic = this.shared.traffic.filter((connection) => connection.at > at && connection.at <= until);
    const reason = reasonNotToRun(recorded, traffic, this.shared.allowedHosts);
    const place = this.placeOf(event, titleOf(call));
    if (reason) return this.adopt(place, reason);
    if (result) this.actions.push({ at, kind: 'call', call, result, place });
    this.ran = place;
  }

  private notice(event: EventOf<'notice'>): void {
    if (event.image && this.facts) this.facts.image = event.image.name;
    const found = this.adopts ? undefined : hookOf(event, this.calls);
    if (!found) return;
    this.settle(event.at);
    this.actions.push({ at: event.at, kind: 'hook', ...found });
    // What a hook changes around a call is in that call's checkpoint.
    if (!found.hook.on.endsWith('Tool'))
      this.ran ??= this.placeOf(event, `${found.hook.on} hook: ${found.hook.command}`);
  }

  private writer(event: EventOf<'agent_started'>): void {
    const { at, agentId } = event;
    this.writers.push(event);
    const events = this.shared.subagentEvents(agentId);
    const reason = 'its log is not with this session';
    if (events.length === 0) this.shared.fromRecording.push({ ...this.placeOf(event, `subagent ${agentId}`), reason });
    else this.actions.push({ at, kind: 'writer', agentId, script: new LogReader(this.shared, events, agentId).read() });
  }

  private checkpoint(event: EventOf<'checkpoint'>, mirrorBefore: string): void {
    const { at, mirror } = event;
    const isMerge = this.writers.some(({ step, callId }) => step === event.step && callId === event.callId);
    if (isMerge && mirror === mirrorBefore) return;
    if (!this.ran && !this.adopts && this.hasTerminal)
      this.adopt(this.placeOf(event, "the sandbox's terminal"), 'what was typed there is not in the log');
    if (this.adopts) this.actions.push({ at, kind: 'move', tree: mirror });
    else this.compare(at, this.ran ?? this.placeOf(event, 'a change between calls'));
    [this.ran, this.adopts] = [undefined, false];
  }

  /** Setup and hooks leave no checkpoint when they change nothing. */
  private settle(at: number): void {
    if (this.ran && !this.state.unscannedCall && !this.adopts) this.compare(at, this.ran);
  }

  private compare(at: number, place: ReplayPlace): void {
    this.actions.push({ at, kind: 'compare', tree: this.state.mirror, place });
    this.ran = undefined;
  }

  private adopt(place: ReplayPlace, reason: string): void {
    this.shared.fromRecording.push({ ...place, reason });
    this.adopts = true;
  }

  private placeOf({ id }: SessionEvent, what: string): ReplayPlace {
    return { event: id, step: this.state.step, ...(this.agentId && { agentId: this.agentId }), what };
  }
}
