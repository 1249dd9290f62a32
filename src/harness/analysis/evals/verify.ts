import { rmSync } from 'node:fs';
import { inParallel } from '../../../base/async';
import { Problem } from '../../../base/problem';
import type { Sandbox } from '../../../sandbox/sandbox';
import type { Settings } from '../../protocol/settings';
import { failureOf } from './attempt/attempt';
import { checkFresh, checkOwn, fixOf, runInCase } from './attempt/check';
import { layOver } from './attempt/lay-over';
import { onStage, type EvalHost, type Venue } from './attempt/stage';
import type { EvalCase } from './case';
import { startingFiles, type Changes } from './case-content';
import type { CheckOutcome } from './result';
import { openRunFolder, requireEngines } from './run-folder';

const SOLUTION_SECONDS = 600;

export interface Verification {
  case: string;
  heldOut: boolean;
  untouched?: CheckOutcome;
  fixed?: CheckOutcome;
  /** Why the case is not shown to be sound. */
  fault?: string;
}

/** Shows, with no model, that each case fails untouched and passes with its reference fix. */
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

async function verify(venue: Venue): Promise<Verification> {
  const { name, heldOut, solution } = venue.evalCase;
  const result: Verification = { case: name, heldOut };
  try {
    result.untouched = await checkAfter(venue, new Map(), undefined);
    if (result.untouched.passed) return { ...result, fault: 'It passes untouched.' };
    if (!solution) return { ...result, fault: 'It has no reference fix.' };
    result.fixed = await checkAfter(venue, fixOf(venue.evalCase), solution.command);
    if (result.fixed.passed) return result;
    return { ...result, fault: `With its reference fix, the check ${result.fixed.ending}.` };
  } catch (error) {
    venue.host.signal.throwIfAborted();
    const { summary, nextStep } = failureOf(error);
    return { ...result, fault: `${summary} ${nextStep}` };
  }
}

/** By the same way as an agent's work, so that a fix which only a protected file could make fails here too. */
async function checkAfter(venue: Venue, changes: Changes, command: string | undefined): Promise<CheckOutcome> {
  const { evalCase, host } = venue;
  const start = await startingFiles(evalCase);
  let script: Omit<CheckOutcome, 'restored'> | undefined;
  const solve = async (sandbox: Sandbox): Promise<void> => {
    if (command)
      script = await runInCase(sandbox, venue, { command, seconds: evalCase.agentSeconds ?? SOLUTION_SECONDS });
  };
  const outcome = await (evalCase.check.container === 'fresh'
    ? checkFresh(venue, { start, changes }, solve)
    : onStage(venue, { files: start, keepLog: false }, async (stage) => {
        const sandbox = await stage.sandbox();
        await layOver(sandbox, changes, host.signal);
        await solve(sandbox);
        return checkOwn(venue, stage);
      }));
  if (outcome.passed || script?.passed !== false) return outcome;
  throw new Problem(
    'config',
    `Its reference fix ${script.ending}: ${script.output.trim().slice(-500)}`,
    'Mend the fix.',
  );
}
