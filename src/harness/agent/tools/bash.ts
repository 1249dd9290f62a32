import * as z from 'zod';
import type { ShellResult } from '../../../sandbox/sandbox';
import type { Tool, ToolOutput } from '../turn';
import { systemText } from './schemas';

const DEFAULT_TIMEOUT_S = 120;
const MAX_TIMEOUT_S = 3600;
const OUT_OF_MEMORY = 'The sandbox ran out of memory, and a process was killed. Use less, e.g. fewer workers.';

const schema = z.strictObject({
  command: systemText.min(1),
  timeout_s: z.number().min(0.1).max(MAX_TIMEOUT_S).optional().describe(`Default ${DEFAULT_TIMEOUT_S}`),
  background: z.boolean().optional().describe('For servers and watchers: returns at once, with a job id'),
});

export const bash: Tool<z.infer<typeof schema>> = {
  name: 'bash',
  description:
    "Run a shell command. Each call starts fresh in the project's root: files and background jobs persist, cd and " +
    'variables do not. There is no stdin or terminal. Long output is cut in the middle and saved to a file.',
  schema,
  readOnly: false,
  async run({ command, timeout_s = DEFAULT_TIMEOUT_S, background = false }, context) {
    const result = await context.sandbox.run(
      { command, timeoutMs: Math.round(timeout_s * 1000), background },
      { signal: context.signal, onOutput: (text) => context.onOutput(text) },
    );
    const { status, note } = endingOf(result, timeout_s);
    const output = outputOf(result);
    const leftRunning = result.ending === 'exited' && result.job && `What it left running is now job ${result.job}`;
    const ending = [leftRunning, note, result.outOfMemory && OUT_OF_MEMORY].filter(Boolean).join(']\n[');
    const text = `${output}${output === '' || output.endsWith('\n') ? '' : '\n'}[${ending}]`;
    return {
      status,
      text,
      ...(result.omittedBytes > 0 && { truncated: true }),
      ...(result.job && { startedJob: result.job }),
    };
  },
};

function outputOf({ head, tail, omittedBytes, outputFile }: ShellResult): string {
  if (omittedBytes === 0) return head + tail;
  const where = outputFile ? ` The output is saved in ${outputFile}: read or search it there.` : '';
  return `${head}\n[${omittedBytes} bytes cut here.${where}]\n${tail}`;
}

function endingOf(result: ShellResult, seconds: number): { status: ToolOutput['status']; note: string } {
  switch (result.ending) {
    case 'exited': {
      const exit = result.exitCode === null ? 'Ended by a signal' : `Exit status ${result.exitCode}`;
      return { status: result.exitCode === 0 ? 'ok' : 'error', note: result.head ? exit : `${exit}, no output` };
    }
    case 'timed_out':
      return {
        status: 'error',
        note: `Timed out after ${seconds} s and was killed. Raise timeout_s, or set background if it never ends.`,
      };
    case 'stopped':
      return { status: 'interrupted', note: 'Stopped before it finished. What it had changed by then stays.' };
    case 'background':
      return {
        status: 'ok',
        note: `Started job ${result.job}. Read or stop it with jobs; you will be told when it ends.`,
      };
  }
}
