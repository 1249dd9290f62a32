import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { rm, writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { basename } from 'node:path';
import { GuestError, type ShellCommand, type ShellResult } from '../../sandbox';
import { keepUsable } from '../files';
import { heldTimeout } from '../network/held-timeout';
import { Capture } from './capture';
import { commandEnvironment, findProgram } from './environment';
import { OutputFile } from './output-file';
import { OutputPipe, prepareOutputPipe } from './output-pipe';
import { endProcessTree, type Lineage } from './process-tree';

/**
 * The command comes in a variable, so that its own `pkill -f WORD` does not match the shell that runs it. The score
 * makes the kernel pick a command over the guest when memory runs out.
 */
const LAUNCHER =
  '{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null; _belay=$BELAY_COMMAND; unset BELAY_COMMAND; eval "$_belay"';
/** Linux takes no variable over 128 KiB. */
const MAX_INLINE_BYTES = 100_000;
const MAX_TIMER_MS = 2 ** 31 - 1;
const KEPT_OUTPUT_FILES = 30;

/** Runs each command in a new shell, in a session of its own. */
export class Shell {
  private readonly program = findProgram('bash') ?? findProgram('sh') ?? 'sh';
  private readonly outputFiles: string[] = [];

  constructor(private readonly folder: string) {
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
    const { pipe, lineage, exited } = await this.launch(command, root, (bytes) => capture.push(bytes));
    let cancelTimeout = (): void => undefined;
    const outcome = await new Promise<number | 'timed_out' | 'stopped'>((resolve) => {
      void exited.then(resolve);
      cancelTimeout = heldTimeout(() => resolve('timed_out'), Math.min(timeoutMs ?? MAX_TIMER_MS, MAX_TIMER_MS));
      signal.addEventListener('abort', () => resolve('stopped'));
      if (signal.aborted) resolve('stopped');
    });
    cancelTimeout();
    if (typeof outcome !== 'number') await endProcessTree(lineage);
    await pipe.finish();

    const output = capture.end();
    if (output.outputFile) this.outputFiles.push(output.outputFile);
    this.outputFiles.splice(0, this.outputFiles.length - KEPT_OUTPUT_FILES).forEach(discard);
    if (typeof outcome === 'number') return { ending: 'exited', exitCode: outcome, ...output };
    return { ending: outcome, exitCode: null, ...output };
  }

  private async runInBackground(command: string, root: string): Promise<ShellResult> {
    const file = new OutputFile(this.folder);
    try {
      const { pipe, lineage } = await this.launch(command, root, (bytes) => file.write(bytes));
      void pipe.closed.then(() => file.close());
      const output = { head: '', tail: '', omittedBytes: 0, outputFile: file.path };
      return { ending: 'background', exitCode: null, ...output, pid: lineage.session };
    } catch (error) {
      file.close();
      throw error;
    }
  }

  private async launch(
    command: string,
    root: string,
    onData: (bytes: Buffer) => void,
  ): Promise<{ pipe: OutputPipe; lineage: Lineage; exited: Promise<number> }> {
    const id = randomUUID();
    const script = Buffer.byteLength(command) > MAX_INLINE_BYTES ? `${keepUsable(this.folder)}/${id}.sh` : undefined;
    if (script) writeFileSync(script, command);
    const pipe = new OutputPipe(this.folder, onData);
    try {
      const child = spawn(this.program, ['-c', LAUNCHER], {
        argv0: basename(this.program),
        cwd: root,
        env: { ...commandEnvironment(), BELAY_COMMAND: script ? `. '${script}'` : command, BELAY_RUN: id },
        stdio: ['ignore', pipe.writeEnd, pipe.writeEnd],
        detached: true,
      });
      if (child.pid === undefined) throw (await once(child, 'error'))[0];
      const exited = new Promise<number>((resolve) => {
        child.on('exit', (code, signal) => {
          if (script) discard(script);
          resolve(code ?? 128 + (signal ? constants.signals[signal] : 0));
        });
      });
      return { pipe, lineage: { session: child.pid, marker: `BELAY_RUN=${id}`, pipe: pipe.name }, exited };
    } finally {
      pipe.closeWriteEnd();
    }
  }
}

function discard(file: string): void {
  rm(file, () => undefined);
}
