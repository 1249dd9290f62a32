/* What the commands do with a session's commits: make them, find one, and edit its message. */
import type { Command } from '@commander-js/extra-typings';
import type { Session } from '../../harness/harness';
import { Problem } from '../../base/problem';
import type { CommandOf } from '../../harness/protocol/commands';
import { subjectLine } from '../../harness/protocol/git';
import type { CommitSeries, ProposedCommit } from '../../harness/protocol/review';
import { addCommand, usageProblem } from '../input/arguments';
import { editInGitEditor } from '../input/git-editor';
import { readStdin, reportingInterruption, stopOnSignal } from '../input/process-input';
import { canAsk, withProgress } from '../input/prompts';
import { reportDelivery } from '../output/commits';
import { Terminal } from '../output/terminal';
import { oneLine } from '../output/text';
import { CliContext } from './cli-context';

export function addRewordCommand(program: Command, cli: CliContext): void {
  const { terminal } = cli;
  addCommand(
    program,
    'reword <session> <commit> ["message"]',
    "Change a waiting commit's message, by default in your git editor",
    ['last 2 "Parse empty input"', 'last 1', 'last 1 - < message.txt'],
  ).action(async (name, key, message) => {
    if (message === undefined && !canAsk())
      throw usageProblem('There is no terminal for an editor. Give the message.', 'reword');
    const text = message === '-' ? await readStdin() : message;
    await cli.withSession(name, async (session) => {
      // Without commits of the agent's, review lists none, but there is still the one that Belay would make.
      const series =
        (await session.review()).commits ??
        (await withProgress(session, terminal, () => session.execute({ type: 'plan_commits' })));
      const saved = await reword(session, commitNamed(series, key), text);
      terminal.print(`Its subject is now: ${oneLine(subjectLine(saved))}`);
    });
  });
}

/** `belay accept` with `--commit` or `--branch`. */
export async function acceptAsCommits(
  session: Session,
  choices: Pick<CommandOf<'commit'>, 'branch' | 'message' | 'withMine' | 'flagged'>,
  terminal: Terminal,
): Promise<void> {
  const interrupted = stopOnSignal(session, terminal);
  const work = async (): Promise<void> => {
    await requireFlagged(session, choices);
    if (choices.message === undefined) await tellOfSavedMessage(session, terminal);
    interrupted.throwIfAborted();
    reportDelivery(session.id, await session.execute({ type: 'commit', ...choices }), terminal);
  };
  await reportingInterruption(interrupted, terminal, withProgress(session, terminal, work));
}

/** Saves the message, or else what the user makes of the present one in their editor, and returns it. */
export async function reword(
  session: Session,
  { key, message: present }: ProposedCommit,
  given?: string,
): Promise<string> {
  const message = given ?? editInGitEditor(session.root, 'COMMIT_EDITMSG', present).trim();
  if (message !== present || message === '') await session.execute({ type: 'edit_commit_message', key, message });
  return message;
}

/** `name` is a commit's key, or its number from 1. */
export function commitNamed(series: CommitSeries | undefined, name: string): ProposedCommit {
  const commits = series?.commits ?? [];
  const found = commits.find(({ key }) => key === name) ?? commits.find((_, index) => String(index + 1) === name);
  if (found) return found;
  if (commits.length === 0)
    throw new Problem('usage', 'No commit waits in this session.', 'Ask the agent to commit its work.');
  throw new Problem(
    'usage',
    `There is no commit "${name}".`,
    `Give a number from 1 to ${commits.length}, or a key that "belay status" lists.`,
  );
}

/** The Problem for an attempt to commit only some of the changes. */
export function notSelectable(cause: string, session: string): Problem {
  return new Problem(
    'usage',
    `Nothing was committed. The commits hold all of the changes, and ${cause}.`,
    `First reject what you do not want: belay reject ${session} PATH, or --hunk ID`,
  );
}

/** A message outlasts a commit that failed, and may be the reason that it did. */
async function tellOfSavedMessage(session: Session, terminal: Terminal): Promise<void> {
  const { commits: series, commitMessage } = await session.review();
  const saved = commitMessage ?? series?.commits.find(({ isRest }) => isRest)?.message;
  if (saved) terminal.tell(`Using the saved message "${oneLine(subjectLine(saved))}". --message replaces it.`, 'dim');
}

/** In a plain accept a path selects, so here one that names no flagged file is a misunderstanding. */
async function requireFlagged(
  session: Session,
  { flagged = [], withMine }: Pick<CommandOf<'commit'>, 'flagged' | 'withMine'>,
): Promise<void> {
  if (flagged.length === 0) return;
  const review = await session.review();
  // Review's commits leave the user's own changes out, and those may be flagged too.
  const series =
    withMine && review.commits ? await session.execute({ type: 'plan_commits', withMine }) : review.commits;
  const files = [...review.files, ...(series?.commits.flatMap((commit) => commit.files) ?? [])];
  const known = new Set([...files.filter(({ flag }) => flag), ...(series?.flagged ?? [])].map(({ path }) => path));
  const other = flagged.find((path) => !known.has(path));
  if (other !== undefined)
    throw notSelectable(`a path only lets a flagged file in, which ${oneLine(other || '.')} is not`, session.id);
}
