import { homedir } from 'node:os';
import { sep } from 'node:path';
import { version } from '../../../package.json';
import { contains } from '../../base/files/host-paths';
import { workingFolder, type Project } from '../../base/files/project';
import { toProblem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import type { CommandOf, CommandResults } from '../../harness/protocol/commands';
import { textOf } from '../../harness/protocol/content';
import { costText } from '../../harness/protocol/cost';
import { planOf } from '../../harness/protocol/modes';
import { parseModel } from '../../harness/protocol/providers';
import { MODES, type Settings } from '../../harness/protocol/settings';
import { leftOpenText } from '../../harness/protocol/todo';
import { pluralize } from '../../harness/protocol/wording';
import { completions } from '../input/completions';
import { Composer, type CommandKey } from '../input/composer';
import { reportUnsent } from '../input/keyboard';
import { Mentions } from '../input/mentions';
import { SIGNAL_ECHO_MS, STOP_SIGNALS } from '../input/process-input';
import { statusParagraphs } from '../output/checks';
import { EXIT } from '../output/exit-status';
import { liveView } from '../output/live-view';
import { warnInConversation } from '../output/review';
import { oneLine } from '../output/text';
import type { CliContext } from './cli-context';
import { commandName, MODE_NAMES, SlashCommands, type Chat } from './slash-commands';
import { SteeredTurn } from './steering';
import { beforeVerdict, reviewSteps, tellFiles, watchTurn } from './turn';

const PLAN_HINT = '\n/approve carries out this plan, and /plan edits it. Or say what to change.';
/** How long a second Ctrl-C exits. */
const EXIT_ARMED_MS = 3000;
/** How many steps of its last turn a session shows when it is taken up again. */
const RECAP_STEPS = 3;

interface ConversationStart {
  project: Project;
  settings: Settings;
  trustProject?: boolean;
  session?: Session;
}

/**
 * `belay` on a terminal. It takes one message or command at a time, but a message during a turn steers that turn. The
 * session stays open throughout, and so does its sandbox.
 */
export class Conversation implements Chat {
  readonly project: Project;
  readonly mentions: Mentions;
  readonly composer: Composer;
  settings: Settings;
  /** A new session is stored only with its first message. */
  session: Session | undefined;
  private readonly trustProject: boolean | undefined;
  private readonly commands: SlashCommands;
  /** What was entered and waits for its turn, oldest first. */
  private readonly waiting: string[] = [];
  private wake = (): void => undefined;
  /** Stops the message or command that is being carried out. */
  private work: AbortController | undefined;
  private turn: SteeredTurn | undefined;
  private leftAt: number | undefined;
  private interruptedAt = -Infinity;
  /** Set while a further Ctrl-C would exit. */
  private exitTimer: NodeJS.Timeout | undefined;
  /** What the line under the input says of the session. */
  private facts: { pending?: string; usage?: string } = {};

  constructor(
    readonly cli: CliContext,
    start: ConversationStart,
  ) {
    ({ project: this.project, settings: this.settings, session: this.session } = start);
    this.trustProject = start.trustProject;
    this.mentions = new Mentions(cli.harness, start.project);
    this.commands = new SlashCommands(this);
    this.composer = new Composer(cli.terminal, {
      completions: completions(this.mentions, this.commands),
      onMessage: (text) => this.enter(text),
      onKey: (key) => this.press(key),
      onCommand: (text) => this.enterAtQuestion(text),
      onType: () => this.noteKey(),
      labels: () => this.labels(),
    });
  }

  /** Resolves once the user has left and the session is closed. */
  async run(): Promise<void> {
    for (const signal of STOP_SIGNALS) process.on(signal, () => this.receive(signal));
    await this.recallMessages().catch(() => undefined);
    this.cli.terminal.isConversation = true;
    this.composer.open();
    try {
      await this.carryOut(() => this.greet());
      while (this.leftAt === undefined) {
        const text = this.waitsForDraft ? undefined : this.waiting.shift();
        if (text === undefined) await new Promise<void>((resolve) => (this.wake = resolve));
        else await this.carryOut((signal) => this.take(text, signal));
      }
    } finally {
      reportUnsent(this.waiting.join('\n'), this.cli.terminal);
      this.composer.footer.setBusy(true);
      this.composer.footer.gap();
      await this.closeSession();
    }
  }

  leave(): void {
    this.leftAt ??= performance.now();
    this.work?.abort();
    this.wake();
  }

  async send(command: Omit<CommandOf<'send'>, 'type'>, signal: AbortSignal, typed?: string): Promise<void> {
    const { cli, composer, mentions, project, settings, trustProject } = this;
    const { terminal } = cli;
    const onUnsent = (text: string): void => composer.putBack(text);
    this.session ??= await cli.harness.create(project, settings).catch((error: unknown) => {
      if (typed !== undefined) onUnsent(typed);
      throw error;
    });
    const { session } = this;
    // Called for its side effect: `review` repairs the store if it has lost a pending file.
    if (session.lastTurnId !== undefined) await session.review().catch(() => undefined);
    await this.watching(session, () => {
      const first = { type: 'send', settings, trustProject, ...command } as const;
      this.turn = new SteeredTurn({ session, mentions, terminal, signal, onUnsent }, first, typed);
      this.steer();
      return this.turn.ended();
    });
  }

  async watching(session: Session, turn: () => Promise<CommandResults['send']>): Promise<void> {
    const { terminal } = this.cli;
    const known = session.events.length;
    const unsubscribe = watchTurn(session, terminal, { planHint: PLAN_HINT });
    this.reportEnding(await turn().finally(unsubscribe));
    // After a turn that only talked, the list would be the same as before.
    if (session.events.slice(known).some(({ type }) => ['checkpoint', 'synced', 'checked'].includes(type)))
      await this.reportPending(session);
  }

  async closeSession(): Promise<void> {
    const { session } = this;
    const { terminal } = this.cli;
    if (!session) return;
    [this.session, this.facts] = [undefined, {}];
    terminal.status('Closing the sandbox');
    try {
      const steps = reviewSteps(session.id, await session.review(), terminal).slice(0, 1);
      terminal.tell(`Session ${session.id} is saved.`, 'bold');
      terminal.tell(`Next: ${[...steps, `belay chat ${session.id}`].join('\n      ')}`, 'dim');
    } finally {
      await session.close();
    }
  }

  /** Fills the history with the messages of this session or, for a new one, of the folder's last. */
  private async recallMessages(): Promise<void> {
    const source = this.session ?? (await this.cli.harness.open('last', this.cli.cwd));
    for (const event of source.events) if (event.type === 'user_message') this.composer.remember(textOf(event.content));
    if (source !== this.session) await source.close();
  }

  private async greet(): Promise<void> {
    const { cli, session, settings } = this;
    const { terminal } = cli;
    const folder = workingFolder(this.project);
    const place = contains(homedir(), folder) && homedir() !== sep ? `~${folder.slice(homedir().length)}` : folder;
    terminal.tell(`Belay ${version} in ${oneLine(place)}`, 'bold');
    terminal.explain('The agent works on a copy. Nothing reaches your files until you accept it.', 'dim');
    if (session) await this.recap(session);
    const obstacle = await cli.harness.models.obstacle(parseModel(settings.model).provider, settings.baseUrl);
    if (!obstacle) return;
    terminal.tell('');
    terminal.warn(`${obstacle.message}\n${obstacle.nextStep}\n/model chooses another model.`);
  }

  /** Shows the last exchange of a session that is taken up again, and what waits in it. */
  private async recap(session: Session): Promise<void> {
    const { terminal } = this.cli;
    terminal.tell(`Session ${session.id}: ${oneLine(session.title)}`, 'dim');
    for (const damage of session.damage) terminal.warn(damage);
    const message = session.events.findLast((event) => event.type === 'user_message');
    if (message) {
      this.composer.echo(textOf(message.content));
      const since = session.events.filter(({ id }) => id > message.id);
      const replies = since.filter(({ type }) => type === 'reply');
      const skipped = Math.max(0, replies.length - RECAP_STEPS);
      if (skipped > 0) terminal.tell(`… ${pluralize(skipped, 'earlier step')}`, 'dim');
      const show = liveView(terminal);
      for (const event of since.filter(({ id }) => id >= (replies[skipped]?.id ?? Infinity)))
        if (['reply', 'tool_started', 'tool_result'].includes(event.type)) show({ type: 'event', event });
      terminal.endReply();
      const last = since.findLast(({ type }) => type === 'turn_started' || type === 'turn_ended');
      if (last?.type === 'turn_ended') this.reportEnding(last);
      else if (session.status === 'running') terminal.tell('This turn is still running elsewhere.', 'yellow');
      else terminal.tell('This turn did not finish. /continue goes on.', 'yellow');
    }
    if (planOf(session.events)?.approved === false) terminal.tell(PLAN_HINT);
    await this.reportPending(session);
  }

  private reportEnding({ outcome, problem, openTasks }: CommandResults['send']): void {
    const { terminal } = this.cli;
    if (problem) terminal.problem(beforeVerdict(problem));
    if (outcome === 'stopped') terminal.explain('Stopped. Say what to do instead, or /continue.', 'yellow');
    else if (problem?.extension || problem?.nextStep.includes('raise the limit'))
      terminal.tell('/continue raises the limit and goes on.', 'dim');
    else if (outcome !== 'done') terminal.tell('/continue tries again.', 'dim');
    if (openTasks) terminal.warn([leftOpenText(openTasks), ...openTasks.map((text) => oneLine(text))].join('\n  '));
  }

  private async reportPending(session: Session): Promise<void> {
    const { terminal } = this.cli;
    const review = await session.review();
    const { files } = review;
    if (files.length > 0) terminal.tell(`\n${pluralize(files.length, 'file')} to /review:`, 'bold');
    tellFiles(files, terminal);
    warnInConversation(session.id, review, terminal);
    for (const paragraph of statusParagraphs(session.id, await session.checks(), terminal))
      terminal.explain(...paragraph);
  }

  private enter(text: string): void {
    if (this.commands.lacksArgument(text)) return this.composer.offer(text);
    if (this.commands.isImmediate(text)) {
      this.composer.echo(text);
      this.commands.run(text, new AbortController().signal).catch((error: unknown) => this.report(error));
      return;
    }
    this.waiting.push(text);
    this.steer();
    this.wake();
  }

  private enterAtQuestion(text: string): boolean {
    const name = commandName(text);
    if (name === undefined) return false;
    if (this.commands.isImmediate(text)) this.enter(text);
    else this.cli.terminal.warn(`/${name} cannot run during a question. Answer first, or press Esc to stop.`);
    return true;
  }

  private get waitsForDraft(): boolean {
    return this.composer.draft !== '' && this.commands.takesKeys(this.waiting[0] ?? '');
  }

  /** Hands the waiting messages to the running turn, up to the first command. */
  private steer(): void {
    for (let [text] = this.waiting; text !== undefined; [text] = this.waiting) {
      if (this.commands.isCommand(text) || !this.turn?.steer(text)) return;
      this.composer.echo(text);
      this.waiting.shift();
    }
  }

  private take(text: string, signal: AbortSignal): Promise<void> {
    this.composer.echo(text);
    return this.commands.isCommand(text) ? this.commands.run(text, signal) : this.send({ text }, signal, text);
  }

  private async carryOut(action: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const { footer } = this.composer;
    const work = (this.work = new AbortController());
    footer.setBusy(true);
    await action(work.signal).catch((error: unknown) => this.report(error));
    await this.readFacts().catch(() => undefined);
    [this.work, this.turn] = [undefined, undefined];
    footer.setBusy(false);
  }

  private report(error: unknown): void {
    this.cli.terminal.problem(toProblem(error));
  }

  private async readFacts(): Promise<void> {
    const { session } = this;
    if (!session) return;
    const [{ files, conflicts, commits }, { context }] = await Promise.all([session.review(), session.gauges()]);
    const counts = [
      [conflicts.length, 'conflict'],
      [files.length, 'file'],
      [commits?.commits.length ?? 0, 'commit'],
    ] as const;
    const pending = counts.flatMap(([count, noun]) => (count > 0 ? pluralize(count, noun) : []));
    const { total } = session.cost;
    const usage = [
      context?.window ? `${Math.round((100 * context.used) / context.window)}% of context` : [],
      total.usd ? costText(total) : [],
    ];
    this.facts = {
      pending: pending.length > 0 ? `${pending.join(', ')} to /review` : undefined,
      usage: usage.flat().join(' · '),
    };
  }

  private labels(): { placeholder: string; info: string } {
    const { work, settings, facts, waiting } = this;
    if (this.leftAt !== undefined) return { placeholder: '', info: 'Exiting. Ctrl-C quits without waiting.' };
    const placeholder = work ? 'Type to steer the agent' : 'Say what to do. @ adds a file, / lists commands.';
    if (this.exitTimer && this.composer.draft === '') return { placeholder, info: 'Press Ctrl-C again to exit.' };
    if (!work && this.waitsForDraft)
      return { placeholder, info: `${oneLine(waiting[0] ?? '', 20)} waits. Send or delete this message first.` };
    const state = work ? (work.signal.aborted ? 'Stopping' : 'Esc stops') : facts.pending;
    const next = work && waiting[0] !== undefined && `Next: ${oneLine(waiting[0], 40)}`;
    const parts = [state, next, MODE_NAMES[settings.mode ?? 'act'], oneLine(settings.model), facts.usage];
    return { placeholder, info: parts.filter(Boolean).join(' · ') };
  }

  private press(key: CommandKey): void {
    const { composer, work, exitTimer } = this;
    this.noteKey();
    if (key === 'shift+tab') {
      const mode = MODES[(MODES.indexOf(this.settings.mode ?? 'act') + 1) % MODES.length];
      this.settings = { ...this.settings, mode };
    } else if (key === 'ctrl+d') this.leave();
    else if (key === 'escape') this.stop();
    else if (this.leftAt !== undefined) this.quit();
    else if (composer.draft !== '' && (!work || work.signal.aborted)) {
      composer.remember(composer.draft);
      composer.draft = '';
    } else if (exitTimer) this.leave();
    else {
      this.stop();
      this.exitTimer = setTimeout(() => this.disarmExit(), EXIT_ARMED_MS);
    }
  }

  /** A key may have emptied the input, which a command waits for. */
  private noteKey(): void {
    this.disarmExit();
    this.wake();
  }

  private disarmExit(): void {
    clearTimeout(this.exitTimer);
    this.exitTimer = undefined;
    this.composer.footer.redraw();
  }

  /** Stops what is running. What waited for it returns to the input, so that nothing starts after a stop. */
  private stop(): void {
    this.work?.abort();
    if (this.waiting.length > 0) this.composer.putBack(this.waiting.splice(0).join('\n'));
  }

  /** SIGINT is a Ctrl-C during `/review`, when the terminal is not in raw mode. It ends only the review. */
  private receive(signal: NodeJS.Signals): void {
    if (this.leftAt !== undefined) return this.quit();
    if (signal === 'SIGINT' && this.work) this.interruptedAt = performance.now();
    if (signal === 'SIGINT' && performance.now() - this.interruptedAt < SIGNAL_ECHO_MS) return this.stop();
    process.exitCode = EXIT.interrupted;
    this.leave();
  }

  private quit(): void {
    if (performance.now() - (this.leftAt ?? Infinity) > SIGNAL_ECHO_MS) process.exit(EXIT.interrupted);
  }
}
