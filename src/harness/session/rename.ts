import { Problem } from '../../problem';
import type { EventLog } from '../log/event-log';
import { MAX_TITLE_CHARACTERS, titleFault, tidyTitle } from '../protocol/title';

export function rename(log: EventLog, text: string): void {
  const fault = titleFault(text);
  if (fault) throw new Problem('usage', fault, `Give a name of 1 to ${MAX_TITLE_CHARACTERS} characters.`);
  log.append({ type: 'renamed', title: tidyTitle(text) });
}
