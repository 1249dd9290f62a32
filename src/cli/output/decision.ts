import type { Decision } from '../../harness/protocol/commands';
import { pluralize } from '../../harness/protocol/wording';
import { EXIT } from '../exit-status';
import type { Terminal } from './terminal';
import { oneLine } from './text';

/** Returns the exit status. With `quiet`, stdout is left to the reply or the events of a run. */
export function reportDecision(
  verb: 'Accepted' | 'Rejected' | 'Undid',
  { hunks, paths, held, warnings }: Decision,
  terminal: Terminal,
  { quiet = false } = {},
): number {
  const text =
    paths.length === 0
      ? `${verb} nothing${held.length === 0 ? ': no such change is pending' : ''}.`
      : [
          `${verb} ${pluralize(hunks, 'hunk')} in ${pluralize(paths.length, 'file')}:`,
          ...paths.map((path) => `  ${oneLine(path)}`),
        ].join('\n');
  if (quiet) terminal.tell(text);
  else terminal.print(text);
  for (const warning of warnings) terminal.warn(warning);
  for (const { path, reason } of held) terminal.warn(oneLine(`${path} is still pending: ${reason}`));
  if (held.some(({ why }) => why === 'flagged')) terminal.tell('To accept a flagged file, give its own path.');
  return held.some(({ why }) => why === 'conflicted') ? EXIT.conflict : EXIT.done;
}
