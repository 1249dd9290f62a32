/** What outlasts one call in a sandbox: the agent's background jobs, the user's terminals, and piped programs. */
export interface LastingShells {
  listJobs(): Promise<Job[]>;
  /** Gives what the job has printed since the last read. With nothing new, waits up to `waitMs` for output or its end. */
  readJob(id: string, options: { stop: boolean; waitMs: number; signal: AbortSignal }): Promise<JobReading>;
  /** An interactive shell on a real TTY, in the project's root. */
  openTerminal(size: TerminalSize, onOutput: (text: string) => void): Promise<Terminal>;
  /** Starts a program that lasts, with its stdin and stdout piped to the host. No shell reads its arguments. */
  spawn(program: Program, onOutput: (bytes: Buffer) => void): Promise<PipedProcess>;
}

export interface Program {
  command: string;
  args: string[];
  /** Added to the environment that commands get. */
  env: Record<string, string>;
  /** Absolute, or relative to the project's root. */
  cwd?: string;
}

export interface ProgramEnd {
  exitCode: number;
  /** Its last characters. */
  stderr: string;
}

export interface PipedProcess {
  write(bytes: Buffer): Promise<void>;
  /** Ends the program and all that it started. */
  close(): void;
  /** Follows the last output. Rejects if the sandbox ends first. */
  ended: Promise<ProgramEnd>;
}

export interface Job {
  id: string;
  /** Its first characters. */
  command: string;
  /** A job runs for as long as any process that it started does. */
  state: 'running' | 'exited' | 'stopped';
  exitCode: number | null;
  outOfMemory?: boolean;
  outputFile?: string;
}

export interface JobReading {
  job: Job;
  /** The end of the new output, of which `omittedBytes` come before this. */
  text: string;
  omittedBytes: number;
}

export interface TerminalSize {
  columns: number;
  rows: number;
}

export interface Terminal {
  write(text: string): void;
  resize(size: TerminalSize): void;
  /** Ends the shell and all that it started. */
  close(): void;
  /** Rejects if the sandbox ends first. */
  ended: Promise<void>;
}

export interface ShellRequests {
  listJobs: object;
  readJob: { id: string; stop: boolean; waitMs: number };
  openTerminal: TerminalSize;
  /** Waits for output, which is the reply's body. The value is false once the shell has ended. */
  readTerminal: { id: number };
  /** The body is typed into it. */
  controlTerminal: { id: number; size?: TerminalSize; close?: true };
  spawn: Program;
  /** Waits for output, which is the reply's body. The value is null until the program has ended. */
  readProgram: { id: number };
  /** The body goes to its stdin. */
  controlProgram: { id: number; close?: true };
}

export const STDERR_TAIL_CHARACTERS = 2000;
export const MAX_JOBS = 64;
export const JOB_COMMAND_CHARACTERS = 100;
export const TERMINAL_CHUNK_BYTES = 64 * 1024;
