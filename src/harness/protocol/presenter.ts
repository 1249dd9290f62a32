import type { BodyOf } from './events';
import { pluralize } from './wording';

type ContextChange = BodyOf<'masked' | 'compacted' | 'pinned' | 'dropped' | 'summary_edited'>;

export function contextChangeText(event: ContextChange): string {
  if (event.type === 'pinned') return `${event.pinned ? 'Pinned' : 'Unpinned'} #${event.item}`;
  if (event.type === 'dropped') return `Dropped #${event.item} from the context`;
  if (event.type === 'summary_edited') return 'You edited the summary';
  const sizes = `about ${event.tokensBefore.toLocaleString('en-US')} to ${pluralize(event.tokensAfter, 'token')}`;
  if (event.type === 'compacted') return `Compacted the context from ${sizes}`;
  return `${event.keepBytes ? 'Shortened' : 'Masked'} ${pluralize(event.items.length, 'output')} in the context, from ${sizes}`;
}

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
