import type { Session } from '../../harness/harness';
import { textOf } from '../../harness/protocol/content';
import type { EventOf } from '../../harness/protocol/events';
import { callText, type Part } from '../../harness/protocol/inspection';
import { PART_PREVIEW_LIMIT, type StepRow, type Trace } from '../trace-messages';

const TITLE_CHARACTERS = 120;

/** What the trace page shows of a session, with the context of one step. */
export async function traceOf(session: Session, step: number | undefined): Promise<Trace> {
  const inspection = await session.inspect(step);
  return {
    sessionId: session.id,
    steps: session.events.filter((event) => event.type === 'reply').map(rowOf),
    inspection: {
      ...inspection,
      parts: inspection.parts.map(shortened),
      removals: inspection.removals.map((removal) => ({ ...removal, parts: removal.parts.map(shortened) })),
    },
  };
}

function rowOf({ step, content, usage }: EventOf<'reply'>): StepRow {
  const calls = content.filter((block) => block.type === 'tool_call').map(callText);
  const title = (calls.join(', ') || textOf(content).trim().split('\n')[0] || 'No answer').slice(0, TITLE_CHARACTERS);
  return { step, title, tokens: usage?.inputTokens };
}

/** The one character more tells the page that there is more. */
function shortened<Long extends Part>(part: Long): Long {
  return { ...part, text: part.text.slice(0, PART_PREVIEW_LIMIT + 1) };
}
