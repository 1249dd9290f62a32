import { setTimeout as delay } from 'node:timers/promises';
import type { WorkingCopy } from '../workspace/copy/working-copy';
import type { Workspace } from '../workspace/state/workspace';
import { cleanUpKeys } from './clean-up';

const MINUTE_MS = 60_000;
/**
 * A turn ends with a checkpoint. If the session is closed within this time, as in the CLI, `close` takes no second one.
 */
const FRESH_CHECKPOINT_MS = 1000;
const LAST_CHECKPOINT_MS = 3000;

interface IdleStopOptions {
  workspace: Workspace;
  copy: WorkingCopy;
  /** Runs an action under the session's lock. */
  hold(action: () => Promise<void>): Promise<void>;
}

/** Stops a session's sandbox once nothing has used it for `idleMinutes`. */
export class IdleStop {
  private users = 0;
  /**
   * Aborted when the sandbox is used again. That cancels the idle timer, and a stop that has not yet ended the guest.
   */
  private countdown = new AbortController();
  private idleSince = Infinity;
  private closed = false;

  constructor(private readonly options: IdleStopOptions) {}

  /** Keeps the sandbox running until the returned function is called. */
  keepAwake(): () => void {
    this.users += 1;
    this.countdown.abort();
    let released = false;
    return () => {
      if (released) return;
      released = true;
      if (--this.users > 0 || this.closed) return;
      this.idleSince = Date.now();
      this.countdown = new AbortController();
      // Whatever fails here, such as a mistake in the config, is reported by the next turn.
      this.stopLater(this.countdown.signal).catch(() => undefined);
    };
  }

  /** Saves what background jobs have changed since the last turn, unless the guest takes too long. */
  async close(): Promise<void> {
    const { copy, hold } = this.options;
    this.closed = true;
    this.countdown.abort();
    if (!copy.connected || (this.users === 0 && Date.now() - this.idleSince < FRESH_CHECKPOINT_MS)) return;
    const cutOff = setTimeout(() => void copy.disconnect(), LAST_CHECKPOINT_MS);
    await hold(() => copy.checkpoint([])).catch(() => undefined);
    clearTimeout(cutOff);
  }

  private async stopLater(signal: AbortSignal): Promise<void> {
    const { workspace, copy, hold } = this.options;
    if (!copy.connected) return;
    const { idleMinutes } = await workspace.config.user(cleanUpKeys);
    await delay(idleMinutes * MINUTE_MS, undefined, { signal, ref: false });
    if (!copy.connected) return;
    await hold(async () => {
      await copy.checkpoint([]);
      if (signal.aborted) return;
      workspace.log.append({
        type: 'note',
        source: 'sandbox',
        text: 'The sandbox was stopped while idle. Your files are kept, but your background jobs and servers have gone: start again any that you need.',
      });
      await copy.disconnect();
    });
  }
}
