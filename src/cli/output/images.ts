import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../../base/problem';
import type { SessionUpdate } from '../../harness/protocol/events';
import { storePaths } from '../../harness/store/home';
import type { Terminal } from './terminal';

/** Names a file for each image in a tool's result. It is a copy of the blob, since viewers go by the extension. */
export function imageFiles(home: string, sessionId: string, terminal: Terminal): (update: SessionUpdate) => void {
  return (update) => {
    if (update.type !== 'event' || update.event.type !== 'tool_result') return;
    for (const block of update.event.content) {
      if (block.type !== 'image') continue;
      const extension = /^image\/(png|jpeg|gif|webp)$/.exec(block.mediaType)?.[1] ?? 'bin';
      const file = join(storePaths.session(home, sessionId), `${block.blob.slice(0, 12)}.${extension}`);
      try {
        copyFileSync(storePaths.blob(home, block.blob), file);
        terminal.tell(`    Image: ${file}`, 'dim');
      } catch (error) {
        terminal.warn(`The image could not be saved: ${messageOf(error)}.`);
      }
    }
  };
}
