import { Problem } from '../../../base/problem';
import { lastReplyText } from '../../agent/context/last-reply';
import type { Feature } from '../../agent/feature';
import type { CommandOf } from '../../protocol/commands';
import { textOf } from '../../protocol/content';
import { MAX_PLAN_CHARACTERS, planOf, type Plan } from '../../protocol/modes';
import type { Settings } from '../../protocol/settings';
import type { EventLog } from '../../store/event-log';

const HEADING_OR_ITEM = /^(#+|\**\d+[.)]|[-*+])\s/m;
const ASKS_TO_KNOW =
  /^\W*((can|could|would) you |please )*(explain|describe|clarify|tell me|(why|what|how|when|where|which|who)\b(?! (not|don'?t|about|if)\b))/i;
const ASKS_TO_CHANGE = /^\W*((can|could|would|will) (you|we)|why (not|don'?t)|(what|how) about|what if)\b/i;
const ANNOUNCES_PLAN = /\b(revised|updated|new|adjusted) plan\b|^\W*plan\b/i;
const EDIT_NOTE = 'plan-edit';

/** Takes the last reply of a turn in Plan mode as the plan, which the user then edits and approves. */
export const planFeature: Feature = {
  open: ({ workspace: { log }, control }) => ({
    commands: {
      edit_plan: (command) => control.withLock(() => editPlan(log, command)),
      approve_plan: ({ plan }) => control.betweenTurns(() => approvePlan(log, plan, control.settings)),
    },
    turn: ({ settings }) => ({
      beforeStop() {
        if (settings.mode !== 'plan') return false;
        // The user saved an edit while this reply was being written.
        if (tellOfPlanEdit(log)) return true;
        proposePlan(log, lastReplyText(log));
        return false;
      },
    }),
  }),
};

/** The prefix with which the model marks a reply that answers a question and is not a new plan. */
export const ANSWER_PREFIX = 'Answer:';

/** Makes the last reply of a turn the plan, unless it answers a question about the unapproved plan. */
export function proposePlan(log: EventLog, text: string): void {
  const earlier = planOf(log.branch);
  const waiting = earlier?.approved ? undefined : earlier;
  if (text === '') return;
  if (waiting && isAnswer(log, text, waiting)) {
    const notice =
      'That reply counts as an answer, so Approve carries out the plan above. To change it, ask for a revised plan.';
    if (HEADING_OR_ITEM.test(text)) log.append({ type: 'notice', level: 'info', text: notice });
    return;
  }
  log.append({ type: 'plan_proposed', text });
  const missing = waiting ? editsMissingFrom(text, waiting) : [];
  if (missing.length === 0) return;
  const lead = 'The new plan rewords or leaves out these lines of yours. Edit it to put them back:';
  log.append({ type: 'notice', level: 'warning', text: [lead, ...missing].join('\n') });
}

/**
 * Whether a reply answers a question and is not a new plan. Not every model uses `ANSWER_PREFIX`, so the wording of the
 * user's message and the shape of the reply count too.
 */
function isAnswer(log: EventLog, reply: string, plan: Plan): boolean {
  if (reply.replace(/^[\s*_#]+/, '').startsWith(ANSWER_PREFIX)) return true;
  const message = textOf(log.branch.findLast((event) => event.type === 'user_message')?.content ?? []);
  const listAt = reply.search(HEADING_OR_ITEM);
  if (listAt >= 0 && ANNOUNCES_PLAN.test(reply.slice(0, reply.indexOf('\n', Math.max(listAt - 1, 0))))) return false;
  if (ASKS_TO_KNOW.test(message)) return true;
  if (listAt === 0 || (listAt > 0 && ASKS_TO_CHANGE.test(message))) return false;
  return /[?？؟](\s|$)/.test(message) || (HEADING_OR_ITEM.test(plan.original) && listAt < 0);
}

/** The lines that the user wrote into a plan and that `next` lacks. Steps may have been numbered anew. */
function editsMissingFrom(next: string, { text, original }: Plan): string[] {
  const words = (line: string): string => line.replace(/^\s*(\d+[.)]|[-*+])\s/, '').trim();
  const originalLines = new Set(original.split('\n').map(words));
  return text.split('\n').filter((line) => !originalLines.has(words(line)) && !next.includes(words(line)));
}

/**
 * Sends the model the user's newest edit of the unapproved plan, unless it has that edit. Returns whether it sent a
 * note.
 */
export function tellOfPlanEdit(log: EventLog): boolean {
  const last = log.branch.findLast(
    (event) => event.type.startsWith('plan_') || (event.type === 'note' && event.source === EDIT_NOTE),
  );
  if (last?.type !== 'plan_edited') return false;
  const lead =
    'The user edited your plan, and has not approved it yet. Keep their changes in any new version. It now reads:';
  log.append({ type: 'note', source: EDIT_NOTE, text: `${lead}\n\n${last.text}` });
  return true;
}

export function editPlan(log: EventLog, { plan: id, text: given }: CommandOf<'edit_plan'>): undefined {
  const plan = unapprovedPlan(log, id);
  const text = given.replaceAll('\r\n', '\n').trim().toWellFormed();
  if (text === '' || text.length > MAX_PLAN_CHARACTERS)
    throw new Problem(
      'usage',
      `A plan needs 1 to ${MAX_PLAN_CHARACTERS} characters, and this one has ${text.length}.`,
      'The plan is unchanged. Correct your text and try again.',
    );
  if (text !== plan.text) log.append({ type: 'plan_edited', plan: id, text });
}

/** Switches the session to Act mode and logs the plan as a note, so that the next turn carries it out. */
function approvePlan(log: EventLog, id: number, settings: Settings): undefined {
  const { text } = unapprovedPlan(log, id);
  log.append({ type: 'plan_approved', plan: id });
  log.append({ type: 'settings', settings: { ...settings, mode: 'act' } });
  log.append({
    type: 'note',
    source: 'plan',
    text: `The user approved this plan. It replaces every earlier version. Carry it out.\n\n${text}`,
  });
}

/** The plan's text for a compaction to keep word for word, if the user has approved or edited it. */
export function keptPlanText(log: EventLog): string | undefined {
  const plan = planOf(log.branch);
  if (plan?.approved) return `The plan that the user approved:\n${plan.text}`;
  return plan && plan.text !== plan.original
    ? `The plan as the user edited it, not approved yet:\n${plan.text}`
    : undefined;
}

function unapprovedPlan(log: EventLog, id: number): Plan {
  const plan = planOf(log.branch);
  if (plan?.id !== id)
    throw new Problem(
      'usage',
      "That is not the session's newest plan.",
      'Look at the plan again. Nothing was changed.',
    );
  if (plan.approved)
    throw new Problem('usage', 'This plan has been approved already.', 'Continue the session, or ask for a new plan.');
  return plan;
}
