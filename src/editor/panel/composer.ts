import { join } from 'node:path';
import * as vscode from 'vscode';
import type { Project } from '../../base/files/project';
import type { Harness, Session } from '../../harness/harness';
import { allAttached, requireWithinLimits, type Attached } from '../../harness/protocol/content';
import type { EventOf } from '../../harness/protocol/events';
import type {
  Chip,
  ComposerRequest,
  HostMessage,
  QueuedMessage,
  Suggestion,
  Trigger,
} from '../../harness/protocol/panel-messages';
import type { Mode } from '../../harness/protocol/settings';
import { fillMcpPrompt } from '../commands/mcp';
import type { CurrentSession } from '../sessions/current-session';
import type { WatchedSession } from '../sessions/watched-session';
import { problemText, reportProblem } from '../ui';
import { contentOf, PastedFiles, pathChip, projectsInView, soleProject } from './chips';
import { bestMatches } from './fuzzy';
import { ProjectPaths, suggestFiles, suggestSymbols } from './mentions';
import { MessageQueue } from './message-queue';
import { SavedDrafts } from './saved-drafts';

const MAX_COMMANDS = 100;

type Post = (message: HostMessage) => void;

/** The extension host's side of the composer: it fills the @ and / menus, stores pasted files, and sends messages. */
export class ComposerHost implements vscode.Disposable {
  readonly queue: MessageQueue;
  readonly drafts: SavedDrafts;
  private readonly paths: ProjectPaths;
  private readonly pasted: PastedFiles;
  private readonly subscriptions: vscode.Disposable;

  constructor(
    private readonly current: CurrentSession,
    { workspaceState, globalStorageUri }: vscode.ExtensionContext,
    private readonly post: Post,
  ) {
    this.paths = new ProjectPaths(current.sessions);
    this.pasted = new PastedFiles(current.sessions, join(globalStorageUri.fsPath, 'pasted'));
    this.drafts = new SavedDrafts(workspaceState);
    this.queue = new MessageQueue(current, workspaceState, (message, to) => this.sendQueued(message, to));
    this.subscriptions = vscode.Disposable.from(
      this.queue,
      current.sessions.onDidRemove((id) => this.drafts.set(id, undefined)),
      // The page carries what was typed meanwhile into the session that it has started.
      current.onDidChange(
        (change) => change.type === 'switched' && change.isJustCreated && this.drafts.set(null, undefined),
      ),
    );
  }

  /** Handles a request from the composer, and shows any failure there. */
  async handle(request: ComposerRequest): Promise<void> {
    try {
      await this.answer(request);
    } catch (error) {
      this.post(problemMessage(error));
    }
  }

  dispose(): void {
    this.subscriptions.dispose();
  }

  /** Turns a sent message's attachments and images back into chips, so that they can be sent again. */
  async chipsOf(session: Session, { content, attachments = [] }: EventOf<'user_message'>): Promise<Chip[]> {
    const chips = attachments.map((attachment): Chip => ({ kind: 'selection', ...attachment }));
    for (const [index, { blob }] of content.filter((block) => block.type === 'image').entries()) {
      await session
        .content({ kind: 'file', hash: blob, size: 0 })
        .then(async (bytes) => chips.push(await this.pasted.add(`Image ${index + 1}`, bytes)))
        .catch(reportProblem);
    }
    return chips;
  }

  private async answer(request: ComposerRequest): Promise<void> {
    const { post } = this;
    const add = (chip: Chip): void => post({ type: 'unsent', text: '', chips: [chip] });
    switch (request.type) {
      case 'send':
        return request.text === undefined ? this.current.send() : this.send(request.text, request);
      case 'enqueue':
        return this.queue.add(request);
      case 'dequeue':
        return this.dequeue(request.id, request.then);
      case 'save_draft':
        return this.drafts.set(request.sessionId, request.draft);
      case 'save_history':
        return void (this.drafts.history = request.texts);
      case 'suggest':
        return this.suggest(request.trigger, request.query);
      case 'attach_bytes':
        return add(await this.pasted.add(request.name, Buffer.from(request.base64, 'base64')));
      case 'attach_uris': {
        const shown = soleProject(await projectsInView(this.current));
        for (const uri of request.uris)
          await pathChip(await this.harness(), localUri(uri), shown).then(add, (error) => post(problemMessage(error)));
        return;
      }
      case 'pasted_image': {
        const bytes = await this.pasted.read({ label: 'An image', hash: request.blob }).catch(() => undefined);
        return post({ type: 'image', blob: request.blob, base64: bytes?.toString('base64') ?? '' });
      }
    }
  }

  private harness(): Promise<Harness> {
    return this.current.sessions.load();
  }

  private async commands(): ReturnType<typeof slashCommands> {
    return slashCommands(await this.harness(), await projectsInView(this.current), this.current);
  }

  private async suggest(trigger: Trigger, query: string): Promise<void> {
    const { post } = this;
    let items: Suggestion[] = [];
    try {
      if (trigger === '/') {
        const { commands, faults } = await this.commands();
        const matches = bestMatches(commands, query, ({ name }) => name, MAX_COMMANDS);
        items = matches.map(({ icon, name, detail, isComplete }) => ({ icon, name, detail, isComplete, insert: name }));
        if (faults.length > 0) post(problemMessage(faults[0]));
      } else {
        const projects = await projectsInView(this.current);
        items = await suggestFiles(await this.harness(), projects, query, this.paths);
        post({ type: 'suggestions', trigger, query, items, isPartial: true });
        items = [...items, ...(await suggestSymbols(projects, query, this.paths))];
      }
    } finally {
      post({ type: 'suggestions', trigger, query, items });
    }
  }

  private async dequeue(id: string, then: 'send' | 'edit' | 'remove'): Promise<void> {
    const isShown = this.queue.of(this.current.open?.session.id).some((each) => each.id === id);
    const message = isShown ? this.queue.take(id) : undefined;
    if (!message || then === 'remove') return;
    if (then === 'send') return this.send(message.text, message);
    if (message.mode !== (this.current.mode ?? 'act')) this.current.chooseMode(message.mode);
    this.post({ type: 'unsent', text: message.text, chips: message.chips });
  }

  private async sendQueued({ text, chips, mode }: QueuedMessage, to: WatchedSession): Promise<boolean> {
    let wasSent = false;
    try {
      // A slash command that fails goes back to the composer, and so must not stay in the queue too.
      if (text.trimStart().startsWith('/')) await this.send(text, { chips, mode }).finally(() => (wasSent = true));
      else
        await this.current.send(text, {
          to,
          attached: await this.read(chips),
          task: { mode },
          onLogged: () => (wasSent = true),
        });
    } catch (error) {
      this.queue.hold(to.session.id);
      reportProblem(error);
    }
    return wasSent;
  }

  /** Sends a message or runs a slash command. Text and chips that were not sent go back to the composer. */
  private async send(
    typed: string,
    { chips = [], mode = this.current.mode ?? 'act' }: { chips?: Chip[]; mode?: Mode },
  ): Promise<void> {
    const [, name, input = ''] = /^\/(\S+)\s*([^]*)$/.exec(typed.trim()) ?? [];
    if (name === undefined && chips.length === 0) return this.current.send(typed, { task: { mode } });
    let unused = { text: typed, chips };
    try {
      const command = name && (await this.commands()).commands.find((each) => each.name === name);
      if (command && 'run' in command) {
        // The command may take a whole turn and sends no chips, so the composer gets them back now.
        this.post({ type: 'unsent', text: '', chips });
        unused = { text: typed, chips: [] };
        if (mode !== (this.current.mode ?? 'act')) this.current.chooseMode(mode);
        unused.text = (await command.run(input)) ?? '';
        return;
      }
      const text = command ? await command.message(input) : typed;
      if (command && text === '') return void (unused.text = '');
      const attached = await this.read(chips);
      await this.current.send(text, { attached, task: { mode }, onLogged: () => (unused = { text: '', chips: [] }) });
    } finally {
      if (unused.text !== '' || unused.chips.length > 0) this.post({ type: 'unsent', ...unused });
    }
  }

  private async read(chips: Chip[]): Promise<(Attached & { root?: string })[]> {
    const harness = await this.harness();
    const attached = await Promise.all(
      chips.map(async (chip) => ({
        ...(await contentOf(harness, chip, this.pasted)),
        root: 'root' in chip ? chip.root : undefined,
      })),
    );
    requireWithinLimits(allAttached(attached));
    return attached;
  }
}

function problemMessage(error: unknown): HostMessage {
  return { type: 'composer_problem', text: problemText(error) };
}

/** Converts a URI from the window. There a remote file is `vscode-remote:`, but in the extension host it is `file:`. */
function localUri(text: string): vscode.Uri {
  const uri = vscode.Uri.parse(text);
  return uri.scheme === 'vscode-remote' ? uri.with({ scheme: 'file', authority: '' }) : uri;
}

/**
 * A slash command has one of two methods. The text that `message` returns is sent with the chips, unless it is empty.
 * The text that `run` returns is put in the composer.
 */
type SlashCommand = Pick<Suggestion, 'icon' | 'name' | 'detail' | 'isComplete'> &
  ({ message(input: string): Promise<string> } | { run(input: string): Promise<string | undefined> });

/** Lists the slash commands. If two share a name, the first wins. `faults` has the errors of unreadable sources. */
async function slashCommands(
  harness: Harness,
  projects: Project[],
  current: CurrentSession,
): Promise<{ commands: SlashCommand[]; faults: unknown[] }> {
  const sources = await Promise.allSettled(
    projects.flatMap((project) => [
      tasks(harness, project),
      skills(harness, project),
      prompts(harness, project, current),
    ]),
  );
  const all = [...BUILT_IN, ...sources.flatMap((source) => (source.status === 'fulfilled' ? source.value : []))];
  return {
    commands: all.filter(({ name }, index) => all.findIndex((other) => other.name === name) === index),
    faults: sources.flatMap((source): unknown[] => (source.status === 'rejected' ? [source.reason] : [])),
  };
}

async function execute(command: string, ...args: unknown[]): Promise<undefined> {
  await vscode.commands.executeCommand(command, ...args);
  return undefined;
}

const BUILT_IN: SlashCommand[] = [
  {
    icon: 'fold',
    name: 'compact',
    detail: 'Replace the steps so far with a summary',
    run: (focus) => execute('belay.compact', focus),
  },
  {
    icon: 'add',
    name: 'new',
    detail: 'Start a new session',
    isComplete: true,
    message: (input) => execute('belay.newSession').then(() => input),
  },
  {
    icon: 'discard',
    name: 'rewind',
    detail: 'Go back to an earlier step',
    isComplete: true,
    run: (input) => execute('belay.rewind').then(() => input),
  },
];

async function tasks(harness: Harness, project: Project): Promise<SlashCommand[]> {
  return (await harness.tasks(project)).tasks.map(({ name, description }) => ({
    icon: 'play',
    name,
    detail: description,
    run: (input) => execute('belay.runTask', name, input || undefined),
  }));
}

async function skills(harness: Harness, project: Project): Promise<SlashCommand[]> {
  return (await harness.listSkills(project)).map(({ name, description }) => ({
    icon: 'book',
    name: oneWord(name),
    detail: description,
    message: (input) => Promise.resolve(`Use the skill ${JSON.stringify(name)}. ${input}`.trim()),
  }));
}

/** MCP prompts as slash commands. A server wrote their text, so it goes to the composer for the user to read first. */
async function prompts(harness: Harness, project: Project, current: CurrentSession): Promise<SlashCommand[]> {
  const servers = await harness.mcp(project);
  return (await servers.prompts()).map((prompt) => ({
    icon: 'plug',
    name: oneWord(`${prompt.server}:${prompt.name}`),
    detail: prompt.description,
    isComplete: true,
    run: async (input) => [await fillMcpPrompt(servers, prompt, current), input].filter(Boolean).join('\n\n'),
  }));
}

function oneWord(name: string): string {
  return name.replace(/\s+/g, '-');
}
