import { isWithheld } from '../../protocol/review';
import { formatList } from '../../protocol/wording';
import { stateOf, type Workspace } from '../workspace';

const NOTE_SOURCE = 'withheld';
const MAX_NAMED = 30;

/** Names the withheld files to the model and the user, whenever they differ from those last named. */
export function announceWithheld(workspace: Workspace, included: string[]): void {
  const { log } = workspace;
  const given = new Set(included);
  const paths = stateOf(workspace).skipped.flatMap((file) =>
    isWithheld(file) && !given.has(file.path) ? file.path : [],
  );
  const told = log.branch.findLast((event) => event.type === 'note' && event.source === NOTE_SOURCE);
  if (paths.length === 0 && !told) return;
  const names = formatList(paths, paths.length, MAX_NAMED);
  const note =
    paths.length === 0
      ? 'No file is withheld from you any more.'
      : `The user has these files, but they are withheld from you as secrets: ${names}\nDo not recreate them or work around them. If the task needs one, ask the user to include it.`;
  const text = workspace.redactor?.redact(note) ?? note;
  if (told?.type === 'note' && told.text === text) return;
  log.append({ type: 'note', source: NOTE_SOURCE, text });
  if (paths.length === 0) return;
  const step = 'To put one in the sandbox, run "belay include PATH", or press Include beside it in the panel.';
  log.append({ type: 'notice', level: 'info', text: `Withheld from the agent as secrets: ${names}. ${step}` });
}
