import { messageOf, Problem } from '../../../base/problem';
import type { SessionServices } from '../../agent/feature';
import type { SandboxAccess } from '../../agent/turn';
import type { Envelope, EventBody } from '../../protocol/events';
import type { EventLog } from '../../store/event-log';
import { stateOf, withOwnLog } from '../../workspace/state/workspace';

/** After Stop, how long a guest has to report its last changes before it is cut off. */
const STOP_GRACE_MS = 8000;

/** Runs `work` with a sandbox of its own, set up as the session's is. Its changes are in `log` before it is deleted. */
export async function withOwnCopy(
  parent: Pick<SessionServices, 'id' | 'workspace' | 'environment'>,
  { agentId, log, signal }: { agentId: string; log: EventLog; signal: AbortSignal },
  work: (access: SandboxAccess) => Promise<void>,
): Promise<void> {
  const sessionId = `${parent.id}-${agentId}`;
  const workspace = withOwnLog(parent.workspace, log);
  // The session's own log lists all of its traffic.
  const record = (body: EventBody): Promise<Envelope> =>
    Promise.resolve((body.type === 'note' ? log : parent.workspace.log).append(body));
  const own = { sessionId, workspace, record, show: () => undefined };
  const { environment, spec } = await parent.environment.sibling(own, signal);
  const { copy } = environment;

  let failure: Error | undefined;
  let cutOff: NodeJS.Timeout | undefined;
  const startGrace = (): void => void (cutOff = setTimeout(() => void copy.disconnect(), STOP_GRACE_MS));
  signal.addEventListener('abort', startGrace);
  const keepFailure = (error: Error): void => {
    // The next guest's first scan finds what a dead one did not report.
    if (!(error instanceof Problem) || error.code !== 'sandbox_failed') failure ??= error;
  };
  try {
    await work({
      async sandbox() {
        const sandbox = await copy.ready(spec, signal);
        if (failure) throw failure;
        return sandbox;
      },
      workingSandbox: () => copy.working,
      checkpoint: (wrote) => void copy.checkpoint(wrote).catch(keepFailure),
    });
    await copy.whenSettled();
    if (stateOf(workspace).unscannedCall) await copy.ready(spec, signal);
  } finally {
    await copy.checkpoint([]).catch(keepFailure);
    signal.removeEventListener('abort', startGrace);
    clearTimeout(cutOff);
    await environment.close();
    await parent.environment.removeSibling(sessionId).catch((error: unknown) => {
      const text = `The sandbox of subagent ${agentId} is left for the next clean-up. ${messageOf(error)}`;
      parent.workspace.log.append({ type: 'notice', level: 'warning', text });
    });
  }
  if (failure) throw failure;
}
