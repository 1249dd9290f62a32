import { placeOfCommand } from '../../../base/files/project';
import { joinOutput } from '../../../base/text/cut';
import { GuestError, type Sandbox, type ShellResult } from '../../../sandbox/sandbox';
import { failingNames, failureReports } from '../../protocol/check-output';
import { isFailure, type CheckResult } from '../../protocol/checks';

/* Runs one check's command, and reads what its output says. */

/** With `CI` set, test runners do not watch. Python must cache no module, or it may use one from another tree. */
const PREAMBLE = 'export CI=1 PYTHONDONTWRITEBYTECODE=1';

/** Turns on `pipefail` if the shell has it. Dash does not, and would exit on the failed `set`. */
const PIPEFAIL = '(set -o pipefail) 2>/dev/null && set -o pipefail';
/**
 * A pipeline to run without `pipefail`: the command tests its last program's status, or its first program never ends.
 */
const TESTED_PIPELINE =
  /(^|[\s(])(!|if|elif|while|until|yes)\s|\|\s*[ef]?grep\b.*\s(-[a-zA-Z]*q|--quiet)|&&\s*(exit|false)\b|\/dev\/(u?random|zero)\b/;
/** A pipe into a program that may stop reading early. Quoted text and `||` are matched only to be stepped over. */
const PIPE_TO_READER = /'[^']*'|"(?:\\.|[^"\\])*"|\\.|\|\||(\|&?\s*)(?=(?:head|[ef]?grep|sed|awk)(?![^\s;]))/g;
/**
 * `belay_drain` runs a program such as `head`, then reads the rest of the pipe, so that SIGPIPE does not kill the
 * writer.
 */
const DRAIN = 'belay_drain() { "$@"; set -- $?; head -c 1000000000 >/dev/null; return "$1"; }';

/** Of a long output's middle, this much is kept of what the failing tests print. */
const MIDDLE_BYTES = 16_000;

/** The totals that runners print. They leave out tests that are still to do, and those that passed on a retry. */
const PASSING_TOTAL = /^[#ℹ] fail +0$|\b\d+ pass(ed|ing)\b/m;
const FAILING_TOTAL =
  /^[#ℹ] (fail|cancelled) +[1-9]|\b[1-9]\d* (failed|failing|errors? in)\b|^FAIL(ED \(|\s)|: error TS\d/m;

const MISSING_PROGRAM =
  /^(?:.*: )?(\S+): (?:command )?not found$|\bcommand not found: (\S+)$|^make.*: (\S+): No such file or directory$|: No module named (pytest)$/m;
const MISSING_PACKAGE =
  /Cannot find (module|package) '[^./]|ModuleNotFoundError|No module named|Bundler::GemNotFound|module lookup disabled|go: downloading/;

export async function runCheckCommand(
  sandbox: Sandbox,
  command: string,
  seconds: number,
  signal: AbortSignal,
): Promise<CheckResult> {
  const { place, command: line } = placeOfCommand(sandbox.folder, command);
  const { ending, exitCode, ...ends } = await sandbox.inFolder(place).run(
    {
      command: `${PREAMBLE}; ${failsInPipelines(line) ? withPipefail(line) : line}`,
      timeoutMs: Math.ceil(seconds * 1000),
      background: false,
    },
    { signal, onOutput: () => undefined },
  );
  signal.throwIfAborted();
  const text = (await withFailuresOfMiddle(sandbox, ends)).trimEnd();
  if (exitCode === 0) {
    // A package script runs in its own shell, without `pipefail`, so its exit status can hide a failure in a pipeline.
    if (missingInPipeline(command, text))
      return { name: command, command, outcome: 'failed', output: `${text}\n[A program of a pipeline is missing]` };
    const result: CheckResult = { name: command, command, outcome: 'passed', output: text };
    const canMaskStatus = scriptLines(command, text).some((line) => /[|;]/.test(withoutQuotes(line)));
    return canMaskStatus && namesFailures(result) ? failedByOutput(result) : result;
  }
  const [outcome, end] =
    ending === 'timed_out'
      ? (['timed_out', `Timed out after ${seconds} s`] as const)
      : (['failed', `Exit status ${exitCode}`] as const);
  return { name: command, command, outcome, output: `${text}\n[${end}]`.trimStart(), failures: failingNames(text) };
}

/** A long output comes without its middle, where a runner may have named its failures. Those are read from the saved whole. */
async function withFailuresOfMiddle(
  sandbox: Sandbox,
  ends: Pick<ShellResult, 'head' | 'tail' | 'omittedBytes' | 'outputFile'>,
): Promise<string> {
  const { head, tail, omittedBytes, outputFile } = ends;
  if (omittedBytes === 0 || outputFile === undefined) return joinOutput(ends);
  const whole = await sandbox.readFile(outputFile).catch((error: unknown) => {
    // The check itself may have deleted the file.
    if (!(error instanceof GuestError)) throw error;
  });
  const start = Buffer.byteLength(head);
  const reports = failureReports(whole?.bytes.toString('utf8', start, start + omittedBytes) ?? '', MIDDLE_BYTES);
  if (!reports) return joinOutput(ends);
  return `${head}\n[Of the next ${omittedBytes} bytes, only the failures are kept.]\n${reports}\n${tail}`;
}

/** Whether any program of a pipeline should fail it. In `! npm test | grep FAIL`, that would turn a failure into a pass. */
function failsInPipelines(command: string): boolean {
  // An `&& exit` stays with the pipeline whose status it tests.
  const parts = withoutQuotes(command).split(/&&(?!\s*(?:exit|false)\b)|\|\||[;\n]/);
  return !parts.some((part) => part.includes('|') && TESTED_PIPELINE.test(part));
}

function withPipefail(command: string): string {
  // A here-document is text, which must stay as it is.
  const drained = command.includes('<<')
    ? command
    : command.replace(PIPE_TO_READER, (match, pipe?: string) => (pipe ? `${pipe}belay_drain ` : match));
  return `${PIPEFAIL}; ${DRAIN}; ${drained}`;
}

function withoutQuotes(command: string): string {
  return command.replace(/'[^']*'|"[^"]*"/g, "''");
}

/** The command, and the scripts that a package manager has echoed. */
function scriptLines(command: string, output: string): string[] {
  return [command, ...(output.match(/(?<=^[>$] ).*/gm) ?? [])];
}

/** Whether a check's output names failing tests, and the runner's totals do not say that all passed. */
export function namesFailures({ output }: CheckResult): boolean {
  return (FAILING_TOTAL.test(output) || !PASSING_TOTAL.test(output)) && failingNames(output).length > 0;
}

function failedByOutput(result: CheckResult): CheckResult {
  const output = `${result.output}\n[Exit status 0, but the output names failing tests]`;
  return { ...result, outcome: 'failed', output, failures: failingNames(result.output) };
}

/**
 * Turns a check that exited with 0 into a failure in two cases: its output names a failing test that `before`, the run
 * on the user's files, did not name; or `before` failed, and every test that it named is still named. Otherwise the
 * names are assumed to be output that the suite prints on purpose.
 */
export function failIfMasked(result: CheckResult, before: CheckResult): CheckResult {
  if (!namesFailures(result)) return result;
  const [names, known] = [failingNames(result.output), failingNames(before.output)];
  const isUnmended = isFailure(before) && known.every((name) => names.includes(name));
  if (!isUnmended && names.every((name) => known.includes(name))) return result;
  return compareWithBase(failedByOutput(result), { ...before, failures: known });
}

/** The program that a failed check could not find. */
export function missingProgram({ command = '', outcome, output }: CheckResult): string | undefined {
  if (outcome !== 'failed') return undefined;
  const endsAsMissing = /\[Exit status 127\]$|\] Error 127$|: No module named pytest$/m.test(output);
  return endsAsMissing ? MISSING_PROGRAM.exec(output)?.slice(1).find(Boolean) : missingInPipeline(command, output);
}

/** A program that was not found and feeds a pipe, in the command or in a script that a package manager has echoed. */
function missingInPipeline(command: string, output: string): string | undefined {
  const program = MISSING_PROGRAM.exec(output)?.slice(1).find(Boolean);
  if (program === undefined) return undefined;
  const lines = scriptLines(command, output);
  const writers = lines.flatMap((line) => line.split(/&&|\|\||[;\n]/)).flatMap((part) => part.split('|').slice(0, -1));
  return writers.some((writer) => writer.split(/[\s(]+/).includes(program)) ? program : undefined;
}

export function lacksPackage({ output }: CheckResult): boolean {
  return MISSING_PACKAGE.test(output);
}

/** Marks a failure as new or old, given the same check's result on the user's files. It stays unmarked if that is unclear. */
export function compareWithBase(result: CheckResult, before: CheckResult): CheckResult {
  const known = new Set(before.failures);
  const newFailures = (result.failures ?? []).filter((name) => !known.has(name));
  // If tests failed by name before and none is named now, the changes broke something before the tests ran.
  const brokeEarlier = known.size > 0 && !result.failures?.length;
  const isNew = !isFailure(before) || before.outcome !== result.outcome || newFailures.length > 0 || brokeEarlier;
  // With no names to go by, only the same output shows that it is the same failure.
  if (!isNew && known.size === 0 && withoutNumbers(result.output) !== withoutNumbers(before.output)) return result;
  return { ...result, age: isNew ? 'new' : 'old', newFailures };
}

/** Whether a check that failed `before` now passes, or fails in only some of the same tests. */
export function hasFewerFailures(result: CheckResult, before: CheckResult): boolean {
  if (!isFailure(result)) return true;
  return (
    compareWithBase(result, before).age === 'old' && (result.failures ?? []).length < (before.failures ?? []).length
  );
}

/** Whether a test that failed `before` may still fail. Without names, only a command that runs tests counts. */
export function stillFails(result: CheckResult, { command = '', failures: known = [] }: CheckResult): boolean {
  if (!isFailure(result)) return false;
  if (known.length === 0) return /test|spec/.test(command);
  return !result.failures?.length || result.failures.some((name) => known.includes(name));
}

/** Times, process ids and line numbers move between runs of one failure. */
function withoutNumbers(output: string): string {
  return output.replace(/\d+/g, '0');
}
