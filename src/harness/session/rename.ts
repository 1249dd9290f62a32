import { Problem } from '../../base/problem';
import { MAX_TITLE_CHARACTERS, tidyTitle, titleFault } from '../protocol/title';
import type { EventLog } from '../store/event-log';

export function rename(log: EventLog, text: string): void {
  const fault = titleFault(text);
  if (fault) throw new Problem('usage', fault, `Give a name of 1 to ${MAX_TITLE_CHARACTERS} characters.`);
  log.append({ type: 'renamed', title: tidyTitle(text) });
}
