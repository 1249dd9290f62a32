import type { EventBody, SessionUpdate } from '../../protocol/events';
import type { Redactor } from './redactor';

/** These are made of text that was redacted before, or are the model's own, and must stay exact to the byte. */
const EXACT_EVENTS = new Set(['session', 'settings', 'epoch', 'request', 'reply']);
/** Fields that Belay acts on. All others are text, so a new event is redacted without anyone thinking of it. */
const EXACT_FIELD =
  /^(type|kind|status|outcome|level|source|code|choices?|by|grant|paths?|branch|to|stamp|layouts|mediaType|id|\w+Id|hash|blob|base|proposed|mirror|ignoreRules)$/;

export function redactEvent<Body extends EventBody>(redactor: Redactor, body: Body): Body {
  return EXACT_EVENTS.has(body.type) ? body : redactFields(redactor, body);
}

/** Wraps a screen. Live output that could be the start of a secret waits for the next piece, or for its end. */
export function redactingScreen(
  redactor: Redactor,
  show: (update: SessionUpdate) => void,
): (update: SessionUpdate) => void {
  const waiting = new Map<string, Extract<SessionUpdate, { text: string }>>();
  const release = (stream: string): void => {
    const rest = waiting.get(stream);
    waiting.delete(stream);
    if (rest?.text) show({ ...rest, text: redactor.redact(rest.text) });
  };
  return (update) => {
    if ('text' in update) {
      const stream = 'callId' in update ? update.callId : '';
      const { ready, held } = redactor.redactSoFar((waiting.get(stream)?.text ?? '') + update.text);
      waiting.set(stream, { ...update, text: held });
      if (ready !== '') show({ ...update, text: ready });
    } else if (update.type === 'event') {
      const { event } = update;
      if (event.type === 'tool_result') release(event.callId);
      else if (event.type.endsWith('_ended')) [...waiting.keys()].forEach(release);
      show(update);
    } else show(update.type === 'progress' ? redactFields(redactor, update) : update);
  };
}

function redactFields<Value>(redactor: Redactor, value: Value): Value {
  if (typeof value === 'string') return redactor.redact(value) as Value;
  if (Array.isArray(value)) return value.map((item: unknown) => redactFields(redactor, item)) as Value;
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, field]) => [key, EXACT_FIELD.test(key) ? field : redactFields(redactor, field)]),
  ) as Value;
}
