import { join } from 'node:path';
import { realPath } from '../../../../base/files/host-paths';
import { workingFolder } from '../../../../base/files/project';
import { Problem } from '../../../../base/problem';
import { isMainRequest, type SessionEvent } from '../../../protocol/events';
import { formatList } from '../../../protocol/wording';
import type { CoreSession } from '../../../session/session';
import type { Tree } from '../../../workspace/trees/trees';

export type SavedSession = Pick<CoreSession, 'id' | 'root' | 'folder' | 'title' | 'status' | 'settings' | 'events'>;

/** The parts of a case that come from a session. `check` and `folder` are defaults, which the user may change. */
export interface CaseDraft {
  task: string;
  start: Tree;
  /** The session's last files: with accepted and pending changes, and without rejected ones. */
  end: Tree;
  check: string | undefined;
  folder: string;
  warnings: string[];
}

export const SAVED_CASES = '.belay/evals/';

export function draftCase({ id, root, folder, title, status, settings, events }: SavedSession): CaseDraft {
  if (status === 'running')
    throw new Problem('session_busy', `Session ${id} is still running.`, 'Wait for it to end, or stop it.');
  const before = events.slice(0, Math.max(0, events.findIndex(isMainRequest)));
  const start = before.flatMap((event) => ('base' in event ? [event.base] : [])).at(-1);
  const end = events.flatMap((event) => ('proposed' in event ? [event.proposed] : [])).at(-1);
  const messages = events.flatMap((event) => (event.type === 'user_message' ? [event.content] : []));
  const texts = messages.flat().flatMap((block) => (block.type === 'text' ? [block.text] : []));
  if (!start || !end || texts.length === 0)
    throw new Problem('usage', `Session ${id} has not worked on a task.`, 'Run a task in it, then save it.');
  const included = events.flatMap((event) => (event.type === 'included' ? event.files.map(({ path }) => path) : []));
  const warnings = [
    ...(included.length > 0
      ? [
          `A case has no ignored or secret files, and its check may need those that you included: ${formatList([...new Set(included)])}.`,
        ]
      : []),
    ...(settings.addDirs?.length ? ['A case has only the project, and not the folders that you added.'] : []),
    ...(messages.length > 1 ? [`The task joins your ${messages.length} messages. Edit it in case.json.`] : []),
    ...(texts.length < messages.flat().length ? ['A task is only text, so your images were left out.'] : []),
  ];
  const checks = settings.checks?.length ? settings.checks : lastChecks(events);
  return {
    task: texts.join('\n\n'),
    start,
    end,
    check: asOneCommand(checks),
    // A repository could make `.belay` or `.belay/evals` a link to anywhere, so the user is shown the real path.
    folder: join(
      SAVED_CASES.split('/').reduce((parent, name) => realPath(join(parent, name)), workingFolder({ root, folder })),
      `${slugOf(title)}${id.slice(0, 6)}`,
    ),
    warnings,
  };
}

export function chosenCheck(draft: CaseDraft, given: string | undefined): string {
  const check = given ?? draft.check;
  if (check?.trim()) return check;
  throw new Problem(
    'usage',
    'A case needs a check.',
    'Give a command that passes once the task is done (in a terminal: --check CMD).',
  );
}

/**
 * The commands of the last check run. A rule's check (whose `name` is not its command) does not test the task, and is
 * left out.
 */
function lastChecks(events: readonly SessionEvent[]): string[] {
  const results = events.findLast((event) => event.type === 'checked')?.results ?? [];
  return results.flatMap(({ name, command, outcome }) => (command === name && outcome !== 'not_run' ? [command] : []));
}

export function asOneCommand(commands: string[]): string | undefined {
  return commands.length > 1 ? commands.map(inSubshell).join(' && ') : commands[0];
}

/** Wraps a command in `( )`. The `)` goes on a new line if a comment or a here-document could swallow it. */
function inSubshell(command: string): string {
  return /[#\n]/.test(command) ? `( ${command}\n)` : `( ${command} )`;
}

export function slugOf(title: string): string {
  const words = title.toLowerCase().match(/[a-z0-9]{1,20}/g) ?? [];
  return words
    .slice(0, 5)
    .map((word) => `${word}-`)
    .join('');
}
