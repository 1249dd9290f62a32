import { join, posix } from 'node:path';
import { decodeText } from '../../../base/files/encoding';
import { Problem } from '../../../base/problem';
import { WITHHELD } from '../../protocol/review';
import { readLive } from '../../workspace/live/read-live';
import { isUnfitForPrompt } from '../../workspace/live/secret-links';
import { fenced, firstLines } from './quote';

const MAX_SELECTION_BYTES = 32 * 1024;

export interface TaskFile {
  /** From the project's root, with `/`. */
  path: string;
  /** Counted from 1, both included. */
  lines?: { first: number; last: number };
  /** The editor's whole text, where that differs from the file. */
  unsavedText?: string;
  /** It is on no disk, and `path` is only its label. */
  isUntitled?: boolean;
}

export interface FileValues {
  file: string;
  place: string;
  selection: string;
}

/** Refuses a file that the sandbox would not be given. `copied` lists those that it would. */
export async function fileValues(root: string, file: TaskFile, copied: () => Promise<string[]>): Promise<FileValues> {
  const { path, lines, unsavedText } = file;
  if (isUnfitForPrompt(root, join(root, path), Buffer.from(unsavedText ?? '')))
    throw unusable(path, `it is ${WITHHELD}`);
  const saved = file.isUntitled ? undefined : await savedText(root, path, copied);
  if (!lines) return { file: path, place: path, selection: '' };

  const text = unsavedText ?? saved;
  if (text === undefined) throw unusable(path, 'it has no lines of text');
  const all = text.split(/\r\n?|\n/);
  if (lines.last > all.length) {
    const count = all.length - (all.at(-1) === '' ? 1 : 0);
    throw new Problem('usage', `${path} has no line ${lines.last}.`, `Give lines from 1 to ${count}.`);
  }
  const chosen = firstLines(all.slice(lines.first - 1, lines.last).join('\n'), MAX_SELECTION_BYTES);
  const note = unsavedText === undefined ? '' : '\nThat is unsaved text from my editor, so your copy does not have it.';
  return {
    file: path,
    place: `${path}:${lines.first}${lines.last > lines.first ? `-${lines.last}` : ''}`,
    selection: fenced(chosen, /^\.(\w+)$/.exec(posix.extname(path))?.[1]) + note,
  };
}

/** Undefined for a folder or a binary file. */
async function savedText(root: string, path: string, copied: () => Promise<string[]>): Promise<string | undefined> {
  const live = readLive(root, path);
  if (live.is === 'absent' || live.is === 'under') throw unusable(path, 'there is no such file');
  if (live.is === 'unusable') throw unusable(path, live.reason);
  if (live.is === 'file' && isUnfitForPrompt(root, join(root, path), live.bytes))
    throw unusable(path, `it is ${WITHHELD}`);
  if (!(await copied()).some((each) => each === path || each.startsWith(`${path}/`)))
    throw unusable(path, "it is ignored or empty, so it is not in the agent's copy");
  return live.is === 'file' ? (await decodeText(live.bytes))?.text : undefined;
}

function unusable(path: string, reason: string): Problem {
  return new Problem('usage', `A task cannot use ${path}: ${reason}.`, 'Choose another file of the project.');
}
