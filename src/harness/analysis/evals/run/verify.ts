import { rmSync } from 'node:fs';
import { inParallel } from '../../../../base/async';
import { Problem } from '../../../../base/problem';
import type { Sandbox } from '../../../../sandbox/sandbox';
import type { Settings } from '../../../protocol/settings';
import { solutionChanges, startingFiles, type Changes, type EvalCase } from '../cases/case';
import type { CheckOutcome, Verification } from '../report/results';
import { failureOf } from './attempt';
import { withCaseSession, type CaseContext, type EvalHost } from './case-session';
import { applyChanges, checkInFreshSandbox, checkInOwnSandbox, runInCase } from './check';
import { openRunFolder, requireEngines } from './run-folder';

const SOLUTION_SECONDS = 600;

/** Verifies, without a model, that each case's check fails on the starting files and passes with the reference fix. */
export async function verifyCases(
  host: EvalHost,
  { cases, settings, jobs }: { cases: EvalCase[]; settings: Settings; jobs: number },
  onVerified: (verification: Verification) => void,
): Promise<Verification[]> {
  const needsEngine = await requireEngines(host, [settings]);
  const folder = await openRunFolder(host, `verify${process.pid}`, { fresh: true, needsEngine });
  const found = new Map<EvalCase, Verification>();
  try {
    const store = await folder.store(0, {});
    await inParallel(cases, jobs, async (evalCase) => {
      const verification = await verify({ host, evalCase, settings, store, projects: folder.projects });
      found.set(evalCase, verification);
      onVerified(verification);
    });
  } finally {
    if (await folder.close()) rmSync(folder.path, { recursive: true, force: true });
  }
  return cases.flatMap((each) => found.get(each) ?? []);
}

async function verify(context: CaseContext): Promise<Verification> {
  const { name, heldOut, solution } = context.evalCase;
  const result: Verification = { case: name, heldOut };
  try {
    result.untouched = await checkAfter(context, new Map(), undefined);
    if (result.untouched.passed) return { ...result, fault: 'It passes untouched.' };
    if (!solution) return { ...result, fault: 'It has no reference fix.' };
    result.fixed = await checkAfter(context, solutionChanges(context.evalCase), solution.command);
    if (result.fixed.passed) return result;
    return { ...result, fault: `With its reference fix, the check ${result.fixed.ending}.` };
  } catch (error) {
    context.host.signal.throwIfAborted();
    const { summary, nextStep } = failureOf(error);
    return { ...result, fault: `${summary} ${nextStep}` };
  }
}

/**
 * Applies `changes`, runs `command`, and then runs the check. The check treats the result as an agent's work, so a fix
 * that depends on changing a protected file fails here too.
 */
async function checkAfter(context: CaseContext, changes: Changes, command: string | undefined): Promise<CheckOutcome> {
  const { evalCase, host } = context;
  const start = await startingFiles(evalCase);
  let script: Omit<CheckOutcome, 'restored'> | undefined;
  const solve = async (sandbox: Sandbox): Promise<void> => {
    if (command)
      script = await runInCase(sandbox, context, { command, seconds: evalCase.agentSeconds ?? SOLUTION_SECONDS });
  };
  const outcome = await (evalCase.check.container === 'fresh'
    ? checkInFreshSandbox(context, { start, changes }, solve)
    : withCaseSession(context, { files: start, keepLog: false }, async (caseSession) => {
        const sandbox = await caseSession.sandbox();
        await applyChanges(sandbox, changes, host.signal);
        await solve(sandbox);
        return checkInOwnSandbox(context, caseSession);
      }));
  if (outcome.passed || script?.passed !== false) return outcome;
  throw new Problem(
    'config',
    `Its reference fix ${script.ending}: ${script.output.trim().slice(-500)}`,
    'Mend the fix.',
  );
}
