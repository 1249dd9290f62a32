import { GuestError, type ShellCommand, type ShellResult } from '../../sandbox';
import { MAX_JOBS } from '../../shell';
import { heldTimeout } from '../network/held-timeout';
import { BackgroundJob, type Started } from './background-job';
import { Capture } from './capture';
import { DISK_FULL, freeBytes, watchDisk } from './disk';
import { commandEnvironment } from './environment';
import { discard, launch } from './launch';
import { memoryKills } from './memory';
import { OutputPipe, prepareOutputPipe } from './output-pipe';
import { endProcessTree, hasMembers } from './process-tree';
import { SpareShell } from './spare-shell';

const MAX_TIMER_MS = 2 ** 31 - 1;
const KEPT_OUTPUT_FILES = 30;
/** How many of the newest commands are searched for processes that they left, when the disk fills up. */
const KEPT_COMMANDS = 100;

/** Runs the agent's commands, and keeps those that it leaves in the background. */
export class Shell {
  readonly jobs = new Map<string, BackgroundJob>();
  private readonly outputFiles: string[] = [];
  private readonly spare = new SpareShell();
  private readonly commands: Started[] = [];

  constructor(
    private readonly folder: string,
    private readonly free: (path: string) => number = freeBytes,
  ) {
    setImmediate(prepareOutputPipe, folder);
  }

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
    // After the reply has gone out.
    setImmediate(() => void this.spare.prepare(this.folder, root));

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

  /** Makes a job of the children that still hold a command's output, as after `&`, so that what they print can be read. */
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

  /** There is no telling which process fills the disk, so all that the agent started are ended. */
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
    const started = this.spare.run(command, onData);
    if (started) return started;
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
