import { INTERRUPTED, type SessionEvent } from '../../protocol/events';

/** The turn of a process that died is closed by the next one, maybe days later. That time was not spent in the turn. */
export function backdated(events: readonly SessionEvent[]): SessionEvent[] {
  const dated = [...events];
  events.forEach((event, last) => {
    if (event.type !== 'turn_ended' || event.problem?.code !== INTERRUPTED) return;
    const alive = events.findLastIndex((each, index) => index < last && !closesAfterDeath(each));
    const at = events[alive]?.at ?? event.at;
    events.slice(alive + 1, last + 1).forEach((late, index) => (dated[alive + 1 + index] = { ...late, at }));
  });
  return dated;
}

function closesAfterDeath(event: SessionEvent): boolean {
  switch (event.type) {
    case 'tool_result':
      return event.status === 'interrupted' || event.status === 'not_run';
    case 'consent_answered':
      return event.by === 'withdrawn';
    case 'question_closed':
      return event.answer === undefined;
    case 'agent_ended':
      return event.outcome === 'interrupted';
    default:
      return event.type === 'notice' || event.type === 'accepted' || event.type === 'accept_undone';
  }
}
