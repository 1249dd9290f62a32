import * as z from 'zod';
import type { Sandbox } from '../../sandbox/sandbox';
import type { Settings } from '../protocol/settings';
import { Redactor } from '../workspace/secrets/redactor';
import type { TurnContext } from './turn-context';

/**
 * A tool that the model can call. `schema` provides the type of the arguments, their validation, and the JSON schema
 * that the model sees. Each optional member defaults to the cautious choice. A tool that names files or runs commands
 * also needs an entry in `protocol/tools.ts`, so that permission rules cover it and front ends can show it.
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
   * Returns a name for what Ask and Plan mode must refuse in this call, such as "A background job", or `undefined` to
   * let the call run. By default, those modes refuse every call of a tool that is not `readOnly`.
   */
  refusedWhenReadOnly?(args: Args): string | undefined;
  /**
   * Which subagents get the tool; by default none. A tool that is not `readOnly` goes only to writers, even with `all`.
   */
  subagents?: 'all' | 'writers';
  /**
   * Set this to have a replay run the tool's calls again. The tool must then act only on the sandbox, and be in
   * `CORE_TOOLS`. By default, a replay takes a call's file changes from the log.
   */
  replayed?: true;
  /** The tool can be used even if a loaded skill's `allowed-tools` omits it. A `readOnly` tool always can. */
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
  /**
   * For finding a file's encoding. `root` is the project's folder on the host, since a parent folder may declare an
   * encoding. `encoding` is the editor's setting.
   */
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
  /** The paths that `saveBytes` returned. They let the checkpoint report a write to an ignored file. */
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
