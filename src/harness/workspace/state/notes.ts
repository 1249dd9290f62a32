import type { GitState } from '../../../base/git/state';
import type { BodyOf, PathSummary } from '../../protocol/events';
import { DECISION_NAMES, type Conflict, type Moved, type Skipped } from '../../protocol/review';
import { formatList } from '../../protocol/wording';
import type { RejectPlan } from '../review/decide';

/* The notes that tell the model when someone else has changed its files. Each note has a bounded size. */

const MAX_QUOTED_CHARACTERS = 4000;

/** `drafts` are the paths of the rules that Belay has drafted, which are not the agent's work. */
export function rejectionNote(
  { files }: RejectPlan,
  reason: string | undefined,
  drafts: string[] = [],
): BodyOf<'note'> {
  const rules = files.map(({ path }) => path).filter((path) => drafts.includes(path));
  const hunks = files
    .filter(({ path }) => !rules.includes(path))
    .flatMap(({ path, status, hunks: rejected }) =>
      rejected.map((hunk) => `${path}, ${hunk.kind === 'lines' ? `line ${hunk.oldStart}` : status}:\n${hunk.text}`),
    );
  const reasons = reason ? [`Their reason: ${reason}`] : [];
  if (hunks.length === 0 && rules.length > 0)
    return note('rejection', [
      `The user discarded a rule that Belay drafted, which was not your work: ${formatList(rules)}`,
      ...reasons,
    ]);
  return note('rejection', [
    `The user rejected ${hunks.length === 1 ? 'this change' : 'these changes'} of yours, now reverted in your copy. Do not make the same change again.`,
    ...reasons,
    quoteSome(hunks),
  ]);
}

/** The `source` of a note that quotes the user. Compaction keeps such notes. */
export const REASON_NOTE = 'reason';

/** For a rejection of conflicts alone, which has no `rejected` event to carry its reason. */
export function reasonNote(conflicts: Conflict[], reason: string): BodyOf<'note'> {
  const paths = formatList([...new Set(conflicts.map(({ path }) => path))]);
  return note(REASON_NOTE, [`The user rejected a change to ${paths}. Their reason: ${reason}`]);
}

export function syncNote(changed: PathSummary): BodyOf<'note'> {
  return note('sync', [
    `The user changed these files, and your copy now has their changes. Read them again before you edit them: ${formatList(changed.paths, changed.count, Infinity)}`,
  ]);
}

export function conflictNote(conflicts: Conflict[]): BodyOf<'note'> {
  return note('conflict', [
    "These changes of yours overlapped the user's own. Theirs stand, and yours are no longer in your copy:",
    quoteSome(conflicts.map(({ path, line, text }) => `${path}, line ${line}:\n${text}`)),
  ]);
}

export function resolutionNote({ path, text }: Conflict, choice: 'take' | 'drop' | 'redo'): BodyOf<'note'> {
  const wish = {
    take: `The user put your conflicting change to ${path} back into your copy:`,
    drop: `The user resolved the conflict in ${path} with their own lines. Do not make this change again:`,
    redo: `The user asks you to make this conflicting change again, on top of their version of ${path}:`,
  };
  return note(choice === 'redo' ? 'redo' : 'conflict', [wish[choice], quoteSome([text])]);
}

export function undoNote(kind: keyof typeof DECISION_NAMES, changed: PathSummary): BodyOf<'note'> {
  const outcome = {
    accept: 'Your change is in your copy again, and waits for their review.',
    reject: 'Disregard that rejection and its reason. Your change is in your copy again, and waits for their review.',
    take: 'Your change is out of your copy again.',
    drop: 'They have yet to decide on your conflicting change.',
    redo: 'Do not make the change again.',
    copy: 'Your own changes are in your copy again.',
  };
  return note('undo', [
    `The user undid their ${DECISION_NAMES[kind]} in ${formatList(changed.paths, changed.count, Infinity)}. ${outcome[kind]}`,
  ]);
}

export function proposalEditNote(path: string): BodyOf<'note'> {
  return note('edit', [
    `The user edited your version of ${path}. Keep their edit, and read the file again before you change it.`,
  ]);
}

export function undeliveredNote(files: Skipped[]): BodyOf<'note'> {
  return note('undelivered', [
    'These files stay in the sandbox and will not reach the user:',
    quoteSome(
      files.map(({ path, reason }) => `${path}: ${reason}`),
      '\n',
    ),
  ]);
}

export function movedNote(moved: Moved[]): BodyOf<'note'> {
  return note('undelivered', [
    'You seem to have moved these files to places that do not reach the user, who sees only their deletion. Move them back, or tell the user:',
    quoteSome(
      moved.map(({ from, to }) => `${from} -> ${to}`),
      '\n',
    ),
  ]);
}

/** The `source` of a note about lost work. A turn cannot end as done until the model has been sent such a note. */
export const LOST_WORK = 'lost work';

export function newCopyNote(lostChanges: boolean): BodyOf<'note'> {
  return note(lostChanges ? LOST_WORK : 'sandbox', [
    'The sandbox is new. Your changes to project files were restored; ignored files, installed packages and running processes are gone.' +
      (lostChanges ? ' Whatever your last command changed was lost before it could be saved: check the files.' : ''),
  ]);
}

export function newContainerNote(): BodyOf<'note'> {
  return note('sandbox', [
    'The container is new. The project folder is as you left it, and so is HOME unless the image changed. Other files and running processes are gone.',
  ]);
}

export function branchNote(from: string, to: string): BodyOf<'note'> {
  return note('branch', [
    `The user's folder is now on ${to}, where your changes conflict. Your copy stays on ${from} until they choose to move it.`,
  ]);
}

export function headNote({ head, commit }: GitState): BodyOf<'note'> {
  const place = `${head === null ? 'a detached HEAD' : `the branch ${head.replace('refs/heads/', '')}`}${commit ? ` at ${commit.slice(0, 7)}` : ''}`;
  return note('git', [`The user is now on ${place}, and git in your copy has their new state.`]);
}

export function refitNote(paths: string[]): BodyOf<'note'> {
  return note('conflict', [
    `Your conflicting changes to these files fit again, and are back in your copy: ${formatList(paths)}`,
  ]);
}

function quoteSome(items: string[], separator = '\n\n'): string {
  const shown: string[] = [];
  let length = 0;
  for (const item of items) {
    if (length + item.length > MAX_QUOTED_CHARACTERS && shown.length > 0) break;
    shown.push(item.length > MAX_QUOTED_CHARACTERS ? `${item.slice(0, MAX_QUOTED_CHARACTERS).toWellFormed()} …` : item);
    length += item.length;
  }
  return [...shown, ...(items.length > shown.length ? [`… and ${items.length - shown.length} more`] : [])].join(
    separator,
  );
}

function note(source: string, paragraphs: string[]): BodyOf<'note'> {
  return { type: 'note', source, text: paragraphs.join('\n') };
}
