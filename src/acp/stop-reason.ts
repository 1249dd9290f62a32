import type { StopReason } from '@agentclientprotocol/sdk';
import type { BodyOf, SessionEvent } from '../harness/protocol/events';

/** None for a failure that the protocol has no word for, which goes to the client as an error. */
export function stopReasonOf(
  { outcome, problem }: BodyOf<'turn_ended'>,
  turn: readonly SessionEvent[],
): StopReason | undefined {
  if (outcome === 'stopped') return 'cancelled';
  if (outcome === 'limit') return problem?.extension?.measure === 'tokens' ? 'max_tokens' : 'max_turn_requests';
  if (outcome === 'done' || problem?.code === 'checks_failed' || problem?.code === 'not_checked') return 'end_turn';
  const stop = turn.findLast((event) => event.type === 'reply')?.stop;
  if (stop === 'refusal') return 'refusal';
  return stop === 'length' || stop === 'context_full' ? 'max_tokens' : undefined;
}
