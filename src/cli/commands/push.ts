import type { Command } from '@commander-js/extra-typings';
import type { Session } from '../../harness/harness';
import { Problem, toProblem } from '../../base/problem';
import { pullRequestFault, pushText, type PullRequestPlan } from '../../harness/protocol/git';
import { pluralize } from '../../harness/protocol/wording';
import { addCommand, positiveInteger, usageProblem } from '../input/arguments';
import { editInGitEditor } from '../input/git-editor';
import { reportingInterruption, stopOnSignal } from '../input/process-input';
import { canAsk, confirm, readAnswer, withProgress } from '../input/prompts';
import { EXIT } from '../output/exit-status';
import { Terminal } from '../output/terminal';
import { indented, oneLine } from '../output/text';
import { CliContext } from './cli-context';

type Text = Pick<PullRequestPlan, 'title' | 'body'>;

interface PushFlags {
  pushOnly?: true;
  base?: string;
  title?: string;
  commits?: number;
  dryRun?: true;
  yes?: true;
}

export function addPushCommand(program: Command, cli: CliContext): void {
  const { terminal } = cli;
  addCommand(program, 'push [session]', "Push the branch with a session's commits, and create a pull request", [
    'last',
    'last --dry-run',
    'last --base develop --title "Parse empty input" --yes',
  ])
    .option('--push-only', 'Make no pull request; this also pushes commits on the base branch itself')
    .option('--base <BRANCH>', 'The branch to merge into, in place of the one that Belay finds')
    .option('--title <TEXT>', "The pull request's title, in place of the drafted one")
    .option(
      '--commits <ID>',
      'Push the branch of these commits, not the newest; "belay status" gives the ids',
      positiveInteger('--commits'),
    )
    .option('--dry-run', 'Show what would be done, and push nothing')
    .option('--yes', 'Do not ask first')
    .action((name = 'last', flags) => {
      if (flags.pushOnly && (flags.base ?? flags.title) !== undefined)
        throw usageProblem('--push-only makes no pull request, so it takes no --base or --title.', 'push');
      return cli.withSession(name, (session) => {
        const interrupted = stopOnSignal(session, terminal);
        const work = withProgress(session, terminal, () => planAndPush(session, flags, terminal, interrupted));
        return reportingInterruption(interrupted, terminal, work);
      });
    });
}

async function planAndPush(
  session: Session,
  { pushOnly, base, title, commits, dryRun, yes }: PushFlags,
  terminal: Terminal,
  interrupted: AbortSignal,
): Promise<void> {
  const plan = await session.execute({ type: 'plan_pull_request', deliveryId: commits, base, pushOnly });
  const { deliveryId, tip, obstacle } = plan;
  if (obstacle && !pushOnly) throw new Problem('usage', `Nothing was pushed. ${obstacle.message}`, obstacle.nextStep);
  const drafted = pushOnly ? undefined : { title: title ?? plan.title, body: plan.body };
  showPlan(plan, drafted, terminal);
  if (dryRun) return;
  const choice = canAsk() && !yes ? await askToPush(session, drafted, terminal, interrupted) : { text: drafted };
  if (interrupted.aborted) process.exitCode = EXIT.interrupted;
  if (!choice || interrupted.aborted) return terminal.tell('Nothing was pushed.');

  const command = { type: 'push', deliveryId, tip, base, pushOnly: !choice.text, canPrompt: canAsk() } as const;
  const pushed = await session.execute({ ...command, ...choice.text });
  const [heading, outcome] = pushText(pushed);
  terminal.print(`${oneLine(heading)}.`, 'bold');
  if (pushed.failure) {
    terminal.tell(`error: ${outcome}`, 'red');
    process.exitCode = interrupted.aborted ? EXIT.interrupted : EXIT.failed;
  } else if (outcome) terminal.print(outcome);
}

function showPlan(plan: PullRequestPlan, text: Text | undefined, terminal: Terminal): void {
  const { branch, remote, remoteUrl, base, commits, commitCount, url, warnings } = plan;
  const what = commitCount > 0 ? `${pluralize(commitCount, 'commit')} to push:` : 'it has all of the commits.';
  terminal.print(oneLine(`${branch} goes to ${remote} (${remoteUrl}); ${what}`), 'bold');
  if (commitCount > commits.length) terminal.print(`  ${commitCount - commits.length} older ones, and`);
  for (const { id, subject, isMine } of commits)
    terminal.print(`  ${id.slice(0, 7)}  ${isMine ? '(yours) ' : ''}${oneLine(subject, 200)}`);
  if (text && base) {
    terminal.print(`\nPull request into ${oneLine(`${base.remote}/${base.branch}`)}:`, 'bold');
    showText(text, terminal);
    if (url) terminal.tell(`If ${oneLine(url)} is still open, it gets the commits and keeps its text.`);
  }
  for (const warning of warnings) terminal.warn(oneLine(warning));
}

function showText({ title, body }: Text, terminal: Terminal): void {
  terminal.print(`\n${indented(`${oneLine(title)}\n\n${body}`)}\n`);
}

/** Resolves to undefined for a no. A choice without `text` only pushes. */
async function askToPush(
  session: Session,
  drafted: Text | undefined,
  terminal: Terminal,
  signal: AbortSignal,
): Promise<{ text?: Text } | undefined> {
  if (!drafted) return (await confirm(terminal, 'Push [y/N]? ', signal)) ? {} : undefined;
  for (let text = drafted; ;) {
    const question = '[y] Push and create it  [e] Edit the text  [p] Only push  [N] Cancel: ';
    const answer = (await readAnswer(terminal, question, signal))?.toLowerCase() ?? '';
    if (answer === 'p') return {};
    if (answer === '' || /^(no?|q)$/.test(answer)) return undefined;
    try {
      if (answer === 'e') {
        const [title = '', ...body] = editInGitEditor(session.root, 'PULL_REQUEST.md', `${text.title}\n\n${text.body}`)
          .trim()
          .split('\n');
        text = { title: title.trim(), body: body.join('\n').trim() };
        showText(text, terminal);
      }
      const fault = pullRequestFault(text);
      if (fault) terminal.warn(fault);
      else if (/^y(es)?$/.test(answer)) return { text };
    } catch (error) {
      terminal.problem(toProblem(error));
    }
  }
}
