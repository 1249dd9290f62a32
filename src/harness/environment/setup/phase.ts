import { messageOf } from '../../../base/problem';
import type { Sandbox, ShellResult } from '../../../sandbox/sandbox';
import type { BodyOf, SessionEvent } from '../../protocol/events';
import { setupOutputId, setupSubject, setupVerdict } from '../../protocol/presenter';
import type { EnvironmentContext } from '../context';

const TIME_LIMIT_MS = 30 * 60_000;
const OUTPUT_FOR_MODEL = 3000;

export type Ending = Pick<BodyOf<'setup_ended'>, 'outcome' | 'exitCode' | 'output'>;
export type RunScript = (sandbox: Sandbox, script: string) => Promise<Ending>;

/** Shows and logs a piece of setup, however it ends, and tells the model if it did not succeed. */
export async function runPhase(
  context: EnvironmentContext,
  phase: Omit<BodyOf<'setup_started'>, 'type'>,
  signal: AbortSignal,
  work: (run: RunScript) => Promise<Ending>,
): Promise<Ending> {
  const { log } = context.workspace;
  const startedAt = Date.now();
  const { id } = log.append({ type: 'setup_started', ...phase });
  const onOutput = (text: string): void => context.show({ type: 'tool_output', callId: setupOutputId(id), text });
  const end = (ending: Ending): Ending => {
    log.append({ type: 'setup_ended', started: id, ...ending, durationMs: Date.now() - startedAt });
    if (ending.outcome === 'failed' || ending.outcome === 'timed_out') {
      const text = `Setup (${setupSubject(phase)}) ${setupVerdict(ending)}, so parts may be missing. Its output ended:`;
      log.append({ type: 'note', source: 'setup', text: `${text}\n${ending.output.slice(-OUTPUT_FOR_MODEL)}` });
    }
    return ending;
  };
  const run: RunScript = async (sandbox, command) =>
    endingOf(await sandbox.run({ command, timeoutMs: TIME_LIMIT_MS, background: false }, { signal, onOutput }));
  return work(run).then(end, (error: unknown) =>
    end(signal.aborted ? { outcome: 'stopped', output: '' } : { outcome: 'failed', output: messageOf(error) }),
  );
}

/** How the phase's latest run ended, if it had this hash and did end. */
export function lastOutcome(
  events: readonly SessionEvent[],
  kind: BodyOf<'setup_started'>['kind'],
  hash: string,
): Ending['outcome'] | undefined {
  const last = events.findLast((event) => event.type === 'setup_started' && event.kind === kind);
  if (last?.type !== 'setup_started' || last.hash !== hash) return undefined;
  const ended = events.findLast((event) => event.type === 'setup_ended' && event.started === last.id);
  return ended?.type === 'setup_ended' ? ended.outcome : undefined;
}

function endingOf({ ending, exitCode, head, tail, omittedBytes }: ShellResult): Ending {
  const output = `${head}${omittedBytes > 0 ? `\n[${omittedBytes} bytes cut here.]\n` : ''}${tail}`.trimEnd();
  if (ending === 'stopped' || ending === 'timed_out') return { outcome: ending, output };
  return exitCode === 0 ? { outcome: 'ok', output } : { outcome: 'failed', exitCode: exitCode ?? undefined, output };
}
