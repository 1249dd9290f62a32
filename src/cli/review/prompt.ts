import { toProblem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import type { Conflict } from '../../harness/protocol/review';
import { readAnswer } from '../answer';
import { showConflict, showHunk } from '../output/hunk';
import type { Terminal } from '../output/terminal';
import { columns, oneLine } from '../output/text';
import { checkAtPrompt } from './check';
import type { Decisions } from './decisions';
import { idOf, stopsOf, type HunkStop, type Stop } from './stops';

export interface Sitting {
  session: Session;
  terminal: Terminal;
  decisions: Decisions;
  /** In place of the session's. */
  checks: string[] | undefined;
  /** Aborts when the user quits or interrupts. */
  leaving: AbortController;
}

/** `stay` asks again without showing the change anew. */
type Keys = Record<string, [help: string, act: () => unknown, then?: 'stay']>;

/** Asks about each change until none is left undecided, or the user leaves. */
export async function promptForEach(sitting: Sitting): Promise<void> {
  const { session, terminal, decisions, leaving } = sitting;
  while (!leaving.signal.aborted) {
    const open = decisions.unskipped(stopsOf(await session.review()));
    const [stop] = open;
    const left = `(${open.length} left)`;
    if (!stop) {
      // One more question, so that the last decision can be undone like any other.
      await ask(
        sitting,
        '\nThat was the last. Finish',
        {
          y: ['finish', () => leaving.abort()],
          c: ['run the checks on your files, with all that you accepted', () => check(sitting, []), 'stay'],
        },
        'y',
      );
    } else if ('conflict' in stop) {
      showConflict(stop.conflict, terminal);
      await ask(sitting, `${left} Take, drop or redo`, conflictKeys(sitting, stop));
    } else {
      await showHunk(session, stop, terminal);
      await ask(sitting, `${left} Accept ${subjectOf(stop)}`, hunkKeys(sitting, stop, open));
    }
  }
}

async function ask(sitting: Sitting, question: string, own: Keys, onEnter = ''): Promise<void> {
  const { terminal, leaving } = sitting;
  const keys: Keys = {
    ...own,
    u: ['undo the last decision or skip', () => undo(sitting)],
    q: ['quit; what you decided holds, and the rest stays pending', () => leaving.abort()],
    '?': ['show this help', () => showHelp(keys, terminal), 'stay'],
  };
  while (!leaving.signal.aborted) {
    const answer = await readAnswer(terminal, `${question} [${Object.keys(keys).join(',')}]? `, leaving.signal);
    if (answer === undefined) return leaving.abort();
    const key = answer.toLowerCase().replace(/^(y)es$|^(n)o$|^(q)uit$/, '$1$2$3') || onEnter;
    const [, act, then] = (Object.hasOwn(keys, key) ? keys[key] : keys['?']) ?? [];
    try {
      await act?.();
    } catch (error) {
      if (!leaving.signal.aborted) terminal.problem(toProblem(error));
    }
    if (then !== 'stay') return;
  }
}

function hunkKeys(sitting: Sitting, stop: HunkStop, open: Stop[]): Keys {
  const { session, terminal, decisions } = sitting;
  const rest = open.filter((each): each is HunkStop => 'file' in each && each.file === stop.file);
  return {
    y: ['accept this hunk: write it to your file', () => accept(sitting, [stop])],
    n: ['reject this hunk, with a reason if you like', () => reject(sitting, [stop])],
    s: ['skip this hunk: it stays pending', () => decisions.skip([stop])],
    a: ['accept this hunk and the rest of the file', () => accept(sitting, rest)],
    d: ['reject this hunk and the rest of the file', () => reject(sitting, rest)],
    f: ['skip the rest of the file', () => decisions.skip(rest)],
    c: [
      'run the checks on your files, with all that you accepted, plus this hunk',
      () => check(sitting, [stop.hunk.id]),
      'stay',
    ],
    v: ['view this hunk in full', () => showHunk(session, stop, terminal, { whole: true }), 'stay'],
    r: ['reject this hunk and remember it: a rule is drafted at the end', () => reject(sitting, [stop], true)],
  };
}

function conflictKeys({ decisions }: Sitting, stop: { conflict: Conflict }): Keys {
  const resolve = (choice: 'take' | 'drop' | 'redo') => (): Promise<void> =>
    decisions.resolve(stop.conflict.id, choice);
  return {
    t: ["take the agent's change: it becomes a hunk, to accept over yours", resolve('take')],
    d: ['drop it, and keep yours', resolve('drop')],
    r: ['redo: the agent makes it anew when the session goes on', resolve('redo')],
    s: ['skip it for now', () => decisions.skip([stop])],
  };
}

async function accept({ decisions, terminal }: Sitting, stops: HunkStop[]): Promise<void> {
  const { warnings, held } = await decisions.decide({ type: 'accept', hunks: stops.map(idOf) });
  for (const warning of warnings) terminal.warn(warning);
  for (const { path, reason } of held) terminal.warn(oneLine(`${path} is still pending: ${reason}`));
}

async function reject({ decisions, terminal, leaving }: Sitting, stops: HunkStop[], remember = false): Promise<void> {
  const reason = await readAnswer(terminal, 'Reason for the agent (Enter for none): ', leaving.signal);
  if (reason === undefined) return;
  const { warnings } = await decisions.decide({ type: 'reject', hunks: stops.map(idOf), reason }, remember);
  for (const warning of warnings) terminal.warn(warning);
}

function check({ session, terminal, checks }: Sitting, hunks: string[]): Promise<void> {
  return checkAtPrompt(session, { type: 'check', hunks, checks }, terminal);
}

async function undo({ decisions, terminal }: Sitting): Promise<void> {
  const undone = await decisions.undo();
  terminal.tell(undone ? `Undid the ${undone}.` : 'There is nothing to undo.', 'yellow');
}

function showHelp(keys: Keys, terminal: Terminal): void {
  terminal.tell(columns(Object.entries(keys).map(([key, [help]]) => [`  ${key}`, help])));
}

function subjectOf({ file, hunk }: HunkStop): string {
  const wholeFile = { added: 'new file', deleted: 'deletion', modified: 'new content', renamed: 'new content' };
  const noun = { lines: 'hunk', mode: 'change of mode', rename: 'rename', file: wholeFile[file.status] }[hunk.kind];
  return `this ${file.flag ? 'FLAGGED ' : ''}${noun}`;
}
