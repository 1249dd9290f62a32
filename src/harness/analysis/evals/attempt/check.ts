import { posix } from 'node:path';
import { Problem } from '../../../../base/problem';
import { SANDBOX_ROOT } from '../../../../sandbox/backend';
import { GuestError, shellQuote, type Sandbox } from '../../../../sandbox/sandbox';
import { withUsersFiles } from '../../../features/checks/check-sandbox';
import type { EvalCase } from '../case';
import { readOverlays, type Changes, type Files } from '../case-content';
import type { CheckOutcome } from '../result';
import { layOver, runLines } from './lay-over';
import { withoutTampering } from './protect';
import { onStage, type Stage, type Venue } from './stage';

const OUTPUT_CHARACTERS = 4000;

/** Judges these changes to the starting files, in a sandbox that no agent has been in. */
export function checkFresh(
  venue: Venue,
  { start, changes }: { start: Files; changes: Changes },
  beforeCheck?: (sandbox: Sandbox) => Promise<void>,
): Promise<CheckOutcome> {
  const { evalCase, host } = venue;
  const { kept, restored } = withoutTampering(changes, { start, solution: fixOf(evalCase), globs: evalCase.protect });
  return onStage(venue, { files: start, keepLog: false }, (stage) =>
    withUsersFiles(stage.session.services, host.trustProject, async (clean) => {
      const { sandbox, setupFailure } = clean;
      if (setupFailure) {
        const output = await stage.redacted(setupFailure.output);
        throw new Problem('sandbox_failed', `The case's setup failed: ${output.slice(-500)}`, 'Mend its setup.');
      }
      await layOver(sandbox, kept, host.signal);
      await beforeCheck?.(sandbox);
      const broken = await clean.rebuild();
      const result = broken
        ? { passed: false, ending: `could not start, as ${broken.command} failed`, output: broken.output }
        : await runCheck(sandbox, venue);
      return { ...result, output: await stage.redacted(result.output.slice(-OUTPUT_CHARACTERS)), restored };
    }),
  );
}

/** Judges all that was done in the stage's container. */
export async function checkOwn(venue: Venue, stage: Stage): Promise<CheckOutcome> {
  const { check, workdir = SANDBOX_ROOT } = venue.evalCase;
  await stage.restart();
  const sandbox = await stage.sandbox();
  // Nothing that the agent has put among the tests, or in place of their result, may stay.
  const folders = [...check.files.map(({ to }) => to), check.rewardFile && posix.dirname(check.rewardFile)]
    .flatMap((folder) => (folder && !posix.join(workdir, '/').startsWith(posix.join(folder, '/')) ? [folder] : []))
    .map(shellQuote);
  await runLines(sandbox, venue.host.signal, [
    ...folders.flatMap((each) => [`chmod -R u+rwx ${each}`, `rm -rf ${each}/* ${each}/.[!.]* ${each}/..?*`]),
    ...(check.rewardFile ? [`rm -rf ${shellQuote(check.rewardFile)}`] : []),
  ]);
  return { ...(await runCheck(sandbox, venue)), restored: [] };
}

export function fixOf({ solution }: EvalCase): Changes {
  const deletions = (solution?.deletes ?? []).map((path) => [path, null] as const);
  return new Map([...deletions, ...(readOverlays(solution?.files ?? []) as Changes)]);
}

/** Runs one of the case's commands in its working folder. */
export async function runInCase(
  sandbox: Sandbox,
  { evalCase: { workdir }, host: { signal } }: Venue,
  { command, seconds }: { command: string; seconds: number },
): Promise<Omit<CheckOutcome, 'restored'>> {
  const { ending, exitCode, head, tail } = await sandbox.run(
    {
      command: workdir ? `cd ${shellQuote(workdir)} || exit\n${command}` : command,
      timeoutMs: Math.ceil(seconds * 1000),
      background: false,
    },
    { signal, onOutput: () => undefined },
  );
  signal.throwIfAborted();
  return {
    passed: ending === 'exited' && exitCode === 0,
    ending: ending === 'timed_out' ? `ran out of its ${seconds} s` : `exited with status ${exitCode}`,
    output: (tail || head).slice(-OUTPUT_CHARACTERS).toWellFormed(),
  };
}

async function runCheck(sandbox: Sandbox, venue: Venue): Promise<Omit<CheckOutcome, 'restored'>> {
  const { check } = venue.evalCase;
  await layOver(sandbox, readOverlays(check.files), venue.host.signal);
  const result = await runInCase(sandbox, venue, check);
  if (!check.rewardFile) return result;
  const reward = await sandbox.readFile(check.rewardFile).then(
    ({ bytes }) => bytes.toString().trim().slice(0, 40),
    (error: unknown) => {
      if (!(error instanceof GuestError)) throw error;
    },
  );
  const ending = `${result.ending}, with ${reward ? `the reward ${reward}` : 'no reward'}`;
  return { ...result, passed: Number(reward) >= 1, ending };
}
