import { setTimeout as sleep } from 'node:timers/promises';

/** No hand presses a key again this soon. */
const REPEAT_MS = 100;
/** A held key first repeats within this time. */
const FIRST_REPEAT_MS = 700;
/** After this many repeats, a pause is more likely a busy editor than a new press, unless it is longer than `STALL_MS`. */
const STREAK = 8;
const STALL_MS = 1500;

/** Tells the repeats of a held key from presses, by their times. VS Code tells a command nothing about keys. */
export class KeyRepeat {
  private last = { at: -Infinity, repeats: 0, isRepeated: false };

  /** Resolves to whether this run of a command is a repeat. The first repeat shows only by the one that follows it. */
  async isRepeat(at = performance.now(), wait = (): Promise<void> => sleep(REPEAT_MS)): Promise<boolean> {
    const previous = this.last;
    const isRepeat = at - previous.at < (previous.repeats >= STREAK ? STALL_MS : REPEAT_MS);
    const press = (this.last = { at, repeats: isRepeat ? previous.repeats + 1 : 0, isRepeated: false });
    if (isRepeat) return (previous.isRepeated = true);
    if (at - previous.at < FIRST_REPEAT_MS) await wait();
    return press.isRepeated;
  }
}
