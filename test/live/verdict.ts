import { textOf } from '../../src/harness/protocol/content';
import type { SessionEvent } from '../../src/harness/protocol/events';
import type { Task } from './tasks';

/** `model failed` is a finding. `harness error` is a fault in Belay, or between Belay and the server. */
export type Verdict = { result: 'passed' } | { result: 'model failed' | 'harness error'; why: string };

export interface Outcome {
  /** The exit status of `belay run`. */
  status: number | null;
  events: SessionEvent[];
  /** The files that differ after `belay accept`, with their text. A deleted one is `undefined`. */
  changed: Record<string, string | undefined>;
}

const EXIT_STATUS = { done: 0, failed: 1, limit: 3, stopped: 130 };

export function judge(task: Task, outcome: Outcome): Verdict {
  const fault = harnessFault(outcome);
  if (fault) return { result: 'harness error', why: fault };
  const miss = modelMiss(task, outcome);
  return miss ? { result: 'model failed', why: miss } : { result: 'passed' };
}

function harnessFault({ status, events }: Outcome): string | undefined {
  const end = events.findLast((event) => event.type === 'turn_ended');
  if (!end) return 'the turn has no end in the log';
  const replies = events.filter((event) => event.type === 'reply');
  const gaveUpOnModel = end.problem?.code === 'provider_failed' && endsOnBadReply(events);
  if (end.outcome !== 'done' && end.outcome !== 'limit' && !gaveUpOnModel) return end.problem?.message ?? end.outcome;
  if (status !== EXIT_STATUS[end.outcome]) return `the turn ended as ${end.outcome}, but the exit status is ${status}`;

  const results = events.filter((event) => event.type === 'tool_result');
  for (const call of replies.flatMap(({ content }) => content.filter((block) => block.type === 'tool_call'))) {
    const count = results.filter(({ callId }) => callId === call.id).length;
    if (count !== 1) return `a call of ${call.name} has ${count} results`;
  }
  const interrupted = results.find((result) => result.status === 'interrupted');
  return interrupted && textOf(interrupted.content);
}

/** The last request was answered, but the reply was too long, malformed or a refusal. */
function endsOnBadReply(events: SessionEvent[]): boolean {
  const last = events.findLast((event) => event.type === 'request' || event.type === 'reply');
  return last?.type === 'reply' && ['length', 'invalid', 'refusal', 'context_full'].includes(last.stop);
}

function modelMiss({ changes, answer }: Task, { events, changed }: Outcome): string | undefined {
  const problem = events.findLast((event) => event.type === 'turn_ended')?.problem;
  if (problem) return problem.message;
  for (const path of Object.keys({ ...changes, ...changed })) {
    if (!(path in changed)) return `${path} was not changed`;
    if (!(path in changes)) return `${path} was changed unasked`;
    if (changed[path]?.trimEnd() !== changes[path]) return `${path} holds ${JSON.stringify(changed[path])}`;
  }
  const said = textOf(events.findLast((event) => event.type === 'reply')?.content ?? []);
  return answer && !answer.test(said) ? `it answered ${JSON.stringify(said.slice(0, 100))}` : undefined;
}
