import type { BodyOf } from './events';

/** The `callId` under which the live output of a `setup_started` event is shown. */
export function setupOutputId(started: number): string {
  return `setup:${started}`;
}

export function setupSubject({ kind, command }: Pick<BodyOf<'setup_started'>, 'kind' | 'command'>): string {
  return kind === 'packages' ? `system packages: ${command}` : command;
}

/** Completes the sentence "Setup …". */
export function setupVerdict({ outcome, exitCode }: Pick<BodyOf<'setup_ended'>, 'outcome' | 'exitCode'>): string {
  return {
    ok: 'finished',
    cached: 'was restored from the cache',
    failed: exitCode === undefined ? 'failed' : `failed with exit status ${exitCode}`,
    timed_out: 'reached its time limit',
    stopped: 'was stopped',
  }[outcome];
}
