import { messageOf, Problem } from '../../../base/problem';
import { guardWrites } from '../../agent/tools/guard-writes';
import type { TurnContext } from '../../agent/turn';
import type { Envelope, EventBody } from '../../protocol/events';
import type { SessionParts } from '../../session/parts';
import type { EventLog } from '../../store/event-log';
import { stateOf } from '../../workspace/workspace';

/** After Stop, how long a guest has to report its last changes before it is cut off. */
const STOP_GRACE_MS = 8000;

export type SandboxAccess = Pick<TurnContext, 'sandbox' | 'workingSandbox' | 'checkpoint'>;

/** Runs `work` with a sandbox of its own, set up as the session's is. Its changes are in `log` before it is deleted. */
export async function withOwnCopy(
  parts: SessionParts,
  { agentId, log, signal }: { agentId: string; log: EventLog; signal: AbortSignal },
  work: (access: SandboxAccess) => Promise<void>,
): Promise<void> {
  const sessionId = `${parts.sessionId}-${agentId}`;
  const workspace = { ...parts.workspace, log };
  // The session's own log lists all of its traffic.
  const record = (body: EventBody): Promise<Envelope> =>
    Promise.resolve((body.type === 'note' ? log : parts.workspace.log).append(body));
  const own = { sessionId, workspace, record, show: () => undefined };
  const { environment, spec } = await parts.environment.sibling(own, signal);
  const copy = parts.openCopy(workspace, environment, { supplies: true });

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
        return guardWrites(sandbox, workspace.redactor);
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
    await copy.disconnect();
    await environment.network.close();
    await parts.removeSandbox(sessionId).catch((error: unknown) => {
      const text = `The sandbox of subagent ${agentId} is left for the next clean-up. ${messageOf(error)}`;
      parts.workspace.log.append({ type: 'notice', level: 'warning', text });
    });
  }
  if (failure) throw failure;
}
