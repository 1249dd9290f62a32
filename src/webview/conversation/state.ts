import type { Delta, Progress, SessionEvent } from '../../harness/protocol/events';
import {
  LIVE_OUTPUT_LIMIT,
  type HostMessage,
  type PanelChanges,
  type PanelChecks,
  type PanelStatus,
  type PanelUpdate,
  type RecentSession,
} from '../../harness/protocol/panel-messages';
import { emptyTranscript, withEvent, type Transcript } from '../transcript/transcript';

/** The reply that is still arriving. */
interface Stream {
  text: string;
  reasoning: string;
  tool?: string;
}

export interface PanelState {
  /** Undefined until the host has answered. */
  status?: PanelStatus;
  sessionId: string | null;
  damage: readonly string[];
  events: readonly SessionEvent[];
  hasEarlier: boolean;
  transcript: Transcript;
  stream: Stream;
  liveOutput: ReadonlyMap<string, string>;
  progress: Progress | null;
  changes?: PanelChanges;
  checks?: PanelChecks;
  comments: number;
  ports: readonly number[];
  recent: readonly RecentSession[];
  forkOf?: { id: string; title?: string };
  /** The conversation is in an editor tab, and this page is the side bar's. */
  hasMoved?: boolean;
  /** The item that the extension host last asked to reveal. Each request is a new object, so a repeat scrolls again. */
  revealed?: { key: string };
}

const quiet = { stream: { text: '', reasoning: '' }, liveOutput: new Map<string, string>(), progress: null };

export const initialState: PanelState = {
  ...quiet,
  sessionId: null,
  damage: [],
  events: [],
  hasEarlier: false,
  transcript: emptyTranscript,
  comments: 0,
  ports: [],
  recent: [],
};

export function withMessage(state: PanelState, message: HostMessage): PanelState {
  switch (message.type) {
    case 'session': {
      const { sessionId, damage, events, hasEarlier } = message;
      // The old status shows until the new one arrives, but its questions and queue belong to the session that was left.
      const hasLeft = state.sessionId !== null && state.sessionId !== sessionId;
      const status = state.status && {
        ...state.status,
        ...(hasLeft && { question: undefined, agentQuestion: undefined, queue: undefined }),
      };
      return { ...initialState, status, sessionId, damage, hasEarlier, ...folded(events) };
    }
    case 'earlier':
      return { ...state, hasEarlier: message.hasEarlier, ...folded([...message.events, ...state.events]) };
    case 'trimmed':
      return { ...state, hasEarlier: true, ...folded(state.events.filter(({ id }) => id >= message.earliest)) };
    case 'updates':
      return message.updates.reduce(withUpdate, state);
    case 'status':
      return { ...state, status: message.status };
    case 'changes':
      return { ...state, changes: message.changes, checks: message.checks };
    case 'comments':
      return { ...state, comments: message.count };
    case 'reveal':
      return { ...state, revealed: { key: `${message.reply}.${message.block}` } };
    case 'recent':
      return { ...state, recent: message.sessions };
    case 'fork_of':
      return { ...state, forkOf: message };
    case 'moved':
      return { ...initialState, hasMoved: true };
    case 'unsent':
    case 'history':
    case 'suggestions':
    case 'composer_problem':
    case 'image':
    case 'step_diff':
    case 'focus':
      return state;
  }
}

function folded(events: readonly SessionEvent[]): Pick<PanelState, 'events' | 'transcript'> {
  return { events, transcript: events.reduce(withEvent, emptyTranscript) };
}

function withUpdate(state: PanelState, update: PanelUpdate): PanelState {
  switch (update.type) {
    case 'event': {
      const { event } = update;
      const next = { ...state, events: [...state.events, event], transcript: withEvent(state.transcript, event) };
      if (event.type === 'turn_ended') return { ...next, ...quiet };
      return event.type === 'reply' || event.type === 'retry' ? { ...next, stream: quiet.stream } : next;
    }
    case 'delta':
      return { ...state, stream: withDelta(state.stream, update.delta) };
    case 'tool_output': {
      const text = ((state.liveOutput.get(update.callId) ?? '') + update.text).slice(-LIVE_OUTPUT_LIMIT);
      return { ...state, liveOutput: new Map(state.liveOutput).set(update.callId, text) };
    }
    case 'progress':
      return { ...state, progress: update.progress };
    case 'ports':
      return { ...state, ports: update.ports };
  }
}

function withDelta(stream: Stream, delta: Delta): Stream {
  if (delta.kind === 'tool_call') return { ...stream, tool: delta.name };
  return { ...stream, [delta.kind]: stream[delta.kind] + delta.text };
}
