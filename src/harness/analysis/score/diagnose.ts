import type { ProblemCode } from '../../../base/problem';
import { shorten } from '../../../base/text/cut';
import { NO_PROGRESS } from '../../agent/loop/limits';
import { verdictOf } from '../../protocol/checks';
import { INTERRUPTED, type ProblemReport, type SessionEvent } from '../../protocol/events';
import type { Diagnosis } from '../../protocol/score';
import { signOf, withheldSigns, type Sign } from './signs';

const MAX_SIGNS = 5;
const MAX_TEXT_BYTES = 300;

type Cause = Diagnosis['cause'];

/** Any other code is the harness's. */
const CAUSE_OF_CODE = new Map<string, Cause>(
  Object.entries({
    no_key: 'provider',
    key_rejected: 'provider',
    provider_failed: 'provider',
    engine_missing: 'sandbox',
    engine_not_running: 'sandbox',
    engine_denied: 'sandbox',
    image_missing: 'sandbox',
    sandbox_failed: 'sandbox',
    not_checked: 'sandbox',
    limit: 'limit',
    blocked: 'limit',
    folder_too_large: 'limit',
    answer_misfit: 'model',
    checks_failed: 'model',
  } satisfies Partial<Record<ProblemCode, Cause>>),
);

const SHUT_DOWN: ProblemReport = {
  code: INTERRUPTED,
  message: 'Belay was shut down during this turn.',
  nextStep: 'Continue the session to let the agent go on.',
};

const WRONG_RESULT: ProblemReport = {
  code: 'checks_failed',
  message: 'The agent finished, and its result fails the acceptance check.',
  nextStep: 'Read its last steps in the trace.',
};

/**
 * Why the last turn of a branch that is not running failed; null if it finished or was stopped. With `failedCheck`, a
 * check outside the log has found the result wrong, so a turn that finished is diagnosed too.
 */
export function diagnose(events: readonly SessionEvent[], { failedCheck = false } = {}): Diagnosis | null {
  const start = events.findLastIndex(({ type }) => type === 'turn_started');
  if (start === -1) return null;
  const end = events.findIndex(({ type }, index) => index > start && (type === 'turn_ended' || type === 'rewound'));
  const turn = events.slice(start, end === -1 ? undefined : end + 1);
  const last = turn.at(-1);
  if (!last || last.type === 'rewound') return null;
  const finished = last.type === 'turn_ended' && last.outcome === 'done';
  const problem = last.type !== 'turn_ended' ? SHUT_DOWN : finished && failedCheck ? WRONG_RESULT : last.problem;
  if (!problem) return null;

  // A failed setup is not run again, so an earlier turn's still counts.
  const setup = events.slice(0, start).findLast(({ type }) => type === 'setup_ended');
  const inherited = setup && !turn.some(({ type }) => type === 'setup_ended') ? [setup] : [];
  const signs = [...inherited, ...turn].flatMap((event) => signOf(event) ?? []).concat(withheldSigns(events, turn));
  const cause = causeOf(problem, turn, signs);
  const ending =
    last.type === 'turn_ended' ? `The turn ended: ${last.problem?.code ?? last.outcome}` : 'The log ends here';
  const replies = events.filter((event) => event.type === 'reply');
  const found = signs.filter((sign) => sign.cause === cause && sign.event !== last.id).slice(-MAX_SIGNS);
  return {
    cause,
    summary: problem.message,
    nextStep: problem.nextStep,
    evidence: [...found, { event: last.id, text: ending }].map(({ event, text }) => ({
      event,
      step: replies.findLast(({ id }) => id <= event)?.step ?? 0,
      text: shorten(text, MAX_TEXT_BYTES),
    })),
  };
}

function causeOf({ code, message }: ProblemReport, turn: readonly SessionEvent[], signs: Sign[]): Cause {
  const exchange = turn.findLast(({ type }) => type === 'request' || type === 'reply');
  // The provider did answer: with a refusal, or with a reply that was cut off.
  if (code === 'provider_failed' && exchange?.type === 'reply' && !['end', 'pause'].includes(exchange.stop))
    return exchange.stop === 'context_full' ? 'limit' : 'model';
  if (code === 'config' && exchange?.type === 'request') return 'provider';
  const cause = code === 'limit' && message.startsWith(NO_PROGRESS) ? 'model' : CAUSE_OF_CODE.get(code);
  // Work that failed in a broken sandbox says nothing of the model, unless the checks have passed there since.
  const passed = turn.findLast((event) => event.type === 'checked' && verdictOf(event) === 'passed')?.id ?? 0;
  const isBroken = signs.some((sign) => sign.cause === 'sandbox' && sign.event > passed);
  return cause === 'model' && code !== 'answer_misfit' && isBroken ? 'sandbox' : (cause ?? 'harness');
}
