import { posix } from 'node:path';
import type { BodyOf, SessionEvent } from '../../protocol/events';

const MAX_TYPED_CHARACTERS = 100_000;

export const TERMINAL_NOTE: BodyOf<'note'> = {
  type: 'note',
  source: 'terminal',
  text: 'The user has opened a terminal in the sandbox. Files and processes there may be theirs.',
};

export function isTerminalNote(event: SessionEvent): boolean {
  return event.type === 'note' && event.source === TERMINAL_NOTE.source;
}

/**
 * What the user does in the sandbox's terminals. They share the files with the agent, and a file does not say who wrote
 * it, so what they type is the only sign of which changes are theirs. It is never logged.
 */
export class TerminalUse {
  private open = 0;
  private typed = '';
  private hasTypedSinceScan = false;

  get isOpen(): boolean {
    return this.open > 0;
  }

  opened(): void {
    this.open += 1;
  }

  closed(): void {
    this.open -= 1;
  }

  type(text: string): void {
    this.typed = (this.typed + text).slice(-MAX_TYPED_CHARACTERS);
    this.hasTypedSinceScan = true;
  }

  /**
   * Call once for each scan, when it has listed the files. Gives a test for a file that the user has named, provided
   * that they have typed since the scan before. The name may be older than that: an editor is opened, and saves later.
   */
  endScan(): (path: string) => boolean {
    const typed = this.hasTypedSinceScan ? this.typed : '';
    this.hasTypedSinceScan = false;
    if (!this.isOpen) this.typed = '';
    const names = new Set(typed.match(/[^\s\p{Cc}"'`;|&<>()=/]+/gu));
    return (path) =>
      posix
        .basename(path)
        .split(' ')
        .every((part) => names.has(part));
  }
}
