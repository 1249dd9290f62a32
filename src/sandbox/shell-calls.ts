import { StringDecoder } from 'node:string_decoder';
import { setTimeout as delay } from 'node:timers/promises';
import * as z from 'zod';
import {
  JOB_COMMAND_CHARACTERS,
  MAX_JOBS,
  STDERR_TAIL_CHARACTERS,
  TERMINAL_CHUNK_BYTES,
  type LastingShells,
  type PipedProcess,
  type Program,
  type ProgramEnd,
  type ShellRequests,
  type Terminal,
  type TerminalSize,
} from './shell';
import type { Channel } from './wire/channel';
import { OUTPUT_TAIL_BYTES } from './wire/messages';
import { jobId, list, nothing } from './wire/replies';

/** An editor's terminal has no way to say that it is behind, so a flood is held to this pace. */
const TERMINAL_BYTES_PER_MS = 2000;

const job = z.object({
  id: jobId,
  command: z.string().max(JOB_COMMAND_CHARACTERS),
  state: z.enum(['running', 'exited', 'stopped']),
  exitCode: z.int().nullable(),
  outOfMemory: z.boolean().optional(),
  outputFile: z.string().max(500).optional(),
});
const reading = z.object({ job, text: z.string().max(OUTPUT_TAIL_BYTES), omittedBytes: z.int().nonnegative() });
const programEnd = z.object({ exitCode: z.int(), stderr: z.string().max(STDERR_TAIL_CHARACTERS) }).nullable();

/** The host's side of jobs, terminals and piped programs. */
export function shellCalls(channel: Channel): LastingShells {
  return {
    listJobs: async () => (await channel.call('listJobs', {}, { reply: list(job, MAX_JOBS) })).value,
    readJob: async (id, { signal, ...how }) =>
      (await channel.call('readJob', { id, ...how }, { reply: reading, signal })).value,
    openTerminal: (size, onOutput) => openTerminal(channel, size, onOutput),
    spawn: (program, onOutput) => spawn(channel, program, onOutput),
  };
}

async function spawn(channel: Channel, program: Program, onOutput: (bytes: Buffer) => void): Promise<PipedProcess> {
  const { value: id } = await channel.call('spawn', program, { reply: z.int() });

  async function relay(): Promise<ProgramEnd> {
    for (;;) {
      const { value, body } = await channel.call('readProgram', { id }, { reply: programEnd, extraMs: Infinity });
      if (value) return value;
      onOutput(body);
    }
  }

  return {
    write: async (bytes) => void (await channel.call('controlProgram', { id }, { reply: nothing, body: [bytes] })),
    // If the sandbox has gone, `ended` says so.
    close: () => void channel.call('controlProgram', { id, close: true }, { reply: nothing }).catch(() => undefined),
    ended: relay(),
  };
}

async function openTerminal(channel: Channel, size: TerminalSize, onOutput: (text: string) => void): Promise<Terminal> {
  const { value: id } = await channel.call('openTerminal', size, { reply: z.int() });
  const control = (change: Omit<ShellRequests['controlTerminal'], 'id'>, text = ''): void => {
    const options = { reply: nothing, body: [Buffer.from(text)] };
    // If the sandbox has gone, `ended` says so.
    channel.call('controlTerminal', { id, ...change }, options).catch(() => undefined);
  };

  async function relay(): Promise<void> {
    const decoder = new StringDecoder();
    for (;;) {
      const { value, body } = await channel.call('readTerminal', { id }, { reply: z.boolean(), extraMs: Infinity });
      if (body.length > TERMINAL_CHUNK_BYTES) throw await channel.breach('it sent too much for a terminal at once');
      if (!value) return;
      onOutput(decoder.write(body));
      await delay(body.length / TERMINAL_BYTES_PER_MS);
    }
  }

  return {
    write: (text) => control({}, text),
    resize: (size) => control({ size }),
    close: () => control({ close: true }),
    ended: relay(),
  };
}
