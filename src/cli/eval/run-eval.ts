import { setMaxListeners } from 'node:events';
import { mkdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { writePrivateFile } from '../../base/files/write-file';
import { messageOf, Problem } from '../../base/problem';
import type { EvalHost } from '../../harness/analysis/evals/attempt/stage';
import { readBaseline } from '../../harness/analysis/evals/report/baseline';
import { junitOf, verificationJunit } from '../../harness/analysis/evals/report/junit';
import { pageOf } from '../../harness/analysis/evals/report/page';
import { regressionsIn, reportOf } from '../../harness/analysis/evals/report/report';
import { outlineOf, runSuite, type EvalPlan } from '../../harness/analysis/evals/run-suite';
import { DEFAULT_SUITE, loadSuite, selectCases } from '../../harness/analysis/evals/suite';
import { verifyCases } from '../../harness/analysis/evals/verify';
import { formatList, pluralize } from '../../harness/protocol/wording';
import { redactCredentials } from '../../harness/workspace/secrets/detector';
import { positiveInteger, usageProblem, type CommandContext } from '../command';
import type { EvalFlags } from '../commands/eval';
import { EXIT } from '../exit-status';
import { oneLine } from '../output/text';
import { newSettings } from '../settings';
import { abortOnSignal } from '../turn';
import { configurationsOf } from './configurations';
import { printReport, printVerification, progressLines } from './output';

const MAX_JOBS = 64;

export async function runEval(name: string | undefined, flags: EvalFlags, context: CommandContext): Promise<number> {
  const { cwd, env, terminal } = context;
  const [runs, jobs] = [positiveInteger('runs', flags.runs ?? '3'), positiveInteger('jobs', flags.jobs ?? '2')];
  if (jobs > MAX_JOBS) throw usageProblem(`--jobs cannot be more than ${MAX_JOBS}.`, 'eval');
  if (flags.verify && flags.baseline) throw usageProblem('--verify has nothing to compare with --baseline.', 'eval');
  const suite = await loadSuite(resolve(cwd, name ?? DEFAULT_SUITE), flags.case);
  if (suite.ignored.length > 0)
    terminal.warn(oneLine(`These folders hold no case that can be read: ${formatList(suite.ignored)}.`));
  const cases = selectCases(suite.cases, flags.case ?? [], flags['held-out'] === true);
  const heldOut = flags['held-out'] || flags.case ? 0 : suite.cases.length - cases.length;
  if (heldOut > 0) terminal.tell(`Leaving out ${pluralize(heldOut, 'held-out case')}; --held-out runs all.`, 'dim');
  const configurations = await configurationsOf(flags, context);
  // Before anything is spent.
  if (flags.out) writeFiles(resolve(cwd, flags.out), {});

  const warned = new Set<string>();
  const host: EvalHost = {
    ...context.harness.evalHost(),
    trustProject: flags['trust-project'] === true,
    image: flags.image,
    signal: abortOnSignal(terminal),
    warn(text) {
      if (!warned.has(text)) terminal.warn(oneLine(text));
      warned.add(text);
    },
  };
  setMaxListeners(0, host.signal);
  const plan = { suite: suite.folder, cases, configurations, runs, jobs, fresh: flags.fresh === true };
  try {
    return await (flags.verify ? verify : measure)(host, plan, flags, context);
  } catch (error) {
    if (!host.signal.aborted) throw error;
    terminal.tell(flags.verify ? 'Stopped.' : 'Stopped. The same command goes on from here.');
    return EXIT.interrupted;
  }
}

async function measure(host: EvalHost, plan: EvalPlan, flags: EvalFlags, context: CommandContext): Promise<number> {
  const { cwd, terminal } = context;
  const baseline = flags.baseline
    ? await readBaseline(resolve(cwd, flags.baseline), outlineOf(plan), (text) => terminal.warn(oneLine(text)))
    : undefined;
  const { measurements, folder } = await runSuite(host, plan, progressLines(terminal));
  const report = reportOf(measurements, baseline);
  if (flags.json) terminal.json(report);
  else printReport(terminal, report);
  const files = {
    'report.json': `${JSON.stringify(report, null, 2)}\n`,
    'junit.xml': junitOf(report),
    'report.html': pageOf(report),
  };
  const out = resolve(cwd, flags.out ?? folder);
  for (const place of new Set([folder, out])) writeFiles(place, files);
  terminal.tell(`\nWrote ${Object.keys(files).join(', ')} to ${oneLine(out)}`, 'dim');

  const errors = report.attempts.filter(({ outcome }) => outcome === 'error');
  if (errors[0])
    terminal.problem({
      message: `${pluralize(errors.length, 'attempt')} could not be judged. ${errors[0].failure?.summary ?? ''}`,
      nextStep: `${errors[0].failure?.nextStep ?? ''} The same command repeats only those attempts.`.trim(),
    });
  if (regressionsIn(report).length === 0) return errors.length > 0 ? EXIT.failed : EXIT.done;
  terminal.tell('That is a regression against the baseline.', 'red');
  return EXIT.checks;
}

async function verify(host: EvalHost, plan: EvalPlan, flags: EvalFlags, context: CommandContext): Promise<number> {
  const { cwd, env, terminal } = context;
  const settings = newSettings({ ...flags, model: undefined }, env);
  terminal.tell(`Verifying ${pluralize(plan.cases.length, 'case')}.`, 'dim');
  const verified = await verifyCases(host, { ...plan, settings }, (each) => {
    if (!flags.json) printVerification(terminal, each);
  });
  const sound = verified.filter(({ fault }) => !fault).length;
  if (flags.json) terminal.json({ version: 1, verified });
  else terminal.print(`Sound: ${sound} of ${pluralize(verified.length, 'case')}.`, 'bold');
  if (flags.out) writeFiles(resolve(cwd, flags.out), { 'junit.xml': verificationJunit(verified) });
  return sound === verified.length ? EXIT.done : EXIT.checks;
}

function writeFiles(folder: string, files: Record<string, string>): void {
  try {
    mkdirSync(folder, { recursive: true });
    for (const [name, text] of Object.entries(files)) writePrivateFile(join(folder, name), redactCredentials(text));
  } catch (error) {
    throw new Problem(
      'write_failed',
      `Cannot write to ${folder}: ${messageOf(error)}`,
      'Give another folder as --out.',
    );
  }
}
