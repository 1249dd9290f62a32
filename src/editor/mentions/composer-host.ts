import { join } from 'node:path';
import * as vscode from 'vscode';
import { toProblem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import { allAttached, requireWithinLimits } from '../../harness/protocol/content';
import type { EventOf } from '../../harness/protocol/events';
import type { Mode } from '../../harness/protocol/settings';
import type { Chip, ComposerRequest, Suggestion, Trigger } from '../../webview/composer-messages';
import type { HostMessage } from '../../webview/messages';
import { projectFolders } from '../folders';
import { reportProblem } from '../report';
import type { CurrentSession } from '../sessions/current-session';
import type { OpenSessions } from '../sessions/open-sessions';
import { pathChip } from './chips';
import { contentOf } from './content';
import { bestMatches } from './fuzzy';
import { PastedFiles } from './pasted-files';
import { ProjectPaths } from './project-paths';
import { slashCommands } from './slash';
import { suggestPlaces, suggestSymbols } from './suggest';

const MAX_COMMANDS = 100;

type Post = (message: HostMessage) => void;

/** Answers the composer: its menus, what is pasted there, and what it sends. */
export class ComposerHost {
  private readonly paths: ProjectPaths;
  private readonly pasted: PastedFiles;

  constructor(
    context: vscode.ExtensionContext,
    private readonly current: CurrentSession,
    private readonly sessions: OpenSessions,
  ) {
    this.paths = new ProjectPaths(context.asAbsolutePath('dist'));
    this.pasted = new PastedFiles(join(context.globalStorageUri.fsPath, 'pasted'));
  }

  /** A failure is shown in the composer. */
  async handle(request: ComposerRequest, post: Post): Promise<void> {
    try {
      await this.answer(request, post);
    } catch (error) {
      post(problemMessage(error));
    }
  }

  /** What went with a message that was sent, as chips that send it again. */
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

  private async answer(request: ComposerRequest, post: Post): Promise<void> {
    const add = (chip: Chip): void => post({ type: 'unsent', text: '', chips: [chip] });
    switch (request.type) {
      case 'send':
        return request.text === undefined ? this.current.send() : this.send(request.text, request, post);
      case 'suggest':
        return this.suggest(request.trigger, request.query, post);
      case 'attach_bytes':
        return add(await this.pasted.add(request.name, Buffer.from(request.base64, 'base64')));
      case 'attach_uris':
        for (const uri of request.uris) await pathChip(localUri(uri)).then(add, (error) => post(problemMessage(error)));
        return;
      case 'pasted_image': {
        const bytes = await this.pasted.read({ label: 'An image', hash: request.blob }).catch(() => undefined);
        return post({ type: 'image', blob: request.blob, base64: bytes?.toString('base64') ?? '' });
      }
    }
  }

  private roots(): string[] {
    return this.current.open ? [this.current.open.session.root] : projectFolders().map(({ uri }) => uri.fsPath);
  }

  private async commands(): ReturnType<typeof slashCommands> {
    return slashCommands(await this.sessions.load(), this.roots(), this.current);
  }

  private async suggest(trigger: Trigger, query: string, post: Post): Promise<void> {
    let items: Suggestion[] = [];
    try {
      if (trigger === '/') {
        const { commands, faults } = await this.commands();
        const matches = bestMatches(commands, query, ({ name }) => name, MAX_COMMANDS);
        items = matches.map(({ icon, name, detail, isComplete }) => ({ icon, name, detail, isComplete, insert: name }));
        if (faults.length > 0) post(problemMessage(faults[0]));
      } else {
        items = await suggestPlaces(this.roots(), query, this.paths);
        post({ type: 'suggestions', trigger, query, items, isPartial: true });
        items = [...items, ...(await suggestSymbols(this.roots(), query, this.paths))];
      }
    } finally {
      post({ type: 'suggestions', trigger, query, items });
    }
  }

  /** Whatever is not used goes back to the composer. */
  private async send(
    typed: string,
    { chips = [], mode = this.current.mode ?? 'act' }: { chips?: Chip[]; mode?: Mode },
    post: Post,
  ): Promise<void> {
    const [, name, input = ''] = /^\/(\S+)\s*([^]*)$/.exec(typed.trim()) ?? [];
    if (name === undefined && chips.length === 0) return this.current.send(typed, { task: { mode } });
    let unused = { text: typed, chips };
    try {
      const command = name && (await this.commands()).commands.find((each) => each.name === name);
      if (command && 'run' in command) {
        // It may take a whole turn, and has no use for the chips.
        post({ type: 'unsent', text: '', chips });
        unused = { text: typed, chips: [] };
        if (mode !== (this.current.mode ?? 'act')) this.current.chooseMode(mode);
        unused.text = (await command.run(input)) ?? '';
        return;
      }
      const text = command ? await command.message(input) : typed;
      if (text === '') return void (unused.text = '');
      const attached = allAttached(await Promise.all(chips.map((chip) => contentOf(chip, this.paths, this.pasted))));
      requireWithinLimits(attached);
      await this.current.send(text, { attached, task: { mode }, onLogged: () => (unused = { text: '', chips: [] }) });
    } finally {
      if (unused.text !== '' || unused.chips.length > 0) post({ type: 'unsent', ...unused });
    }
  }
}

function problemMessage(error: unknown): HostMessage {
  const { message, nextStep } = toProblem(error);
  return { type: 'composer_problem', text: `${message} ${nextStep}` };
}

/** The window names a remote machine's files otherwise than the extension host that runs there. */
function localUri(text: string): vscode.Uri {
  const uri = vscode.Uri.parse(text);
  return uri.scheme === 'vscode-remote' ? uri.with({ scheme: 'file', authority: '' }) : uri;
}
