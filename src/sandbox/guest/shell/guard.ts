import { spawn } from 'node:child_process';
import { signalAll } from './process-tree';

const WAKE_GUEST = 'while kill -CONT "$PPID" && { sleep 1 || [ $? -gt 128 ]; }; do :; done';

let hasWatchdog = false;
const groups = new Set<number>();

/**
 * Commands share the guest's user, so they can send it SIGSTOP, which it cannot refuse. A stopped guest would neither
 * answer nor notice that its owner has gone, so a second process keeps waking it.
 */
export function keepGuestAwake(shell: string): void {
  if (hasWatchdog) return;
  hasWatchdog = true;
  const lost = (): void => void (hasWatchdog = false);
  const watchdog = spawn(shell, ['-c', WAKE_GUEST], { cwd: '/', stdio: 'ignore' });
  watchdog.on('error', lost).on('exit', lost).unref();
}

/** On Linux, the end of the guest is the end of its namespace. Elsewhere it must end its commands itself. */
export function endWithGuest(group: number): void {
  if (process.platform === 'linux') return;
  if (groups.size === 0) {
    process.on('SIGQUIT', () => process.exit(0)).on('exit', () => signalAll(groups, 'SIGKILL'));
  }
  groups.add(-group);
}
