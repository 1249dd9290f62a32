import { toProblem } from '../../../../base/problem';
import { GuestError } from '../../../../sandbox/sandbox';
import type { CoreSession } from '../../../session/session';
import { diagnose } from '../../score/diagnose';
import { readFiles, startingFiles, type Changes } from '../case-content';
import type { Configuration } from '../configurations';
import type { Attempt, Failure } from '../result';
import { checkFresh, checkOwn, fixOf } from './check';
import { onStage, type Venue } from './stage';

export type AttemptResult = Omit<Attempt, 'case' | 'configuration' | 'run'>;

/** Has the agent work on the case, then checks the result. Rejects only when the run is stopped. */
export async function runAttempt(venue: Venue, { files: added }: Configuration): Promise<AttemptResult> {
  const { evalCase, host } = venue;
  const { task, workdir, check } = evalCase;
  const result: AttemptResult = { outcome: 'error', steps: 0, seconds: 0, usd: 0, tokens: 0 };
  try {
    const start = await startingFiles(evalCase);
    const files = new Map([...start, ...(added ? readFiles(added) : [])]);
    const { events, changes } = await onStage(venue, { files, keepLog: true }, async (stage) => {
      const { session } = stage;
      result.session = session.id;
      // Building the image must not use up the agent's time.
      if (check.container === 'own') await stage.sandbox();
      const began = performance.now();
      const text = workdir ? `${task}\n\nWork in ${workdir}, where this task's files are.` : task;
      const { outcome, problem } = await session.execute({ type: 'send', text, trustProject: host.trustProject });
      host.signal.throwIfAborted();
      Object.assign(result, usageOf(session), { seconds: Math.round(performance.now() - began) / 1000 });
      const ended = { events: [...session.events], changes: undefined };
      const cause = diagnose(ended.events)?.cause ?? 'harness';
      // The day's limit is no fault of this attempt's. The case has a check of its own, if the project's cannot run.
      const isUnfair =
        (outcome === 'failed' && problem?.code !== 'not_checked' && cause !== 'model' && cause !== 'limit') ||
        problem?.extension?.scope === 'day' ||
        !ended.events.some(({ type }) => type === 'reply' || (outcome === 'limit' && type === 'request'));
      if (isUnfair) return ended;
      if (check.container === 'fresh') return { ...ended, changes: await changesOf(session) };
      result.check = await checkOwn(venue, stage);
      return ended;
    });
    if (changes) {
      // An edit to a file that only the variant brought would carry that file into the check.
      const fix = fixOf(evalCase);
      for (const path of files.keys()) if (!start.has(path) && !fix.has(path)) changes.delete(path);
      result.check = await checkFresh(venue, { start, changes });
    }
    if (result.check?.passed) return { ...result, outcome: 'passed' };
    const found = diagnose(events, { failedCheck: true });
    const failure = found ? { cause: found.cause, summary: found.summary, nextStep: found.nextStep } : undefined;
    return { ...result, outcome: result.check ? 'failed' : 'error', failure };
  } catch (error) {
    host.signal.throwIfAborted();
    return { ...result, failure: failureOf(error) };
  }
}

export function failureOf(error: unknown): Failure {
  if (error instanceof GuestError) return { cause: 'sandbox', summary: error.message, nextStep: 'Run it again.' };
  const { code, message, nextStep } = toProblem(error);
  return { cause: /^(engine|image|sandbox)_/.test(code) ? 'sandbox' : 'harness', summary: message, nextStep };
}

function usageOf({ events, cost: { total } }: CoreSession): Pick<Attempt, 'steps' | 'usd' | 'tokens'> {
  return {
    steps: events.filter(({ type }) => type === 'reply').length,
    usd: total.unpricedRequests > 0 ? null : total.usd,
    tokens: total.inputTokens + total.outputTokens,
  };
}

async function changesOf(session: CoreSession): Promise<Changes> {
  const { files } = await session.review();
  const changes: Changes = new Map(files.flatMap(({ oldPath }) => (oldPath ? [[oldPath, null] as const] : [])));
  for (const { path, after } of files)
    changes.set(path, after && { kind: after.kind, bytes: await session.content(after) });
  return changes;
}
