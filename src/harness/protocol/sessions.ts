import * as z from 'zod';
import type { CostTotal } from './cost';
import type { SessionEvent } from './events';

/** `interrupted`: its process died during a turn. `damaged`: its log cannot be opened. */
export type SessionStatus = 'new' | 'running' | 'done' | 'stopped' | 'limit' | 'failed' | 'interrupted' | 'damaged';

export interface SessionSummary {
  id: string;
  root: string;
  /** The subfolder of `root` that the session was started in, such as `packages/api/`. */
  folder?: string;
  title: string;
  /** The id of the session that this one was forked from. */
  forkOf?: string;
  /** Set for one of several attempts. `sessions` has the ids of all, the one that ranks first at the front. */
  attempt?: {
    number: number;
    sessions: string[];
    /** When the user last accepted from it, or sent it alone a message. */
    chosenAt?: number;
    /** It has worked, or its files have changed, since the ranking. */
    hasChanged?: boolean;
  };
  model: string;
  status: SessionStatus;
  steps: number;
  /** Absent when the log is damaged, or records no request. */
  cost?: CostTotal;
  pendingFiles: number;
  createdAt: number;
  updatedAt: number;
}

export const MAX_TITLE_CHARACTERS = 100;

/** Makes a title one line, with no control characters. */
export function tidyTitle(text: string): string {
  return text.replace(/[\s\p{Cc}\p{Cs}]+/gu, ' ').trim();
}

const SHORT_TITLE_CHARACTERS = 50;
const COURTESY = /^(?:(?:hi|hello|hey|please|(?:can|could|would) you|i(?:'d| would) like you to),? )+(?=\w)/i;

/** A title for a session that starts with this message: its first sentence, cut after a word if it is long. */
export function shortTitle(message: string): string {
  const lines = message.trimStart().slice(0, 1000).split('\n').map(tidyTitle);
  const line = lines.find((each) => each !== '' && !each.startsWith('```')) ?? '';
  const request = line.replace(COURTESY, '');
  const text = request === line ? line.replace(/^#+ /, '') : request.charAt(0).toUpperCase() + request.slice(1);
  const [sentence = ''] = text.split(/(?<=^.{12,}[.?!]) (?=\p{Lu})/u);
  const whole = sentence.replace(/:$/, '');
  if (whole.length <= SHORT_TITLE_CHARACTERS) return whole;
  const space = whole.lastIndexOf(' ', SHORT_TITLE_CHARACTERS - 1);
  const letter = new Intl.Segmenter().segment(whole).containing(SHORT_TITLE_CHARACTERS - 1)?.index;
  return `${whole.slice(0, space > SHORT_TITLE_CHARACTERS / 2 ? space : letter).replace(/[,;:]$/, '')}…`;
}

const FORK_MARK = ' (fork)';

/** A fork's title until the user renames it. A fork from before the first message is named after its own. */
export function forkTitle(source: string): string {
  if (source === '' || source.endsWith(FORK_MARK)) return source;
  return tidyTitle(source.slice(0, MAX_TITLE_CHARACTERS - FORK_MARK.length)) + FORK_MARK;
}

/** A title for a narrow list, which would cut off a mark at the end. */
export function withForkMarkFirst(title: string): string {
  return title.endsWith(FORK_MARK) ? `Fork: ${title.slice(0, -FORK_MARK.length)}` : title;
}

/** The id of the session that these events' session was forked from, if any. */
export function forkSource(events: readonly SessionEvent[]): string | undefined {
  return events.filter((event) => event.type === 'rewound').findLast(({ forkOf }) => forkOf)?.forkOf;
}

/** Why a session cannot have this name, if it cannot. */
export function titleFault(text: string): string | undefined {
  const { length } = tidyTitle(text);
  if (length === 0) return 'The name is empty.';
  return length > MAX_TITLE_CHARACTERS ? `The name is longer than ${MAX_TITLE_CHARACTERS} characters.` : undefined;
}

/** The role name that means "no role": the usual agent, with all its tools. */
export const DEFAULT_ROLE = 'default';
/** The team name that means a single agent. */
export const NO_TEAM = 'none';

export const agentKindSchema = z.enum(['fresh', 'fork', 'writer']);
export const agentOutcomeSchema = z.enum(['done', 'stopped', 'failed', 'interrupted']);

export type AgentKind = z.infer<typeof agentKindSchema>;
export type AgentOutcome = z.infer<typeof agentOutcomeSchema>;

/** `Subagent a1 (explorer, fresh)` */
export function agentLabel({ agentId, role, kind }: { agentId: string; role?: string; kind: AgentKind }): string {
  return `Subagent ${agentId} (${role ? `${role}, ` : ''}${kind})`;
}
