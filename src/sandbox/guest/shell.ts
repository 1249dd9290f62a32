import { randomBytes } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { GuestError, type Job, type JobReading, type ShellCommand, type ShellResult } from '../sandbox';
import { JOB_COMMAND_CHARACTERS, MAX_JOBS, OUTPUT_TAIL_BYTES, type ShellRequests } from '../wire/messages';
import { commandEnvironment } from './environment';
import { DISK_FULL, freeBytes, heldTimeout, memoryKills, watchDisk } from './limits';
import { Capture, cutNear, OutputFile, OutputPipe } from './output';
import { discard, endProcessTree, hasMembers, launch, type Launched } from './processes';
import { TerminalText } from './terminal-text';

const MAX_TIMER_MS = 2 ** 31 - 1;
const KEPT_OUTPUT_FILES = 30;
/** How many of the newest commands are searched for processes that they left, when the disk fills up. */
const KEPT_COMMANDS = 100;

/** Runs the agent's commands, and keeps those that it leaves in the background. */
export class Shell {
  readonly jobs = new Map<string, BackgroundJob>();
  private readonly outputFiles: string[] = [];
  private readonly commands: Started[] = [];

  constructor(
    private readonly folder: string,
    private readonly free: (path: string) => number = freeBytes,
  ) {}

  async run(
    { command, timeoutMs, background }: ShellCommand,
    root: string,
    signal: AbortSignal,
    onLive: (text: string) => void,
  ): Promise<ShellResult> {
    if (command.includes('\0')) throw new GuestError('EINVAL', 'A command cannot hold a NUL character.');
    if (background) return this.runInBackground(command, root);

    const capture = new Capture(this.folder, onLive);
    const killsBefore = memoryKills();
    const started = await this.start(command, root, (bytes) => capture.push(bytes));
    const { pipe, lineage, exited } = started;
    let cancelTimeout = (): void => undefined;
    const outcome = await new Promise<number | 'timed_out' | 'stopped'>((resolve) => {
      void exited.then(resolve);
      cancelTimeout = heldTimeout(() => resolve('timed_out'), Math.min(timeoutMs ?? MAX_TIMER_MS, MAX_TIMER_MS));
      signal.addEventListener('abort', () => resolve('stopped'));
      if (signal.aborted) resolve('stopped');
    });
    cancelTimeout();
    if (typeof outcome !== 'number') await endProcessTree(lineage);
    const isOver = await pipe.finish();
    const job = !isOver && typeof outcome === 'number' ? await this.adopt(command, started) : undefined;

    const output = { ...capture.end(), ...(memoryKills() > killsBefore && { outOfMemory: true }) };
    if (output.outputFile) this.outputFiles.push(output.outputFile);
    this.outputFiles.splice(0, this.outputFiles.length - KEPT_OUTPUT_FILES).forEach(discard);
    if (typeof outcome === 'number') return { ending: 'exited', exitCode: outcome, ...output, ...(job && { job }) };
    return { ending: outcome, exitCode: null, ...output };
  }

  private async runInBackground(command: string, root: string): Promise<ShellResult> {
    if (!this.makeRoomForJob())
      throw new GuestError('TOO_MANY_JOBS', `${MAX_JOBS} background jobs are running. Stop one first.`);
    const job = new BackgroundJob(command, this.folder, this.jobs);
    await job.start((onData) => this.start(command, root, onData));
    this.jobs.set(job.id, job);
    const output = { head: '', tail: '', omittedBytes: 0, outputFile: job.outputFile };
    return { ending: 'background', exitCode: null, ...output, job: job.id };
  }

  /**
   * Turns a command's leftover children, such as those started with `&`, into a job, so that their output can be read.
   */
  private async adopt(command: string, started: Started): Promise<string | undefined> {
    if (!this.makeRoomForJob()) return undefined;
    const job = new BackgroundJob(command, this.folder, this.jobs);
    await job.start((onData) => {
      started.pipe.onData = onData;
      return Promise.resolve(started);
    });
    this.jobs.set(job.id, job);
    return job.id;
  }

  private makeRoomForJob(): boolean {
    if (this.jobs.size < MAX_JOBS) return true;
    const ended = [...this.jobs.values()].find((job) => job.describe().state !== 'running');
    if (!ended) return false;
    this.jobs.delete(ended.id);
    if (ended.outputFile) discard(ended.outputFile);
    return true;
  }

  /** Ends every process that the agent started, since there is no telling which of them fills the disk. */
  private endAll(): void {
    const jobs = [...this.jobs.values()].flatMap(({ started }) => started ?? []);
    for (const { pipe, lineage } of new Set([...this.commands, ...jobs])) {
      if (!hasMembers(lineage)) continue;
      pipe.onData(Buffer.from(DISK_FULL));
      void endProcessTree(lineage, 'SIGKILL');
    }
  }

  private async start(command: string, cwd: string, onData: (bytes: Buffer) => void): Promise<Started> {
    const started = await this.launch(command, cwd, onData);
    if (this.commands.push(started) === 1)
      watchDisk(
        () => this.free(cwd),
        () => this.endAll(),
      );
    if (this.commands.length > KEPT_COMMANDS) this.commands.shift();
    return started;
  }

  private async launch(command: string, cwd: string, onData: (bytes: Buffer) => void): Promise<Started> {
    const { folder } = this;
    const pipe = new OutputPipe(folder, onData);
    try {
      const stdio = ['ignore' as const, pipe.writeEnd, pipe.writeEnd];
      return { ...(await launch(command, { folder, cwd, env: commandEnvironment(), stdio })), pipe };
    } finally {
      pipe.closeWriteEnd();
    }
  }
}

type Started = Launched & { pipe: OutputPipe };

const POLL_MS = 100;

/** A command that outlives its call. Strings of output hold bytes, as in TerminalText. */
class BackgroundJob {
  /** Random, so that an id from before a restart does not name another job. */
  readonly id: string;
  started: Started | undefined;
  private readonly command: string;
  private readonly file: OutputFile;
  private state: Job['state'] = 'running';
  private exitCode: number | null = null;
  private outOfMemory: true | undefined;
  private terminal = new TerminalText();
  private unread = '';
  private unreadBytes = 0;

  constructor(command: string, folder: string, taken: ReadonlyMap<string, unknown>) {
    do this.id = `j${randomBytes(2).toString('hex')}`;
    while (taken.has(this.id));
    this.command = command.replace(/\s+/g, ' ').trim().slice(0, JOB_COMMAND_CHARACTERS);
    this.file = new OutputFile(folder);
  }

  get outputFile(): string | undefined {
    return this.file.path;
  }

  async start(launch: (onData: (bytes: Buffer) => void) => Promise<Started>): Promise<void> {
    const killsBefore = memoryKills();
    try {
      this.started = await launch((bytes) => {
        this.file.write(bytes);
        this.keep(this.terminal.push(bytes.toString('latin1')));
      });
    } catch (error) {
      this.file.close();
      throw error;
    }
    void this.started.pipe.closed.then(() => this.file.close());
    void this.started.exited.then((code) => {
      this.exitCode = code;
      if (code !== 0 && memoryKills() > killsBefore) this.outOfMemory = true;
    });
  }

  describe(): Job {
    if (this.state === 'running' && this.exitCode !== null && this.started && !hasMembers(this.started.lineage)) {
      this.state = 'exited';
    }
    const { id, command, state, exitCode, outOfMemory, outputFile } = this;
    return { id, command, state, exitCode: state === 'exited' ? exitCode : null, outOfMemory, outputFile };
  }

  async read({ stop, waitMs }: ShellRequests['readJob'], signal: AbortSignal): Promise<JobReading> {
    const isRunning = (): boolean => this.describe().state === 'running';
    if (stop && this.started && isRunning()) {
      this.state = 'stopped';
      await endProcessTree(this.started.lineage);
    }
    const hasUpdate = (): boolean => this.unreadBytes > 0 || this.terminal.end() !== '' || !isRunning();
    for (let waited = 0; waited < waitMs && !signal.aborted && !hasUpdate(); waited += POLL_MS) await delay(POLL_MS);

    const job = this.describe();
    this.started?.pipe.drain();
    this.keep(this.terminal.end());
    this.terminal = new TerminalText();
    const isCut = this.unreadBytes > this.unread.length;
    const text = isCut ? this.unread.slice(cutNear(this.unread, 0, 1)) : this.unread;
    const omittedBytes = this.unreadBytes - text.length;
    [this.unread, this.unreadBytes] = ['', 0];
    return { job, text: Buffer.from(text, 'latin1').toString(), omittedBytes };
  }

  private keep(text: string): void {
    this.unreadBytes += text.length;
    this.unread = (this.unread + text).slice(-OUTPUT_TAIL_BYTES);
  }
}
