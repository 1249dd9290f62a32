import { randomBytes } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { JOB_COMMAND_CHARACTERS, type Job, type JobReading, type ShellRequests } from '../../shell';
import { OUTPUT_TAIL_BYTES } from '../../wire/messages';
import { cutNear } from './capture';
import type { Launched } from './launch';
import { memoryKills } from './memory';
import { OutputFile } from './output-file';
import type { OutputPipe } from './output-pipe';
import { endProcessTree, hasMembers } from './process-tree';
import { TerminalText } from './terminal-text';

export type Started = Launched & { pipe: OutputPipe };

const POLL_MS = 100;

/** A command that outlives its call. Strings of output hold bytes, as in TerminalText. */
export class BackgroundJob {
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
    const hasNews = (): boolean => this.unreadBytes > 0 || this.terminal.end() !== '' || !isRunning();
    for (let waited = 0; waited < waitMs && !signal.aborted && !hasNews(); waited += POLL_MS) await delay(POLL_MS);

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
