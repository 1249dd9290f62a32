import * as z from 'zod';
import type { Sandbox } from '../../sandbox/sandbox';
import type { TurnContext } from './turn';

/** One schema gives a tool its argument type, its validation and the model's view of it. */
export interface Tool<Args = unknown> {
  name: string;
  description: string;
  schema: z.ZodType<Args>;
  /** A ready JSON schema for the model, in place of the one made from `schema`, which still validates. */
  parameters?: Record<string, unknown>;
  /** Each call needs the user's yes, unless a rule allows it. */
  asks?: true;
  /** Read-only calls of one reply run together, and need no checkpoint. */
  readOnly: boolean;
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
  turn: TurnContext;
  sandbox: Sandbox;
  /** What declares encodings from outside the copy: the folders above the project, and the editor's setting. */
  outside?: { root?: string; encoding?: string };
  signal: AbortSignal;
  /** Live output, for the screen alone. */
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
  /** The project files that a file tool wrote, with links resolved. */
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
