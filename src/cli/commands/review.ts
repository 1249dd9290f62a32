import type { Command } from '@commander-js/extra-typings';
import { Problem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import type { CommandOf, Decision } from '../../harness/protocol/commands';
import type { Review } from '../../harness/protocol/review';
import { formatList, pluralize } from '../../harness/protocol/wording';
import { addCommand, positiveInteger, repeatable, selectionOf, usageProblem } from '../input/arguments';
import { canAsk } from '../input/prompts';
import { checkOption } from '../input/setting-flags';
import { forTerminal } from '../output/advice';
import { statusParagraphs, warnOfChecks } from '../output/checks';
import { showCommit, warnOfCommitsLeft } from '../output/commits';
import { EXIT } from '../output/exit-status';
import { patchLineStyle } from '../output/hunk';
import { reportDecision, reportStatus, unsavedWorkWarning, warnAboutReview } from '../output/review';
import type { Terminal } from '../output/terminal';
import { oneLine } from '../output/text';
import type { CliContext } from './cli-context';
import { acceptAsCommits, commitNamed, notSelectable } from './commits';
import { decideOrAsk, reviewAtPrompt } from './review-prompt';

const INVALID_JSON_HELP = 'Go on even if this part of a change leaves a JSON file invalid';

const CONFLICT_CHOICES = new Map<string, CommandOf<'resolve_conflict'>['choice']>([
  ['mine', 'drop'],
  ['agent', 'take'],
  ['redo', 'redo'],
  ['drop', 'drop'],
  ['take', 'take'],
]);

/** The commands that show the pending changes and decide on them. */
export function addReviewCommands(program: Command, cli: CliContext): void {
  const { terminal } = cli;

  addCommand(program, 'review [session]', 'Accept or reject the pending changes hunk by hunk, at a prompt', [
    'last',
    'last --check "npm test"',
  ])
    .addOption(checkOption("What the key c runs, in place of the session's checks"))
    .action((name = 'last', { check }) => {
      if (!canAsk()) {
        throw new Problem(
          'usage',
          'review asks about each hunk, and there is no terminal to ask on.',
          `List the hunks with "belay status ${name}", and give their ids to "belay accept" or "belay reject" with --hunk.`,
        );
      }
      return cli.withSession(name, (session) => reviewAtPrompt(session, check, terminal));
    });

  addCommand(program, 'status <session>', 'List pending hunks, commits, conflicts and what can be undone, with ids', [
    'last',
  ])
    .option('--json', 'Print the same as JSON')
    .action((name, { json }) =>
      cli.withSession(name, async (session) => {
        const review = await session.review();
        const status = await session.checks({ readsFolder: true });
        const { verdict, checks } = status;
        if (json) return terminal.json({ ...review, verdict, ...(checks.length > 0 && { checks }) });
        reportStatus(session.id, review, terminal);
        if (review.unsavedWork) terminal.print(`\n${unsavedWorkWarning(session.id)}`, 'yellow');
        for (const [text, style] of statusParagraphs(session.id, status, terminal))
          terminal.print(`\n${forTerminal(text)}`, style);
      }),
    );

  addCommand(program, 'diff <session> [PATH...]', 'Show the pending changes as a patch that git apply takes', [
    'last > changes.patch',
    'last src/parser.ts',
    'last --color | less -R',
    'last --commit 2',
  ])
    .option('--commit <KEY>', 'Show only this commit, by its key or number; a rebased one with how it differs')
    .option('--color', 'Colour the patch in a pipe too, as for "less -R"; git apply does not take that')
    .option('--json', 'Print the files and their hunks, with ids, as JSON')
    .action((name, paths, { commit, color, json }) =>
      cli.withSession(name, async (session) => {
        const selection = await selectionOf(paths, undefined, session, cli.cwd);
        const review = limitedTo(selection.paths, await session.review());
        const chosen = commit === undefined ? undefined : commitNamed(review.commits, commit);
        if (json) return terminal.json(chosen ?? review);
        if (color) terminal.forceColour();
        if (chosen) return showCommit(session, chosen, terminal);
        if (review.files.length === 0)
          terminal.tell(`No pending changes${paths.length > 0 ? ` in ${oneLine(formatList(paths))}` : ''}.`);
        terminal.exact(await session.patch(selection.paths && review.files), patchLineStyle);
        if (review.commits?.commits.length)
          terminal.tell(`To see each of the commits that wait: belay diff ${session.id} --commit NUMBER`, 'dim');
        warnAboutReview(session.id, review, terminal);
      }),
    );

  addCommand(program, 'accept <session> [PATH...]', 'Write pending changes to your files: all, or those named', [
    'last',
    'last src/parser.ts',
    'last --hunk 3f9c2a7d10be',
    'last --commit',
    'last --branch fix-parser',
  ])
    .addOption(repeatable('--hunk <ID>', 'Accept this hunk; "belay status" gives the ids'))
    .option('--allow-invalid-json', INVALID_JSON_HELP)
    .option('--commit', 'Accept all as commits on your branch; each PATH then names a flagged file to include')
    .option(
      '--branch <NAME>',
      'The same on a new branch, or on one that this session made; your files, index and HEAD stay as they are',
    )
    .option('--message <TEXT>', 'The message of the only commit, or of the one for what the agent did not commit')
    .option('--with-mine', 'Also commit your own uncommitted changes to the same files')
    .action((name, paths, { hunk, allowInvalidJson, commit, branch, message, withMine }) => {
      const makesCommits = commit === true || branch !== undefined;
      if (makesCommits && hunk) throw notSelectable('--hunk cannot choose among them', name);
      if (!makesCommits && (message !== undefined || withMine))
        throw usageProblem(`${withMine ? '--with-mine' : '--message'} needs --commit or --branch.`, 'accept');
      return cli.withSession(name, async (session) => {
        const selection = await selectionOf(paths, hunk, session, cli.cwd);
        if (makesCommits || (!selection.paths && !selection.hunks)) await warnOfChecks(session, terminal);
        if (makesCommits)
          return acceptAsCommits(session, { branch, message, withMine, flagged: selection.paths }, terminal);
        const decision = await decideAndReport(session, { type: 'accept', ...selection, allowInvalidJson }, terminal);
        await warnOfCommitsLeft(session, decision, terminal);
      });
    });

  addCommand(program, 'reject <session> [PATH...]', 'Discard pending changes: all, or those named', [
    'last README.md --reason "leave the docs alone"',
  ])
    .addOption(repeatable('--hunk <ID>', 'Reject this hunk; "belay status" gives the ids'))
    .option('--reason <TEXT>', 'Why; the model reads this when the session goes on')
    .option('--allow-invalid-json', INVALID_JSON_HELP)
    .action((name, paths, { hunk, reason, allowInvalidJson }) =>
      cli.withSession(name, async (session) => {
        const selection = await selectionOf(paths, hunk, session, cli.cwd);
        const command = { type: 'reject', ...selection, reason, allowInvalidJson } as const;
        const { hunks } = await decideAndReport(session, command, terminal);
        if (reason?.trim() && hunks > 0) terminal.tell(`To make a rule of this: belay remember ${session.id}`, 'dim');
      }),
    );

  addCommand(program, 'undo <session>', 'Take back an accept, commits or a rejection; the hunks are pending again', [
    'last',
    'last --rejection',
  ])
    .option(
      '--accept <ID>',
      'Undo this accept, not the newest; "belay status" gives the ids',
      positiveInteger('--accept'),
    )
    .option('--rejection', 'Undo the newest rejection, or Keep Mine in a conflict')
    .option(
      '--decision <ID>',
      'Undo this decision, of any kind; "belay status" gives the ids',
      positiveInteger('--decision'),
    )
    .action((name, { accept, rejection, decision }) =>
      cli.withSession(name, async (session) => {
        const undone = await session.execute({ type: 'undo', accept, rejection, decision });
        process.exitCode = reportDecision('Undid', undone, terminal);
      }),
    );

  addCommand(program, 'sync [session]', "Bring your own changes into a session's copy; by default the last", [
    'last',
    'last --follow-branch',
  ])
    .option('--follow-branch', 'Move the session to the branch that the folder is on now')
    .action((name = 'last', { followBranch }) =>
      cli.withSession(name, async (session) => {
        const { changed, paused } = await session.execute({ type: 'sync', followBranch });
        const news = changed > 0 ? `Took in ${pluralize(changed, 'changed file')}.` : 'No file changed.';
        if (!paused) terminal.print(news);
        const review = await session.review();
        warnAboutReview(session.id, review, terminal);
        if (paused || review.conflicts.length > 0) process.exitCode = EXIT.conflict;
      }),
    );

  addCommand(
    program,
    'resolve <session> <conflict-id> <mine|agent|redo>',
    "Resolve a conflict: keep your lines (mine, or drop), use the agent's (agent, or take), or ask it to redo them",
    ['last 3f9c2a7d10be mine'],
  ).action((name, id, word) => {
    const choice = CONFLICT_CHOICES.get(word);
    if (!choice) throw usageProblem(`"${word}" is not a choice. Give mine, agent or redo.`, 'resolve');
    return cli.withSession(name, async (session) => {
      await session.execute({ type: 'resolve_conflict', id, choice });
      const outcomes = {
        take: `The agent's change is pending again. See it with: belay diff ${session.id}`,
        drop: 'Kept your lines.',
        redo: `The agent will be asked to make the change again. Start it with: belay resume ${session.id}`,
      };
      terminal.print(outcomes[choice]);
      warnAboutReview(session.id, await session.review(), terminal);
    });
  });
}

/** The review of only these files and folders. A renamed file is found by either of its names. */
function limitedTo(paths: string[] | undefined, review: Review): Review {
  if (!paths) return review;
  const isNamed = ({ path, oldPath = path }: { path: string; oldPath?: string }): boolean =>
    paths.some((named) => named === '' || [path, oldPath].some((each) => `${each}/`.startsWith(`${named}/`)));
  const { files, conflicts, undelivered, commits: series } = review;
  const commits = series?.commits.map(({ original, ...commit }) => ({
    ...commit,
    files: commit.files.filter(isNamed),
    original: original && { ...original, differences: original.differences.filter(isNamed) },
  }));
  return {
    ...review,
    files: files.filter(isNamed),
    conflicts: conflicts.filter(isNamed),
    undelivered: undelivered.filter(isNamed),
    commits: series && commits && { ...series, commits },
  };
}

async function decideAndReport(
  session: Session,
  command: CommandOf<'accept' | 'reject'>,
  terminal: Terminal,
): Promise<Decision> {
  const decision = await decideOrAsk(session, command, terminal);
  process.exitCode = reportDecision(command.type === 'accept' ? 'Accepted' : 'Rejected', decision, terminal);
  if ((await session.review()).unsavedWork) terminal.warn(unsavedWorkWarning(session.id));
  return decision;
}
