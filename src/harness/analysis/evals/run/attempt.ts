import { toProblem } from '../../../../base/problem';
import { GuestError } from '../../../../sandbox/sandbox';
import type { CoreSession } from '../../../session/session';
import { storePaths } from '../../../store/home';
import { diagnose } from '../../score/diagnose';
import { readFiles, solutionChanges, startingFiles, type Changes } from '../cases/case';
import type { Attempt, Failure } from '../report/results';
import { withCaseSession, type CaseContext } from './case-session';
import { checkInFreshSandbox, checkInOwnSandbox } from './check';
import type { Configuration } from './configurations';

type AttemptResult = Omit<Attempt, 'case' | 'configuration' | 'run'>;

const MAX_TRIES = 3;

/**
 * Has the agent work on the case, then checks the result. Rejects only when the run is stopped. A sandbox that is taken away costs
 * the agent a step and its processes, so such a try is not judged, whatever came of it.
 */
export async function runAttempt(context: CaseContext, configuration: Configuration): Promise<AttemptResult> {
  for (let tries = 1; ; tries++) {
    let isLost = false;
    const result = await tryOnce({ ...context, onLost: () => (isLost = true) }, configuration);
    if (!isLost) return result;
    const summary = `Its sandbox was taken away in each of ${MAX_TRIES} tries.`;
    if (tries === MAX_TRIES)
      return {
        ...result,
        outcome: 'error',
        check: undefined,
        failure: { cause: 'sandbox', summary, nextStep: 'Run it again.' },
      };
    context.host.warn(`${context.evalCase.name}: Its sandbox was taken away, so the attempt starts over.`);
  }
}

async function tryOnce(context: CaseContext, { files: variantFolder }: Configuration): Promise<AttemptResult> {
  const { evalCase, host } = context;
  const { task, workdir, check } = evalCase;
  const result: AttemptResult = { outcome: 'error', steps: 0, seconds: 0, usd: 0, tokens: 0 };
  try {
    const start = await startingFiles(evalCase);
    const files = new Map([...start, ...(variantFolder ? readFiles(variantFolder) : [])]);
    const { events, changes } = await withCaseSession(
      context,
      { files, keepLog: true, isVaried: !!variantFolder },
      async (caseSession) => {
        const { session } = caseSession;
        result.session = session.id;
        // Start the sandbox before the clock, so that building the image does not use up the agent's time.
        if (check.container === 'own') await caseSession.sandbox();
        const began = performance.now();
        const text = workdir ? `${task}\n\nWork in ${workdir}, where this task's files are.` : task;
        const { outcome, problem } = await session.execute({ type: 'send', text, trustProject: host.trustProject });
        host.signal.throwIfAborted();
        Object.assign(result, usageOf(session), { seconds: Math.round(performance.now() - began) / 1000 });
        const ended = { events: [...session.events], changes: undefined };
        const cause = diagnose(ended.events)?.cause ?? 'harness';
        // An attempt is judged only if the model had its chance: not after a fault outside it, at the daily limit, or
        // with no reply. `not_checked` does not count as a fault, because the case brings its own check.
        const cannotBeJudged =
          (outcome === 'failed' && problem?.code !== 'not_checked' && cause !== 'model' && cause !== 'limit') ||
          problem?.extension?.scope === 'day' ||
          (host.sharedBudget !== undefined && problem?.extension?.scope === 'session') ||
          !ended.events.some(({ type }) => type === 'reply' || (outcome === 'limit' && type === 'request'));
        if (cannotBeJudged) return ended;
        if (check.container === 'fresh') return { ...ended, changes: await pendingChanges(session) };
        result.check = await checkInOwnSandbox(context, caseSession);
        return ended;
      },
    );
    if (changes) {
      // The check must not see the files that the variant added, so drop the agent's edits to them.
      const solution = solutionChanges(evalCase);
      for (const path of files.keys()) if (!start.has(path) && !solution.has(path)) changes.delete(path);
      result.check = await checkInFreshSandbox(context, { start, changes });
    }
    if (result.check?.passed) return { ...result, outcome: 'passed' };
    const found = diagnose(events, { failedCheck: true });
    // The attempt's own config is a copy, which each run writes anew.
    const inUsersConfig = (text: string): string =>
      text.replace(storePaths.config(context.store), () => storePaths.config(host.home));
    const failure = found
      ? { cause: found.cause, summary: found.summary, nextStep: inUsersConfig(found.nextStep) }
      : undefined;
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

async function pendingChanges(session: CoreSession): Promise<Changes> {
  const { files } = await session.review();
  const changes: Changes = new Map(files.flatMap(({ oldPath }) => (oldPath ? [[oldPath, null] as const] : [])));
  for (const { path, after } of files)
    changes.set(path, after && { kind: after.kind, bytes: await session.content(after) });
  return changes;
}
