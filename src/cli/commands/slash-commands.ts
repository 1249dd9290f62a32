import { posix } from 'node:path';
import type { Project } from '../../base/files/project';
import { Problem } from '../../base/problem';
import type { FoundModel, Session } from '../../harness/harness';
import type { CommandOf, CommandResults } from '../../harness/protocol/commands';
import { planOf, type Plan } from '../../harness/protocol/modes';
import { parseModel, PROVIDERS } from '../../harness/protocol/providers';
import { changedSettings, MODES, parseSetting, type Mode, type Settings } from '../../harness/protocol/settings';
import { uses } from '../../harness/protocol/task-templates';
import type { CommandMenus, MenuItem } from '../input/completions';
import type { Composer } from '../input/composer';
import { editInGitEditor } from '../input/git-editor';
import type { Mentions } from '../input/mentions';
import { patchLineStyle } from '../output/hunk';
import { reportDecision, warnInConversation } from '../output/review';
import { columns, oneLine } from '../output/text';
import type { CliContext } from './cli-context';
import { askAboutChanges } from './review-prompt';

export const MODE_NAMES: Record<Mode, string> = { act: 'Act', plan: 'Plan', ask: 'Ask' };

const MODE_HELP: Record<Mode, string> = {
  act: 'Makes changes for you to review',
  plan: 'Proposes a plan, and changes nothing',
  ask: 'Answers, and changes nothing',
};

const KEY_HELP = [
  ['Enter', 'Send. While the agent works, this steers it'],
  ['Ctrl-J', 'Start a new line, as Alt-Enter does'],
  ['Esc', 'Stop the agent. Its changes are kept'],
  ['@', 'Attach a file'],
  ['Up, Down', 'Go through your earlier messages'],
  ['Shift-Tab', 'Switch the mode'],
  ['Ctrl-C', 'Stop the agent, or clear the input. Twice: exit'],
  ['Ctrl-D', 'Exit'],
];

/**
 * A command's name has no second slash, so a message may start with a path. The name may come twice, because a bare
 * `/mode` stays in the input, where people type it again.
 */
const COMMAND = /^\/([\w-]+)(?: \/\1)?(?:\s+(.*))?$/s;
// prettier-ignore
const NAMES = ['review', 'diff', 'undo', 'mode', 'model', 'task', 'approve', 'plan', 'continue', 'compact', 'new', 'help', 'exit'] as const;
const ALIASES = new Map([
  ['quit', 'exit'],
  ['clear', 'new'],
  ['tasks', 'task'],
]);

/** What the commands need of the conversation. */
export interface Chat {
  readonly cli: CliContext;
  readonly project: Project;
  readonly mentions: Mentions;
  readonly composer: Composer;
  readonly session: Session | undefined;
  /** For the next turn. */
  settings: Settings;
  /** Runs a turn. `typed` is what the user entered for it, and returns to the input if it cannot be sent. */
  send(command: Omit<CommandOf<'send'>, 'type'>, signal: AbortSignal, typed?: string): Promise<void>;
  /** Shows a turn as it runs, and then what came of it. */
  watching(session: Session, turn: () => Promise<CommandResults['send']>): Promise<void>;
  closeSession(): Promise<void>;
  leave(): void;
}

interface SlashCommand {
  help: string;
  /** Its name, in `[]` if it is optional. A command without one refuses any text after its name. */
  argument?: string;
  /** Runs at once, even during a turn. The other commands wait for the turn to end. */
  isImmediate?: boolean;
  /** Reads the keyboard itself, so it must not start while a message is being typed. */
  takesKeys?: boolean;
  run(argument: string, signal: AbortSignal): unknown;
}

/** The commands that start with `/` in a conversation, and their menus. */
export class SlashCommands implements CommandMenus {
  private readonly table = new Map<string, SlashCommand>(
    Object.entries<SlashCommand>({
      review: {
        help: 'Accept or reject the changes, hunk by hunk',
        takesKeys: true,
        run: (_, signal) => this.review(signal),
      },
      diff: { help: 'Show the pending changes', run: () => this.diff() },
      undo: { help: 'Undo your last accept', run: () => this.undo() },
      mode: { help: 'Act, plan or ask', argument: 'MODE', isImmediate: true, run: (mode) => this.setMode(mode) },
      model: { help: 'Choose the model', argument: 'NAME', isImmediate: true, run: (name) => this.setModel(name) },
      task: { help: 'Run a ready-made task', argument: 'NAME', run: (words, signal) => this.runTask(words, signal) },
      approve: { help: 'Carry out the plan', run: (_, signal) => this.approve(signal) },
      plan: { help: 'Edit the plan in your editor', takesKeys: true, run: () => this.editPlan() },
      continue: { help: 'Go on after a stop, an error or a limit', run: (_, signal) => this.goOn(signal) },
      compact: {
        help: 'Summarize the conversation to free context',
        argument: '[FOCUS]',
        run: (focus, signal) => this.compact(focus, signal),
      },
      new: { help: 'Start a new session', run: () => this.chat.closeSession() },
      help: { help: 'List the commands and keys', isImmediate: true, run: () => this.showHelp() },
      exit: { help: 'Exit, and keep the session', isImmediate: true, run: () => this.chat.leave() },
    } satisfies Record<(typeof NAMES)[number], SlashCommand>),
  );
  private listedModels: Promise<FoundModel[]> | undefined;
  private knownModels: FoundModel[] = [];

  constructor(private readonly chat: Chat) {}

  isCommand(text: string): boolean {
    return COMMAND.test(text);
  }

  isImmediate(text: string): boolean {
    return this.parse(text).command?.isImmediate === true;
  }

  takesKeys(text: string): boolean {
    return this.parse(text).command?.takesKeys === true;
  }

  lacksArgument(text: string): boolean {
    const { command, argument } = this.parse(text);
    return argument === '' && command?.argument !== undefined && !command.argument.startsWith('[');
  }

  async run(text: string, signal: AbortSignal): Promise<void> {
    const { name, command, argument } = this.parse(text);
    if (!command) throw new Problem('usage', `/${name} is not a command.`, '/help lists the commands.');
    if (argument && !command.argument)
      throw new Problem('usage', `/${name} takes no text after it.`, `Enter just /${name}.`);
    await command.run(argument, signal);
  }

  async commands(): Promise<MenuItem[]> {
    const own = [...this.table].map(([name, { help }]) => ({
      value: `/${name}`,
      label: `/${name}`,
      description: help,
    }));
    const tasks = await this.argument('task', '').catch(() => []);
    return [...own, ...tasks.map((task) => ({ ...task, value: `/task ${task.value}`, label: `/task ${task.label}` }))];
  }

  async argument(command: string, typed: string): Promise<MenuItem[]> {
    const { cli, project, settings } = this.chat;
    const item = (name: string, description?: string): MenuItem => ({ value: name, label: name, description });
    if (command === 'mode') return MODES.map((mode) => item(mode, MODE_HELP[mode]));
    if ((ALIASES.get(command) ?? command) === 'task') {
      const { tasks } = await cli.harness.tasks(project);
      return tasks.map(({ name, description }) => ({ ...item(name, description), value: `${name} ` }));
    }
    if (command !== 'model') return [];
    this.knownModels = await (this.listedModels ??= this.listModels());
    // A whole name that is typed must win over a listed one that only resembles it.
    const names = [...(typed.includes('/') ? [typed] : []), settings.model, ...this.knownModels.map(modelName)];
    const providers = PROVIDERS.filter(({ format }) => format !== 'editor');
    return [
      ...[...new Set(names)].map((name) => item(name, name === settings.model ? 'In use' : undefined)),
      ...providers.map(({ id, label }) => item(`${id}/`, `${label}: type the model's name`)),
    ];
  }

  private parse(text: string): { name: string; command: SlashCommand | undefined; argument: string } {
    const [, name = '', argument = ''] = COMMAND.exec(text) ?? [];
    return { name, command: this.table.get(ALIASES.get(name) ?? name), argument };
  }

  /** The models of the present provider, and of the servers on this machine. */
  private async listModels(): Promise<FoundModel[]> {
    const { models } = this.chat.cli.harness;
    const { model: name, baseUrl } = this.chat.settings;
    const { provider } = parseModel(name);
    const [own, local] = await Promise.all([models.list(provider, baseUrl).catch(() => []), models.discover()]);
    return [...own.map((model) => ({ provider, model, baseUrl })), ...local];
  }

  private requireSession(): Session {
    if (this.chat.session) return this.chat.session;
    throw new Problem('usage', 'This session has not started yet.', 'First say what the agent should do.');
  }

  private requirePlan(): Plan {
    const plan = planOf(this.chat.session?.events ?? []);
    if (plan && !plan.approved) return plan;
    throw new Problem('usage', 'No plan waits for approval.', 'To get one, enter /mode plan and say what you want.');
  }

  private async review(signal: AbortSignal): Promise<void> {
    const { composer, cli } = this.chat;
    const session = this.requireSession();
    await stopping(session, signal, () =>
      composer.suspended(() => askAboutChanges(session, undefined, cli.terminal, signal)),
    );
  }

  private async diff(): Promise<void> {
    const { terminal } = this.chat.cli;
    const session = this.requireSession();
    await session.execute({ type: 'sync' });
    const patch = await session.patch();
    if (patch.length === 0) terminal.tell('No pending changes.');
    terminal.exact(patch, patchLineStyle);
    warnInConversation(session.id, await session.review(), terminal);
  }

  private async undo(): Promise<void> {
    reportDecision('Undid', await this.requireSession().execute({ type: 'undo' }), this.chat.cli.terminal);
  }

  private setMode(name: string): void {
    const { chat } = this;
    const mode = parseSetting('mode', '/mode', name.toLowerCase());
    chat.settings = { ...chat.settings, mode };
    chat.cli.terminal.explain(
      `${MODE_NAMES[mode]} mode, from the next turn: the agent ${MODE_HELP[mode].toLowerCase()}.`,
      'dim',
    );
  }

  private async setModel(name: string): Promise<void> {
    const { chat } = this;
    const { provider } = parseModel(name);
    const { baseUrl } = this.knownModels.find((found) => modelName(found) === name) ?? {};
    const before = chat.settings;
    const changed = changedSettings({ model: name, baseUrl }, before);
    // Set before the wait, so that a message that follows at once does not go to the old model.
    chat.settings = changed;
    const obstacle = await chat.cli.harness.models.obstacle(provider, changed.baseUrl);
    if (obstacle) {
      chat.settings = { ...before, mode: chat.settings.mode };
      throw obstacle;
    }
    this.listedModels = undefined;
    chat.cli.terminal.tell(`${oneLine(name)}, from the next turn.`, 'dim');
  }

  private async runTask(words: string, signal: AbortSignal): Promise<void> {
    const { chat } = this;
    const { cli, project, settings } = chat;
    const [, name = '', input = ''] = /^(\S+)\s*(.*)$/s.exec(words) ?? [];
    const task = await cli.harness.task(project, name);
    const [named] = uses(task.template, 'file', 'place', 'selection') ? await chat.mentions.named(input) : [];
    const [, first, last = first] = /@(?:"[^"]+"|\S+?):([1-9]\d{0,8})(?:-(\d{1,9}))?/.exec(input) ?? [];
    const lines = Number(first) <= Number(last) ? { first: Number(first), last: Number(last) } : undefined;
    const file = named === undefined ? undefined : { path: posix.join(project.folder, named), lines };
    const text = await cli.harness
      .writeTask(project, task, { input: input || undefined, file, settings })
      .catch((error: unknown) => {
        chat.composer.putBack(`/task ${words} `);
        if (!(error instanceof Problem) || !error.nextStep.includes('--file')) throw error;
        throw new Problem(error.code, error.message, 'Name it with @, as in @src/cart.js or @src/cart.js:7-9.');
      });
    await chat.send({ text, task: { mode: task.mode, tools: task.tools } }, signal, `/task ${words}`);
  }

  private async approve(signal: AbortSignal): Promise<void> {
    const { chat } = this;
    const { id } = this.requirePlan();
    await this.requireSession().execute({ type: 'approve_plan', plan: id });
    chat.settings = { ...chat.settings, mode: 'act' };
    await chat.send({}, signal);
  }

  private async editPlan(): Promise<void> {
    const { composer, cli, project } = this.chat;
    const plan = this.requirePlan();
    const text = await composer.suspended(() => editInGitEditor(project.root, 'PLAN.md', plan.text).trim());
    const isChanged = text !== plan.text.trim();
    if (isChanged) await this.requireSession().execute({ type: 'edit_plan', plan: plan.id, text });
    cli.terminal.tell(`The plan is ${isChanged ? 'saved' : 'unchanged'}. /approve carries it out.`);
  }

  private async goOn(signal: AbortSignal): Promise<void> {
    const session = this.requireSession();
    if (session.lastProblem?.extension) await session.execute({ type: 'extend_limit' });
    await this.chat.send({}, signal);
  }

  private async compact(focus: string, signal: AbortSignal): Promise<void> {
    const session = this.requireSession();
    const command = { type: 'compact', focus, settings: this.chat.settings } as const;
    await this.chat.watching(session, () => stopping(session, signal, () => session.execute(command)));
  }

  private showHelp(): void {
    const commands = [...this.table].map(([name, { help, argument = '' }]) => [`/${name} ${argument}`, help]);
    this.chat.cli.terminal.explain(columns([...commands, [], ...KEY_HELP].map((row) => ['', ...row])));
  }
}

/** The name with which a text starts, if that is a known command. */
export function commandName(text: string): string | undefined {
  const [, name = ''] = COMMAND.exec(text) ?? [];
  return ALIASES.has(name) ? name : NAMES.find((known) => known === name);
}

function modelName({ provider, model }: FoundModel): string {
  return `${provider.id}/${model.id}`;
}

/** Stops what the session is doing if `signal` aborts during `work`. */
async function stopping<Result>(session: Session, signal: AbortSignal, work: () => Promise<Result>): Promise<Result> {
  // `stop` fails only when another process runs the session, and then there is nothing of ours to stop.
  const stop = (): void => void session.execute({ type: 'stop' }).catch(() => undefined);
  signal.addEventListener('abort', stop);
  return work().finally(() => signal.removeEventListener('abort', stop));
}
