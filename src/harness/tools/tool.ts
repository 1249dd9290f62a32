import type * as z from 'zod';
import type { Sandbox } from '../../sandbox/sandbox';

/** One schema gives a tool its argument type, its validation and the model's view of it. */
export interface Tool<Args = unknown> {
  name: string;
  description: string;
  schema: z.ZodType<Args>;
  /** Read-only calls of one reply run together, and need no checkpoint. */
  readOnly: boolean;
  run(args: Args, context: ToolContext): Promise<ToolOutput>;
}

export interface ToolContext {
  sandbox: Sandbox;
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
  truncated?: boolean;
  /** The project files that a file tool wrote, with links resolved. */
  wrote?: string[];
  startedJob?: string;
  /** The background jobs whose end the text reports. */
  endedJobs?: string[];
}

/** Thrown by a tool that will not do as asked and has changed nothing. The message becomes an `error` result. */
export class ToolRefusal extends Error {}
