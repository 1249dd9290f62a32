import { existsSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { Problem } from '../../base/problem';
import { closeOpenCalls } from '../agent/loop/run-calls';
import { withdrawals } from '../environment/consents';
import { INTERRUPTED } from '../protocol/events';
import { addToStoreSize } from '../store/disk-space';
import { storePaths } from '../store/home';
import { acquireLock, lockHolder, type LockAttempt } from '../store/lock';
import { overviewFold } from '../store/overview';
import { reconcileWrite } from '../workspace/commands/accept';
import { stateOf, type Workspace } from '../workspace/state/workspace';

/** Long enough for another window's accept or sync to finish, and short enough to refuse a running turn promptly. */
const LOCK_TIMEOUT_MS = 2000;

/**
 * Holds a session's lock only while a command is under way, so that other processes can use the session in between.
 * Calls to `hold` may nest or overlap: the first takes the lock, and the last to finish releases it.
 */
export class SessionLock {
  private users = 0;
  private held: Promise<() => void> | undefined;

  constructor(
    private readonly workspace: Workspace,
    private readonly lockFolder: string,
    private readonly recoverFeatures: () => void,
  ) {}

  async hold<Result>(action: () => Result | Promise<Result>): Promise<Result> {
    this.users += 1;
    let release: (() => void) | undefined;
    try {
      release = await (this.held ??= this.acquire());
      return await action();
    } finally {
      this.users -= 1;
      if (this.users === 0) {
        this.held = undefined;
        release?.();
      }
    }
  }

  private async acquire(): Promise<() => void> {
    const { log, home } = this.workspace;
    if (!existsSync(log.file))
      throw new Problem('no_session', 'This session has been deleted.', 'Start a new session.');
    const lock = await takeSessionLock(this.lockFolder);
    let sizeAtStart = Infinity;
    const release = (): void => {
      addToStoreSize(home, log.size - sizeAtStart);
      log.endWriting();
      lock.release();
    };
    try {
      await waitForCleanUp(home);
      log.beginWriting();
      sizeAtStart = log.size;
      await this.recover();
    } catch (error) {
      release();
      throw error;
    }
    return release;
  }

  /**
   * Runs just after the lock is taken. Anything still unfinished in the log was left by a dead process, and is closed
   * here.
   */
  private async recover(): Promise<void> {
    const { log } = this.workspace;
    await reconcileWrite(this.workspace);
    if (log.fold(overviewFold).status !== 'running') return;
    for (const withdrawal of withdrawals(log)) log.append(withdrawal);
    this.recoverFeatures();
    closeOpenCalls(log, 'Belay itself was shut down.');
    log.append({
      type: 'turn_ended',
      outcome: 'failed',
      problem: {
        code: INTERRUPTED,
        message: 'Belay was shut down during this turn.',
        nextStep: stateOf(this.workspace).unscannedCall
          ? 'Work may wait in the sandbox. Continue the session to get it, and to let the agent go on.'
          : 'Continue the session to let the agent go on.',
      },
    });
  }
}

export async function takeSessionLock(folder: string): Promise<Extract<LockAttempt, { release: unknown }>> {
  const lock = await acquireLock(folder, LOCK_TIMEOUT_MS);
  if ('release' in lock) return lock;
  throw new Problem(
    'session_busy',
    `This session is running in another window or terminal (process ${lock.holder.pid} on ${lock.holder.host}).`,
    'Wait for it to finish, or stop it there. You can still read the session here.',
  );
}

/**
 * Call this with the session's lock held. A clean-up does the reverse: it takes the clean-up lock, and then looks at
 * the sessions' locks. So either the session waits here, or the clean-up sees that the session is busy and deletes no
 * blobs.
 */
async function waitForCleanUp(home: string): Promise<void> {
  while (lockHolder(storePaths.cleanUpLock(home))) await delay(50);
}
