import { verdictOf } from '../../protocol/checks';
import type { ToolCall } from '../../protocol/content';
import { isMainRequest, type SessionEvent } from '../../protocol/events';
import { shareOf, type Score } from '../../protocol/score';
import { argumentsOf } from '../../protocol/tools';

/** How many errors were followed by a success of the same thing. */
export function errorRecovery(events: readonly SessionEvent[]): Score['errorRecovery'] {
  const [calls, requests, checks] = [new Errors(), new Errors(), new Errors()];
  let asked: ToolCall[] = [];
  let turn = '';
  let isAsking = false;
  for (const event of events) {
    if (event.type === 'turn_started') turn = String(event.id);
    if (event.type === 'retry' || (event.type === 'turn_ended' && failsRequest(event.problem?.code, isAsking)))
      requests.fail(turn);
    if (['request', 'reply', 'turn_ended'].includes(event.type)) isAsking = isMainRequest(event);
    if (event.type === 'reply') {
      requests.succeed(turn);
      asked = event.content.filter((block) => block.type === 'tool_call');
    }
    if (event.type === 'checked' && event.scope === 'proposal') {
      if (verdictOf(event) === 'failed') checks.fail('');
      if (verdictOf(event) === 'passed') checks.succeed('');
    }
    const call = event.type === 'tool_result' && asked.find(({ id }) => id === event.callId);
    if (!call) continue;
    const subject = `${call.name} ${aimOf(call)}`;
    if (event.status === 'error') calls.fail(subject);
    if (event.status === 'ok') for (const mended of [subject, `${call.name} `]) calls.succeed(mended);
  }
  const total = (key: 'errors' | 'recovered'): number => calls.tally[key] + requests.tally[key] + checks.tally[key];
  const share = shareOf(total('recovered'), total('errors'));
  return { share, calls: calls.tally, requests: requests.tally, checks: checks.tally };
}

/** A server that lacks the model answers a request with what Belay reports as a fault of the config. */
function failsRequest(code: string | undefined, isAsking: boolean): boolean {
  return code === 'provider_failed' || code === 'key_rejected' || (code === 'config' && isAsking);
}

class Errors {
  readonly tally = { errors: 0, recovered: 0 };
  private readonly open = new Map<string, number>();

  fail(subject: string): void {
    this.tally.errors += 1;
    this.open.set(subject, (this.open.get(subject) ?? 0) + 1);
  }

  succeed(subject: string): void {
    this.tally.recovered += this.open.get(subject) ?? 0;
    this.open.delete(subject);
  }
}

/** A call's file, or the last program of its command. So a passing `ls` does not mend a failing test. */
function aimOf(call: ToolCall): string {
  const { path, command } = argumentsOf(call);
  if (typeof command !== 'string') return typeof path === 'string' ? path : '';
  const last = command.split(/&&|;|\n/).findLast((part) => part.trim() !== '') ?? '';
  return last.split(/\s/).find((word) => word !== '' && !word.includes('=')) ?? '';
}
