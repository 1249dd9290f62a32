import { resolve } from 'node:path';
import { Option, type Command } from '@commander-js/extra-typings';
import { hashBytes } from '../../base/files/entry';
import { contains } from '../../base/files/host-paths';
import { folderAlone, workingFolder, type Project } from '../../base/files/project';
import { Problem } from '../../base/problem';
import type { Session, TemplateFile } from '../../harness/harness';
import { awaitsResuming, MAX_ATTEMPTS } from '../../harness/protocol/attempts';
import type { CommandOf } from '../../harness/protocol/commands';
import { allAttached, requireWithinLimits, type Attached } from '../../harness/protocol/content';
import type { EventOf } from '../../harness/protocol/events';
import { isReadOnly, planOf, type Plan } from '../../harness/protocol/modes';
import { changedSettings, newSettings, type Settings } from '../../harness/protocol/settings';
import { addCommand, positiveInteger, projectPath, repeatable, usageProblem } from '../input/arguments';
import { messageText } from '../input/process-input';
import { repositoryConsent } from '../input/prompts';
import { changedSettingsFrom, chosenSettings, newSettingsFrom } from '../input/setting-flags';
import { EXIT } from '../output/exit-status';
import { columns, oneLine } from '../output/text';
import { runAttempts, withItsAttempts } from './attempts';
import type { CliContext } from './cli-context';
import { addTurnCommand, executeAndReport, type TurnFlags } from './turn';

const ATTACH_OPTION = repeatable('--attach <FILE>', 'Send this text file or image with the message');

/** The commands that put the agent to work. */
export function addRunCommands(program: Command, cli: CliContext): void {
  const { harness, terminal } = cli;
  /** Each `--model` of `belay run`. The parsed flags have only the last. */
  const models: string[] = [];

  addTurnCommand(program, 'run <"task">', 'Start a session on this folder; "-" reads the task from stdin', [
    '"fix the failing test"',
    '"move the cache to Redis" --mode plan',
    '"fix the lint errors" --max-cost 2 --accept',
    '"fix the flaky test" --attempts 3',
    '- --model ollama/qwen3-coder < task.md',
  ])
    .addOption(ATTACH_OPTION)
    .option(
      '--attempts <N>',
      `Try the task up to ${MAX_ATTEMPTS} times at once, and rank the results; repeat --model to try several`,
      positiveInteger('--attempts'),
    )
    .on('option:model', (model: string) => models.push(model))
    .action(async (task, { attempts = 1, ...flags }) => {
      const text = await messageText(task);
      const project = await harness.project(cli.cwd, repositoryConsent(terminal, flags.trustProject));
      if (attempts === 1 && new Set(models).size > 1)
        terminal.warn(oneLine(`Only ${models.at(-1)} runs. To try each model, add --attempts ${models.length}.`));
      if (attempts === 1) return runNewSession(cli, project, { text }, flags);
      const settings = await attemptSettings(cli, attempts, models, flags);
      const attached = await attachedFiles(cli, project, flags.attach);
      await runAttempts(
        cli,
        await harness.createAttempts(project, settings),
        { type: 'send', text, ...attached },
        flags,
      );
    });

  addTurnCommand(program, 'task [NAME] ["input"]', 'List the ready-made tasks, or run one in a new session', [
    'explain --file src/cart.js --lines 7-9',
    'commit | git commit -F -',
  ])
    .option('--file <PATH>', 'The file that the task is about')
    .option('--lines <A-B>', 'The lines of that file, counted from 1')
    .option('--print', 'Print the message that the task would send, and run nothing')
    .addOption(ATTACH_OPTION)
    .action(async (name, input, flags) => {
      if (name === undefined) return listTasks(cli, flags.json);
      const words = input && (await messageText(input));
      const { trustProject } = flags;
      let project = await harness.project(cli.cwd, { trustProject });
      const task = await harness.task(project, name);
      // Only a task that gets a sandbox is worth the question about the whole repository.
      if (task.tools && !flags.print)
        project = await harness.project(cli.cwd, repositoryConsent(terminal, trustProject));
      const text = await harness.writeTask(project, task, {
        input: words,
        file: taskFile(flags, project),
        settings: chosenSettings(flags),
      });
      if (flags.print) return terminal.print(text);
      const mode = chosenSettings(flags).mode === undefined ? task.mode : undefined;
      await runNewSession(cli, project, { text, task: { mode, tools: task.tools } }, flags);
    });

  addTurnCommand(program, 'resume <session> ["message"]', 'Go on with a session, by default with its own settings', [
    'last "now add a test for empty input"',
    'last --extend',
  ])
    .addOption(ATTACH_OPTION)
    .addOption(noAttachOption())
    .option('--extend', 'First extend the limit that ended the last turn, by the amount that it offered')
    .action(async (name, message, flags) => {
      const text = message === undefined ? undefined : await messageText(message);
      await cli.withSession(name, async (session) => {
        const isPlain =
          text === undefined &&
          !flags.extend &&
          Object.values(chosenSettings(flags)).every((each) => each === undefined);
        if (isPlain && session.attempt && awaitsResuming(harness.attemptSummaries(session.attempt)))
          return runAttempts(cli, await harness.attempts(await withItsAttempts(cli, session)), { type: 'send' }, flags);
        const given = await attachedFiles(
          cli,
          contains(session.root, cli.cwd) ? session : folderAlone(cli.cwd),
          flags.attach,
        );
        const settings = await withOutputSchema(cli, changedSettingsFrom(flags, session.settings), flags.outputSchema);
        const attached = text === undefined || flags.noAttach ? given : await withRewoundAttachments(session, given);
        const { mode } = chosenSettings(flags);
        // Called for its side effect: `review` repairs the store if it has lost a pending file. A running turn can do
        // that only in part.
        await session.review();
        if (flags.extend) await session.execute({ type: 'extend_limit' });
        await executeAndReport(
          session,
          { type: 'send', text, ...attached, settings, task: mode && { mode } },
          flags,
          cli,
        );
      });
    });

  addCommand(program, 'plan <session>', "Print a session's newest plan, as Markdown", ['last > plan.md']).action(
    (name) => cli.withSession(name, (session) => terminal.exact(Buffer.from(`${requirePlan(session).text}\n`))),
  );

  addTurnCommand(program, 'approve <session>', "Approve a session's plan, and carry it out", [
    'last',
    'last --plan plan.md',
  ])
    .option('--plan <FILE>', 'Carry out this text as the plan; "-" reads it from stdin')
    .action(async (name, flags) => {
      if (isReadOnly(chosenSettings(flags))) throw usageProblem('A plan is carried out in Act mode.', 'approve');
      const text = flags.plan === undefined ? undefined : await planText(cli, flags.plan);
      await cli.withSession(name, async (session) => {
        const { id } = requirePlan(session);
        const changed = changedSettingsFrom(flags, { ...session.settings, mode: 'act' });
        const settings = await withOutputSchema(cli, changed, flags.outputSchema);
        if (text !== undefined) await session.execute({ type: 'edit_plan', plan: id, text });
        await session.execute({ type: 'approve_plan', plan: id });
        await executeAndReport(session, { type: 'send', settings }, flags, cli);
      });
    });
}

async function runNewSession(
  cli: CliContext,
  project: Project,
  message: Pick<CommandOf<'send'>, 'text' | 'task'>,
  flags: TurnFlags & { attach?: string[] },
): Promise<void> {
  const { harness, terminal, env } = cli;
  const settings = await withOutputSchema(cli, newSettingsFrom(flags, env), flags.outputSchema);
  const attached = await attachedFiles(cli, project, flags.attach);
  const session = await harness.create(project, settings);
  try {
    if (flags.json) for (const event of session.events) terminal.json(event);
    else terminal.tell(`Session ${session.id}, ${settings.model}`, 'dim');
    if (project.folder && !flags.json)
      terminal.tell(
        oneLine(`It has the whole repository ${project.root}, and starts in ${project.folder}`, 2000),
        'dim',
      );
    await executeAndReport(session, { type: 'send', ...message, ...attached }, flags, cli);
  } finally {
    await session.close();
  }
}

/** The models take turns. A base URL holds for the provider of the first. */
async function attemptSettings(
  cli: CliContext,
  count: number,
  models: string[],
  flags: TurnFlags,
): Promise<Settings[]> {
  if (count > MAX_ATTEMPTS) throw usageProblem(`--attempts cannot be more than ${MAX_ATTEMPTS}.`, 'run');
  if (models.length > count) throw usageProblem(`${models.length} models need at least as many attempts.`, 'run');
  if (flags.preview) throw usageProblem('--preview reaches one sandbox, so it cannot go with --attempts.', 'run');
  const first = await withOutputSchema(
    cli,
    newSettings({ ...chosenSettings(flags), model: models[0] }, cli.env),
    flags.outputSchema,
  );
  return Array.from({ length: count }, (_, index) => changedSettings({ model: models[index % models.length] }, first));
}

/** Applies `--output-schema`. An empty file name removes the session's schema. */
async function withOutputSchema({ harness, cwd }: CliContext, settings: Settings, file?: string): Promise<Settings> {
  let { outputSchema } = settings;
  if (file !== undefined) outputSchema = file ? await harness.readOutputSchema(resolve(cwd, file)) : undefined;
  if (outputSchema && settings.mode === 'plan')
    throw new Problem(
      'usage',
      'A turn in Plan mode ends in a plan, so it cannot have an output schema.',
      'Use --mode ask, or --output-schema "" for none.',
    );
  return { ...settings, outputSchema };
}

/**
 * `--no-attach` may be combined with `--attach`, so Commander must not treat it as the negation. It sets `noAttach`.
 */
function noAttachOption(): Option<'--noAttach'> {
  const option = new Option('--no-attach', 'Leave out what was attached to the message that this one replaces');
  option.negate = false;
  return option as unknown as Option<'--noAttach'>;
}

async function attachedFiles({ harness, cwd }: CliContext, project: Project, files: string[] = []): Promise<Attached> {
  const parts = files.map((file) => harness.attachments.attachFile(project, resolve(cwd, file)));
  const attached = allAttached(await Promise.all(parts));
  requireWithinLimits(attached);
  return attached;
}

/** The attachments of the message that a rewind took back, until another message has taken its place. */
export function rewoundAttachments({ events }: Session): EventOf<'rewound'>['attached'] {
  const last = events.findLast(({ type }) => type === 'rewound' || type === 'user_message');
  return last?.type === 'rewound' ? last.attached : undefined;
}

/** Adds the rewound message's attachments to those given. A file that is given again replaces its earlier copy. */
async function withRewoundAttachments(session: Session, given: Attached): Promise<Attached> {
  const { images = [], attachments = [] } = rewoundAttachments(session) ?? {};
  const labels = new Set(given.attachments?.flatMap(({ label }) => [label, `${label} (cut)`]));
  const hashes = new Set(given.images?.map(({ bytes }) => hashBytes(bytes)));
  const earlierImages = images
    .filter((hash) => !hashes.has(hash))
    .map(async (hash) => ({
      label: 'An earlier image',
      bytes: await session.content({ kind: 'file', hash, size: 0 }),
    }));
  const earlier = {
    images: await Promise.all(earlierImages),
    attachments: attachments.filter(({ label }) => !labels.has(label)),
  };
  return allAttached([earlier, given]);
}

async function listTasks({ harness, terminal, cwd }: CliContext, json = false): Promise<void> {
  const { tasks, problems } = await harness.tasks(cwd);
  const rows = tasks.map(({ name, description, origin }) => [name, oneLine(description), oneLine(origin)]);
  if (json) terminal.json(tasks.map(({ name, description, mode, origin }) => ({ name, description, mode, origin })));
  else terminal.print(columns(rows));
  for (const problem of problems.values()) terminal.problem(problem);
  if (problems.size > 0) process.exitCode = EXIT.usage;
}

function taskFile({ file, lines }: { file?: string; lines?: string }, project: Project): TemplateFile | undefined {
  if (file === undefined) {
    if (lines !== undefined) throw usageProblem('--lines needs --file.', 'task');
    return undefined;
  }
  const path = projectPath(file, project.root, workingFolder(project));
  if (path === '') throw usageProblem('--file names the whole project. Give a file or folder in it.', 'task');
  if (lines === undefined) return { path };
  const [, first, last = first] = /^([1-9]\d{0,8})(?:-([1-9]\d{0,8}))?$/.exec(lines) ?? [];
  if (Number(first) <= Number(last)) return { path, lines: { first: Number(first), last: Number(last) } };
  throw new Problem('usage', `--lines cannot be "${lines}".`, 'Give a line, or the first and the last, as in 10-25.');
}

function requirePlan(session: Session): Plan {
  const found = planOf(session.events);
  if (found) return found;
  throw new Problem('usage', 'This session has no plan.', `Ask for one: belay resume ${session.id} "..." --mode plan`);
}

async function planText({ harness, cwd }: CliContext, file: string): Promise<string> {
  const text = file === '-' ? await messageText(file) : await harness.readText(resolve(cwd, file));
  if (text === undefined) throw new Problem('usage', `There is no file ${file}.`, 'Give --plan a Markdown file.');
  return text;
}
