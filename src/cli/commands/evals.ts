import { relative, resolve } from 'node:path';
import type { Command } from '@commander-js/extra-typings';
import { shellWord } from '../../base/files/project';
import { Problem } from '../../base/problem';
import type { EvalPlan, Evals, ReportTables, RunListener, Session } from '../../harness/harness';
import { newSettings, type SettingName, type Settings } from '../../harness/protocol/settings';
import { formatList, pluralize } from '../../harness/protocol/wording';
import { addCommand, positiveInteger, repeatable, usageProblem } from '../input/arguments';
import { abortOnSignal } from '../input/process-input';
import { confirm, repositoryConsent } from '../input/prompts';
import { chosenSettings, withSettingFlags } from '../input/setting-flags';
import { EXIT } from '../output/exit-status';
import type { Terminal } from '../output/terminal';
import { columns, indented, oneLine } from '../output/text';
import type { CliContext } from './cli-context';

export const MAX_JOBS = 64;
const OUTCOME_STYLES = { passed: 'green', failed: 'red', error: 'yellow' } as const;
const VERDICT_STYLES = { better: 'green', worse: 'red', unclear: undefined } as const;

export const SHARED_SETTINGS: SettingName[] = [
  'baseUrl',
  'effort',
  'contextWindow',
  'idleSeconds',
  'sandbox',
  'allowHosts',
  'maxSteps',
  'maxTokens',
  'maxTime',
  'maxCost',
];

type EvalFlags = {
  case?: string[];
  heldOut?: boolean;
  verify?: boolean;
  fromHistory?: number;
  to?: string;
  check?: string;
  runs?: number;
  jobs?: number;
  fresh?: boolean;
  model?: string[];
  variants?: string;
  baseline?: string;
  out?: string;
  json?: boolean;
  checks: boolean;
  image?: string;
  trustProject?: boolean;
};

/** The commands that run suites of cases, and make a case of a session. */
export function addEvalCommands(program: Command, cli: CliContext): void {
  const evaluate = addCommand(
    program,
    'eval [SUITE]',
    'Run a suite of cases, and compare models, prompts or settings',
    [
      '--from-history 12 --to .belay/evals',
      '--verify',
      'evals --variants variants.json --runs 5',
      '--baseline main.json --out reports',
    ],
  )
    .addOption(repeatable('--case <NAME>', 'Run only the cases with this name, glob or tag'))
    .option('--held-out', 'Run the held-out cases too, and report them apart')
    .option('--verify', 'With no model, show that each case fails untouched and passes with its fix')
    .option(
      '--from-history <N>',
      "Run nothing, but write up to N verified cases from the repository's commits",
      positiveInteger('--from-history'),
    )
    .option('--to <DIR>', 'The folder for those cases; .belay/evals unless set')
    .option('--check <CMD>', "The command that runs their tests; {tests} stands for a commit's test files")
    .option('--runs <N>', 'Attempts at each case; 3 unless set', positiveInteger('--runs'))
    .option('--jobs <N>', 'Attempts at a time; 2 unless set', positiveInteger('--jobs'))
    .option('--fresh', 'Start over, in place of resuming an unfinished run')
    .addOption(repeatable('--model <PROVIDER/NAME>', 'The model; give several to compare them'))
    .option('--variants <FILE>', 'Compare the configurations that this file names')
    .option('--baseline <FILE>', 'Exit with 4 on a regression against this report.json')
    .option('--out <DIR>', 'Write report.json, junit.xml and report.html here')
    .option('--json', 'Print the report as JSON, in place of the table')
    .option('--no-checks', "Run none of the project's checks or check rules")
    .option('--image <IMAGE>', 'In place of the image that each case names')
    .option('--trust-project', 'Agree to the setup, hosts and servers that cases and variants ask for');
  withSettingFlags(evaluate, SHARED_SETTINGS).action((suite, flags) => runEval(cli, suite, flags));

  addCommand(program, 'save-eval <session>', 'Save a session as an eval case', [
    'last --check "npm test"',
    'last --to evals/cart --check-file verify.sh --held-out',
  ])
    .option('--check <CMD>', "The command that passes once the task is done; by default the session's own")
    .option('--to <DIR>', 'The new folder of the case; without it, you are asked')
    .addOption(repeatable('--check-file <PATH>', 'A file or folder that is part of the check, as tests are'))
    .option('--held-out', 'Mark the case as held-out')
    .action((name, flags) => cli.withSession(name, (session) => saveCase(cli, session, flags)));
}

async function runEval(cli: CliContext, suiteName: string | undefined, flags: EvalFlags): Promise<void> {
  const { harness, terminal, cwd } = cli;
  const { runs = 3, jobs = 2, fresh = false, heldOut = false, trustProject = false, image } = flags;
  if (jobs > MAX_JOBS) throw usageProblem(`--jobs cannot be more than ${MAX_JOBS}.`, 'eval');
  if (flags.verify && flags.baseline) throw usageProblem('--verify has nothing to compare with --baseline.', 'eval');
  const signal = abortOnSignal(terminal);
  const evals = await harness.evals({ trustProject, image, signal, warn: warnOnce(terminal) });
  if ((flags.fromHistory ?? flags.to ?? flags.check) !== undefined)
    return unlessStopped(signal, terminal, mine(cli, evals, suiteName, { ...flags, jobs }));

  const { suite, cases, heldBack } = await evals.loadCases(cwd, suiteName, { patterns: flags.case, heldOut });
  if (heldBack > 0) terminal.tell(`Leaving out ${pluralize(heldBack, 'held-out case')}; --held-out runs all.`, 'dim');
  const configurations = await configurationsOf(cli, evals, flags);
  // Write no files yet, so that an unwritable folder fails the run before it has cost anything.
  if (flags.out) evals.writeFiles(resolve(cwd, flags.out), {});

  const plan = { suite, cases, configurations, runs, jobs, fresh };
  await unlessStopped(signal, terminal, (flags.verify ? verify : measure)(cli, evals, plan, flags), !flags.verify);
}

export async function unlessStopped(
  signal: AbortSignal,
  terminal: Terminal,
  work: Promise<void>,
  resumes = true,
): Promise<void> {
  try {
    await work;
  } catch (error) {
    if (!signal.aborted) throw error;
    terminal.tell(resumes ? 'Stopped. The same command goes on from here.' : 'Stopped.');
    process.exitCode = EXIT.interrupted;
  }
}

async function mine(
  cli: CliContext,
  evals: Evals,
  suite: string | undefined,
  flags: EvalFlags & { jobs: number },
): Promise<void> {
  const { harness, terminal, cwd } = cli;
  const { fromHistory: count, to = '.belay/evals', check, jobs, trustProject, json } = flags;
  if (count === undefined) throw usageProblem('--to and --check go only with --from-history.', 'eval');
  if (suite !== undefined || flags.verify || check?.trim() === '')
    throw usageProblem(
      '--from-history takes a folder as --to and a command as --check, and no suite or --verify.',
      'eval',
    );
  const project = await harness.project(cwd, repositoryConsent(terminal, trustProject));
  const plan = { project, count, to: resolve(cwd, to), check, jobs, settings: evalSettings(cli, flags, undefined) };
  let hasShownOutput = false;
  terminal.status('Verifying commits');
  const { cases, shortfall } = await evals.fromHistory(plan, ({ name, fault, output }) => {
    terminal.tell(oneLine(fault ? `skipped  ${name}: ${fault}` : `kept     ${name}`, 600), fault ? 'dim' : 'green');
    // One example is enough to tell whether the check or the setup is wrong.
    if (output?.trim() && !hasShownOutput)
      terminal.tell(indented(output.trim().split('\n').slice(-10).join('\n')), 'dim');
    hasShownOutput ||= Boolean(output?.trim());
    terminal.status('Verifying commits');
  });
  const heldOut = cases.filter((each) => each.heldOut).length;
  if (json) terminal.json({ version: 1, cases });
  else
    terminal.print(
      oneLine(`${pluralize(cases.length, 'case')} in ${to}, the newest ${heldOut} held out.`, 2000),
      'bold',
    );
  if (shortfall) terminal.warn(shortfall);
  if (cases.length === 0) process.exitCode = EXIT.failed;
  else terminal.tell(oneLine(`Next: belay eval ${shellWord(to)} --held-out --model A --model B`, 2000), 'dim');
}

export function warnOnce(terminal: Terminal): (text: string) => void {
  const warned = new Set<string>();
  return (text) => {
    if (!warned.has(text)) terminal.warn(oneLine(text));
    warned.add(text);
  };
}

function evalSettings({ env }: CliContext, flags: EvalFlags, model: string | undefined): Settings {
  return newSettings(
    { ...chosenSettings(flags), model, image: flags.image, checks: flags.checks ? undefined : [] },
    env,
  );
}

/** What `--variants` or the `--model` flags ask to compare. */
async function configurationsOf(cli: CliContext, evals: Evals, flags: EvalFlags): Promise<EvalPlan['configurations']> {
  const models = [...new Set(flags.model)];
  const providerOf = (model: string): string | undefined => model.split('/')[0];
  const settingsFor = (model = models[0]): Settings => evalSettings(cli, flags, model);
  if (flags.variants && models.length > 1) throw usageProblem('Give --variants or several --model, not both.', 'eval');
  const configurations = flags.variants
    ? await evals.readVariants(resolve(cli.cwd, flags.variants), settingsFor)
    : (models.length > 0 ? models : [settingsFor().model]).map((name) => ({ name, settings: settingsFor(name) }));
  const { baseUrl } = settingsFor();
  const served = configurations.filter(({ settings }) => baseUrl !== undefined && settings.baseUrl === baseUrl);
  if (new Set(served.map(({ settings }) => providerOf(settings.model))).size <= 1) return configurations;
  throw new Problem(
    'usage',
    `The keys of several providers would go to ${baseUrl}.`,
    'Give each its own "baseUrl" in a file of --variants.',
  );
}

async function measure({ terminal, cwd }: CliContext, evals: Evals, plan: EvalPlan, flags: EvalFlags): Promise<void> {
  const baseline = flags.baseline && resolve(cwd, flags.baseline);
  const { report, tables, files, folder, isRegression } = await evals.run(plan, baseline, progress(evals, terminal));
  if (flags.json) terminal.json(report);
  else for (const each of tables) printTables(terminal, each);
  const out = resolve(cwd, flags.out ?? folder);
  if (flags.out) evals.writeFiles(out, files);
  terminal.tell(`\nWrote ${Object.keys(files).join(', ')} to ${oneLine(out)}`, 'dim');

  const errors = report.attempts.filter(({ outcome }) => outcome === 'error');
  if (errors[0]) {
    terminal.problem({
      message: `${pluralize(errors.length, 'attempt')} could not be judged. ${errors[0].failure?.summary ?? ''}`,
      nextStep: `${errors[0].failure?.nextStep ?? ''} The same command repeats only those attempts.`.trim(),
    });
    process.exitCode = EXIT.failed;
  }
  if (isRegression) {
    terminal.tell('That is a regression against the baseline.', 'red');
    process.exitCode = EXIT.checks;
  }
}

/** Prints a line on stderr for each attempt that ends, above a status line that names the running attempts. */
export function progress(evals: Evals, terminal: Terminal): RunListener {
  const running = new Set<string>();
  let [done, total] = [0, 0];
  const showRunning = (): void => terminal.status(running.size > 0 ? `Running ${[...running].join('; ')}` : '');
  return {
    onStart(counts) {
      ({ done, total } = counts);
      const resuming = `Resuming: ${done} of ${pluralize(total, 'attempt')} are done. --fresh starts over.`;
      terminal.tell(done > 0 ? resuming : `Running ${pluralize(total, 'attempt')}.`, 'dim');
    },
    onAttemptStart(label) {
      running.add(label);
      showRunning();
    },
    onAttemptEnd(label, attempt) {
      const { outcome, steps, seconds, session } = attempt;
      running.delete(label);
      const facts = [pluralize(steps, 'step'), `${seconds.toFixed(1)} s`, session && `session ${session}`].filter(
        Boolean,
      );
      const line = `[${++done}/${total}] ${outcome.padEnd(6)} ${label} (${facts.join(', ')}) ${evals.attemptText(attempt)}`;
      terminal.tell(oneLine(line.trimEnd(), 500), OUTCOME_STYLES[outcome]);
      showRunning();
    },
  };
}

function printTables(terminal: Terminal, { cases, summaries, comparisons }: ReportTables): void {
  for (const rows of [cases, summaries]) {
    const [head = '', ...lines] = columns(rows.map((row) => row.map((cell) => oneLine(cell)))).split('\n');
    terminal.print(`\n${head}`, 'bold');
    terminal.print(lines.join('\n'));
  }
  if (comparisons.length > 0) terminal.print('');
  for (const { text, verdict } of comparisons) terminal.print(oneLine(text), VERDICT_STYLES[verdict]);
}

async function verify(cli: CliContext, evals: Evals, plan: EvalPlan, flags: EvalFlags): Promise<void> {
  const { terminal, cwd } = cli;
  terminal.tell(`Verifying ${pluralize(plan.cases.length, 'case')}.`, 'dim');
  const { verified, files } = await evals.verify(plan, evalSettings(cli, flags, undefined), (each) => {
    if (flags.json) return;
    const label = oneLine(each.heldOut ? `${each.case} (held out)` : each.case);
    if (!each.fault) return terminal.print(`ok      ${label}: fails untouched, passes with its reference fix`, 'green');
    terminal.print(`not ok  ${label}: ${oneLine(each.fault)}`, 'red');
    if (each.fixed?.output.trim()) terminal.print(indented(each.fixed.output));
  });
  const sound = verified.filter(({ fault }) => !fault).length;
  if (flags.json) terminal.json({ version: 1, verified });
  else terminal.print(`Sound: ${sound} of ${pluralize(verified.length, 'case')}.`, 'bold');
  if (flags.out) evals.writeFiles(resolve(cwd, flags.out), files);
  if (sound < verified.length) process.exitCode = EXIT.checks;
}

async function saveCase(
  cli: CliContext,
  session: Session,
  flags: { check?: string; to?: string; checkFile?: string[]; heldOut?: boolean },
): Promise<void> {
  const { harness, terminal, cwd } = cli;
  const draft = session.draftCase();
  const check = flags.check ?? draft.check;
  if (!check?.trim()) {
    const nextStep = 'Give a command that passes once the task is done: --check CMD';
    throw new Problem('usage', 'A case needs a check.', nextStep);
  }
  const { folder, checkFiles, warnings } = await harness.saveCase(session, {
    folder: flags.to === undefined ? await confirmFolder(cli, draft.folder) : resolve(cwd, flags.to),
    check,
    checkFiles: flags.checkFile,
    heldOut: flags.heldOut,
  });
  for (const warning of warnings) terminal.warn(warning);
  terminal.print(`Saved the case in ${folder}\nCheck: ${check}`);
  if (checkFiles.length > 0) terminal.print(`Laid over each result before the check: ${formatList(checkFiles)}`);
  terminal.tell('To see that it fails untouched and passes with its solution, run "belay eval --verify" on it.');
}

async function confirmFolder({ terminal, cwd }: CliContext, folder: string): Promise<string> {
  const path = oneLine(relative(cwd, folder));
  if (await confirm(terminal, `Save the case, with a copy of your project, in ${path} [y,N]? `)) return folder;
  throw new Problem('usage', 'The case needs a folder, and nothing was saved.', `Name a new one, as in: --to ${path}`);
}
