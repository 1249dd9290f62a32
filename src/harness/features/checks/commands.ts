import * as z from 'zod';
import type { Sandbox } from '../../../sandbox/sandbox';
import { projectFiles } from '../../environment/setup/detect';
import type { CheckResult } from '../../protocol/checks';
import { checkCommandsSchema } from '../../protocol/settings';
import { configKey } from '../../store/config/config-files';
import type { Workspace } from '../../workspace/state/workspace';
import { detectChecks } from './detect';
import { failingNames, missingInPipeline } from './failures';

export const checkKeys = {
  checks: configKey(
    'project',
    z
      .union([z.literal(false), checkCommandsSchema])
      .optional()
      .describe(
        'Commands that must pass when the agent has finished, or false for none. When absent, they are detected.',
      ),
  ),
  checkSeconds: configKey(
    'project',
    z.number().positive().max(3600).default(300).describe('The time limit of each check.'),
  ),
};

/** Test runners take `CI` as the word not to watch. Python would mistake a cached module of another tree for current. */
const PREAMBLE = 'export CI=1 NO_COLOR=1 PYTHONDONTWRITEBYTECODE=1';

/** Dash has no such option, and would end at a `set` that fails. */
const PIPEFAIL = '(set -o pipefail) 2>/dev/null && set -o pipefail';
/** A pipeline that asks a question of its last program, or whose first one never ends by itself. */
const TESTED_PIPELINE =
  /(^|[\s(])(!|if|elif|while|until|yes)\s|\|\s*[ef]?grep\b.*\s(-[a-zA-Z]*q|--quiet)|&&\s*(exit|false)\b/;

export interface CheckCommands {
  commands: string[];
  seconds: number;
}

/** Those that are given, else those of the user's config, else those that the user's files suggest. */
export async function checkCommands(
  { config, root }: Pick<Workspace, 'config' | 'root'>,
  given: string[] | undefined,
): Promise<CheckCommands> {
  const { checks, checkSeconds: seconds } = await config.project(root, checkKeys);
  const chosen = given ?? (checks === false ? [] : checks);
  return { commands: chosen ?? (await detectChecks(await projectFiles(root))), seconds };
}

export async function runCommand(
  sandbox: Sandbox,
  command: string,
  seconds: number,
  signal: AbortSignal,
): Promise<CheckResult> {
  const { ending, exitCode, head, tail, omittedBytes } = await sandbox.run(
    {
      command: `${PREAMBLE}; ${failsInPipelines(command) ? `${PIPEFAIL}; ` : ''}${command}`,
      timeoutMs: Math.ceil(seconds * 1000),
      background: false,
    },
    { signal, onOutput: () => undefined },
  );
  signal.throwIfAborted();
  const text = `${head}${omittedBytes > 0 ? `\n[${omittedBytes} bytes cut here.]\n` : ''}${tail}`.trimEnd();
  if (exitCode === 0) {
    // A script has a shell of its own, in which a pipeline passes if its last program does.
    if (!missingInPipeline(command, text)) return { name: command, command, outcome: 'passed', output: text };
    return { name: command, command, outcome: 'failed', output: `${text}\n[A program of a pipeline is missing]` };
  }
  const [outcome, end] =
    ending === 'timed_out'
      ? (['timed_out', `Timed out after ${seconds} s`] as const)
      : (['failed', `Exit status ${exitCode}`] as const);
  return { name: command, command, outcome, output: `${text}\n[${end}]`.trimStart(), failures: failingNames(text) };
}

/** Whether any program of a pipeline should fail it. In `! npm test | grep FAIL`, that would turn a failure into a pass. */
function failsInPipelines(command: string): boolean {
  const unquoted = command.replace(/'[^']*'|"[^"]*"/g, "''");
  // An `&& exit` stays with the pipeline whose status it tests.
  const parts = unquoted.split(/&&(?!\s*(?:exit|false)\b)|\|\||[;\n]/);
  return !parts.some((part) => part.includes('|') && TESTED_PIPELINE.test(part));
}
