import type { Command } from '@commander-js/extra-typings';
import { Problem } from '../../base/problem';
import { DEFAULT_TUNING, tuningText } from '../../harness/protocol/tuning';
import { newSettings, parseSetting } from '../../harness/protocol/settings';
import { addCommand, positiveInteger, repeatable, usageProblem } from '../input/arguments';
import { abortOnSignal } from '../input/process-input';
import { confirm, repositoryConsent } from '../input/prompts';
import { chosenSettings, withSettingFlags } from '../input/setting-flags';
import { oneLine } from '../output/text';
import type { CliContext } from './cli-context';
import { MAX_JOBS, progress, SHARED_SETTINGS, unlessStopped, warnOnce } from './evals';

/** `belay tune`. Its limits on cost and tokens hold for all of the tuning, and not for each attempt. */
export function addTuneCommand(program: Command, cli: CliContext): void {
  const { harness, terminal, env } = cli;
  const command = addCommand(
    program,
    'tune [SUITE]',
    "Improve the project's instructions and skills, if held-out cases show a gain",
    ['--max-cost 20', 'evals --rounds 5 --runs 3 --max-cost 100'],
  )
    .option(
      '--max-cost <USD>',
      `US dollars for all of it; without a cap, you are asked to agree to ${DEFAULT_TUNING.usd}`,
      (text) => parseSetting('maxCost', '--max-cost', text),
    )
    .option('--max-tokens <N>', 'Tokens for all of it, in and out', positiveInteger('--max-tokens'))
    .option('--rounds <N>', `Proposals to try; ${DEFAULT_TUNING.rounds} unless set`, positiveInteger('--rounds'))
    .option('--runs <N>', `Attempts at each case; ${DEFAULT_TUNING.runs} unless set`, positiveInteger('--runs'))
    .option('--jobs <N>', 'Attempts at a time; 2 unless set', positiveInteger('--jobs'))
    .addOption(repeatable('--case <NAME>', 'Use only the cases with this name, glob or tag'))
    .option('--fresh', 'Start over, in place of resuming an unfinished tuning')
    .option('--image <IMAGE>', 'In place of the image that each case names')
    .option('--trust-project', 'Agree to the setup, hosts and servers that the cases ask for')
    .option('--json', 'Print the result as JSON');
  const shared = SHARED_SETTINGS.filter((name) => name !== 'maxCost' && name !== 'maxTokens');
  withSettingFlags(command, ['model', ...shared]).action(async (name, flags) => {
    const { rounds = DEFAULT_TUNING.rounds, runs = DEFAULT_TUNING.runs, jobs = 2, fresh = false } = flags;
    const { trustProject = false, image, maxTokens: tokens, maxCost } = flags;
    if (jobs > MAX_JOBS) throw usageProblem(`--jobs cannot be more than ${MAX_JOBS}.`, 'tune');
    const signal = abortOnSignal(terminal);
    const evals = await harness.evals({ trustProject, image, signal, warn: warnOnce(terminal) });
    const { suite, cases } = await evals.loadCases(cli.cwd, name, { patterns: flags.case, heldOut: true });
    evals.requireTunable({ cases, rounds });
    const project = await harness.project(cli.cwd, repositoryConsent(terminal, trustProject));
    const settings = newSettings({ ...chosenSettings(flags), image }, env);
    const isCapGiven = (maxCost ?? tokens) !== undefined;
    const cap = isCapGiven ? { usd: maxCost, tokens } : { usd: DEFAULT_TUNING.usd };
    const plan = { project, suite, cases, settings, rounds, runs, jobs, cap, fresh };
    terminal.tell(oneLine(tuningText(plan), 2000));
    if (!isCapGiven && !(await confirm(terminal, 'Start [y,N]? ', signal)))
      throw new Problem(
        'usage',
        'Nobody has agreed to that cost, so nothing was run.',
        'Give a cap, as in: --max-cost 10',
      );

    const listener = {
      ...progress(evals, terminal),
      onNews: (text: string) => terminal.tell(oneLine(text, 2000), 'bold'),
    };
    const tuned = evals.tune(plan, listener).then(({ sessionId, isProposed, summary, report, folder }) => {
      if (flags.json) return terminal.json({ version: 1, sessionId, isProposed, summary, report });
      terminal.print(`\n${summary}`);
      if (report) terminal.tell(oneLine(`The held-out report is in ${folder}`, 2000), 'dim');
      const steps = isProposed ? ['diff', 'review'] : ['trace'];
      if (isProposed) terminal.print(`The changes wait for review in session ${sessionId}.`, 'bold');
      terminal.tell(`Next: ${steps.map((step) => `belay ${step} ${sessionId}`).join('\n      ')}`, 'dim');
    });
    await unlessStopped(signal, terminal, tuned);
  });
}
