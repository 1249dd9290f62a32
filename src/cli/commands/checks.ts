import type { Command } from '@commander-js/extra-typings';
import type { Session } from '../../harness/harness';
import { verdictOf } from '../../harness/protocol/checks';
import type { CommandOf, CommandResults } from '../../harness/protocol/commands';
import { judgementText } from '../../harness/protocol/review';
import { reportLines } from '../../harness/protocol/rules';
import { addCommand, checkAction, eventId, repeatable, selectionOf } from '../input/arguments';
import { abortOnSignal, stopOnSignal, unlessInterrupted } from '../input/process-input';
import { withLiveView } from '../input/prompts';
import { changedSettingsFrom, checkOption, chosenSettings, withSettingFlags } from '../input/setting-flags';
import { reportFailureOutput, runParagraph, showDraftedRule } from '../output/checks';
import { EXIT } from '../output/exit-status';
import type { Terminal } from '../output/terminal';
import { indented, oneLine } from '../output/text';
import type { CliContext } from './cli-context';
import { TRUST_PROJECT_HELP } from './turn';

const MAX_RULE_LINE_BYTES = 800;

/** The commands that judge the pending changes: by the project's checks, by a model, and by rules. */
export function addCheckCommands(program: Command, cli: CliContext): void {
  const { terminal } = cli;

  addCommand(
    program,
    'check <session> [PATH...]',
    'Run the checks on your files plus pending changes: all, or those named',
    ['last src/parser.ts --check "npm test"'],
  )
    .addOption(repeatable('--hunk <ID>', 'Include this hunk; "belay status" gives the ids'))
    .addOption(checkOption("Run this in place of the session's checks"))
    .option('--trust-project', TRUST_PROJECT_HELP)
    .option('--json', 'Print the result as JSON')
    .action((name, paths, { hunk, check: checks, trustProject, json }) =>
      cli.withSession(name, async (session) => {
        const selection = await selectionOf(paths, hunk, session, cli.cwd);
        const result = await executeLive(session, { type: 'check', ...selection, checks, trustProject }, terminal);
        if (!result) return;
        const { isStale, ...run } = result;
        const verdict = verdictOf(run, isStale);
        if (verdict !== 'passed') process.exitCode = EXIT.checks;
        if (json) return terminal.json({ ...run, verdict });
        reportFailureOutput(run, terminal);
        terminal.print(...runParagraph({ run, isStale }, terminal));
      }),
    );

  const judge = addCommand(program, 'judge <session>', 'Have a model review the pending changes against the task', [
    'last',
  ]).option('--json', 'Print the verdict as JSON');
  withSettingFlags(judge, ['model', 'baseUrl']).action((name, flags) =>
    cli.withSession(name, async (session) => {
      terminal.status('The judge reviews the changes');
      const settings = changedSettingsFrom(flags, session.settings);
      const judgement = await session.execute({ type: 'judge', settings });
      const [title, body] = judgementText(judgement);
      if (flags.json) terminal.json(judgement);
      else if (judgement.failure === undefined) terminal.print(`${title}\n${body}`.trim());
      else terminal.problem({ message: `${title}. ${body}`, nextStep: 'Try again, or choose another model.' });
      if (judgement.failure !== undefined) process.exitCode = EXIT.failed;
    }),
  );

  const remember = addCommand(
    program,
    'remember <session>',
    'Draft a tested rule from your last rejection or edit, as a pending change',
    ['last', 'last --reason "never log from library code"'],
  )
    .option('--correction <ID>', 'The rejection or edit with this event id, in place of the newest', eventId)
    .option('--reason <TEXT>', 'What the rule is to prevent')
    .option('--trust-project', TRUST_PROJECT_HELP)
    .option('--json', 'Print the result as JSON');
  withSettingFlags(remember, ['model', 'baseUrl']).action((name, flags) =>
    cli.withSession(name, async (session) => {
      const { correction, reason, trustProject } = flags;
      const settings = changedSettingsFrom(flags, session.settings);
      const command = { type: 'remember', correction, reason, settings, trustProject } as const;
      const drafted = await executeLive(session, command, terminal);
      if (!drafted) return;
      if (flags.json) terminal.json(drafted);
      else await showDraftedRule(session, drafted, terminal);
      terminal.tell(`It holds once you accept it: belay accept ${session.id} ${drafted.path}`, 'dim');
    }),
  );

  const rules = addCommand(
    program,
    'rules [ACTION]',
    'List the rules, or with "test" try them on their examples and each other',
    ['list', 'test', 'test --json'],
  )
    .option('--trust-project', TRUST_PROJECT_HELP)
    .option('--json', 'Print JSON');
  withSettingFlags(rules, ['image', 'sandbox']).action((action = 'list', flags) => {
    checkAction('rules', { list: [], test: [] }, action, []);
    return action === 'list' ? listRules(cli, flags.json) : testRules(cli, flags);
  });
}

/** Executes a command that may use the sandbox, and shows its progress. Returns undefined if the user interrupts it. */
function executeLive<Given extends CommandOf<'check' | 'remember'>>(
  session: Session,
  command: Given,
  terminal: Terminal,
): Promise<CommandResults[Given['type']] | undefined> {
  const interrupted = stopOnSignal(session, terminal);
  return unlessInterrupted(
    interrupted,
    withLiveView(session, terminal, () => session.execute(command)),
  );
}

async function listRules({ harness, terminal, cwd }: CliContext, json: boolean | undefined): Promise<void> {
  const { rules, problems } = await harness.rules(cwd);
  for (const problem of problems) terminal.warn(problem);
  if (problems.length > 0) process.exitCode = EXIT.usage;
  if (json) return terminal.json(rules);
  if (rules.length === 0) terminal.tell('There are no rules. After a rejection, draft one: belay remember last');
  for (const { origin, kind, paths, message } of rules) {
    terminal.print(oneLine(`${origin}  ${kind}  ${paths?.join(', ') ?? 'everywhere'}`, MAX_RULE_LINE_BYTES), 'bold');
    terminal.print(indented(oneLine(message)));
  }
}

async function testRules(
  { harness, terminal, cwd }: CliContext,
  flags: { trustProject?: boolean; json?: boolean },
): Promise<void> {
  const { image, sandbox } = chosenSettings(flags);
  const signal = abortOnSignal(terminal);
  terminal.status('Testing the rules');
  const request = { image, sandbox, trustProject: flags.trustProject, signal };
  const report = await unlessInterrupted(signal, harness.testRules(cwd, request));
  if (!report) return;
  if (flags.json) terminal.json(report);
  else for (const line of reportLines(report)) terminal.print(oneLine(line, MAX_RULE_LINE_BYTES));
  if (!report.passed) process.exitCode = EXIT.checks;
}
