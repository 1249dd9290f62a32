import * as vscode from 'vscode';
import type { Harness } from '../../harness/harness';
import type { Suggestion } from '../../webview/composer-messages';
import { fillMcpPrompt } from '../palette/mcp';
import type { CurrentSession } from '../sessions/current-session';

/** Its `message` is sent with the chips, unless it is empty. What `run` gives is put in the composer. */
export type SlashCommand = Pick<Suggestion, 'icon' | 'name' | 'detail' | 'isComplete'> &
  ({ message(input: string): Promise<string> } | { run(input: string): Promise<string | undefined> });

/** Of two with one name the first counts. A source that cannot be read costs only its own commands, and gives a fault. */
export async function slashCommands(
  harness: Harness,
  roots: string[],
  current: CurrentSession,
): Promise<{ commands: SlashCommand[]; faults: unknown[] }> {
  const sources = await Promise.allSettled(
    roots.flatMap((root) => [tasks(harness, root), skills(harness, root), prompts(harness, root, current)]),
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

async function tasks(harness: Harness, root: string): Promise<SlashCommand[]> {
  return (await harness.listTasks(root)).map(({ name, description }) => ({
    icon: 'play',
    name,
    detail: description,
    run: (input) => execute('belay.runTask', name, input || undefined),
  }));
}

async function skills(harness: Harness, root: string): Promise<SlashCommand[]> {
  return (await harness.listSkills(root)).map(({ name, description }) => ({
    icon: 'book',
    name: oneWord(name),
    detail: description,
    message: (input) => Promise.resolve(`Use the skill ${JSON.stringify(name)}. ${input}`.trim()),
  }));
}

/** A server wrote the text, so the user reads it, and may change it, before it counts as theirs. */
async function prompts(harness: Harness, root: string, current: CurrentSession): Promise<SlashCommand[]> {
  const servers = await harness.mcp(root);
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
