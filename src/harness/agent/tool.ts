import * as z from 'zod';
import type { Sandbox } from '../../sandbox/sandbox';
import type { Settings } from '../protocol/settings';
import { Redactor } from '../workspace/secrets/redactor';
import type { TurnContext } from './turn-context';

/**
 * Something that the model can call. One schema gives it its argument type, its validation and the model's view of it.
 * Each optional member defaults to the cautious choice. A tool that names files or runs commands also needs an entry
 * in `protocol/tools.ts`, by which permission rules cover it and displays show it.
 */
export interface Tool<Args = unknown> {
  name: string;
  description: string;
  schema: z.ZodType<Args>;
  /** A ready JSON schema for the model, in place of the one made from `schema`, which still validates. */
  parameters?: Record<string, unknown>;
  /** Each call needs the user's yes, unless a rule allows it. */
  asks?: true;
  /** The tool changes nothing in the sandbox. Such calls of one reply run together, and need no checkpoint. */
  readOnly: boolean;
  /**
   * Names what Ask and Plan mode must refuse in this call, such as "A background job", or gives `undefined` to let it
   * run. By default, those modes refuse every call of a tool that is not `readOnly`.
   */
  refusedWhenReadOnly?(args: Args): string | undefined;
  /** Which subagents get the tool; by default none. One that is not `readOnly` only ever goes to writers. */
  subagents?: 'all' | 'writers';
  /**
   * A replay runs the tool's calls again, so it must act on the sandbox alone, and be among `CORE_TOOLS`. By default,
   * what a call changed is taken from the recording.
   */
  replayed?: true;
  /** A skill's `allowed-tools` need not list the tool. By default it must, unless the tool is `readOnly`. */
  allowedWithAnySkill?: true;
  /** Other names by which a role's `tools` can list it. */
  aliases?: string[];
  run(args: Args, context: ToolContext): Promise<ToolOutput>;
}

/** A call whose arguments have passed its tool's schema. */
export interface ValidCall {
  id: string;
  name: string;
  args: unknown;
  tool: Tool;
}

export interface ToolContext {
  callId: string;
  settings: Settings;
  /** A replay has no turn, so a tool that is `replayed` must not read this. */
  turn: TurnContext;
  sandbox: Sandbox;
  /** Knows the markers that stand for secrets, which a file tool must not write. */
  redactor?: Redactor;
  /** Helps to find a file's encoding: the project's folder on the host, whose parents may declare one, and the editor's. */
  encodingHints?: { root?: string; encoding?: string };
  signal: AbortSignal;
  /** Shows output while the call runs. It is not logged. */
  onOutput(text: string): void;
}

export interface ToolOutput {
  text: string;
  /** `error` is for anything that the model can act on, such as a missing file or a command that failed. */
  status: 'ok' | 'error' | 'interrupted';
  /** Shown to the model after the text. */
  images?: { mediaType: string; bytes: Uint8Array }[];
  /** Where the text came from, such as a URL, if a stranger wrote it. The model gets it marked as data. */
  untrusted?: string;
  truncated?: boolean;
  /** What `saveBytes` returned. With it, the checkpoint can report a write to a file that is ignored. */
  wrote?: string[];
  startedJob?: string;
  /** The background jobs whose end the text reports. */
  endedJobs?: string[];
}

/** Thrown by a tool that will not do as asked and has changed nothing. The message becomes an `error` result. */
export class ToolRefusal extends Error {}

/** Text that is handed to the operating system, where a NUL would end it early. */
export const systemText = z.string().refine((text) => !text.includes('\0'), 'must not hold a NUL character');

export const filePath = systemText.min(1);
