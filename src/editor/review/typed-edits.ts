import { diffLines } from '../../base/text/line-diff';

/** Replaces the characters from offset `start` up to `end`. */
interface TextEdit {
  start: number;
  end: number;
  text: string;
}

/**
 * The edits that bring the change from `basis` to `written` into `typed`, which is `basis` with the user's typing. They
 * remove nothing that was typed. There are none if `typed` is nearer to `written`, and so rests on that already.
 */
export function editsUnderTyping(basis: string, written: string, typed: string): TextEdit[] {
  const typing = editsBetween(basis, typed);
  if (sizeOf(editsBetween(written, typed)) < sizeOf(typing)) return [];
  // The stretches of `basis` that the typing has left, each with how far it has moved.
  const stretches: { start: number; end: number; shift: number }[] = [];
  let [at, shift] = [0, 0];
  for (const { start, end, text } of [...typing, { start: basis.length, end: 0, text: '' }]) {
    stretches.push({ start: at, end: start, shift });
    [at, shift] = [end, shift + text.length - (end - start)];
  }
  return editsBetween(basis, written).flatMap((edit) => {
    const touched = stretches.filter(({ start, end }) => start <= edit.end && edit.start <= end);
    const next = stretches.find(({ start }) => start >= edit.start);
    if (touched.length === 0 && next)
      return [{ start: next.start + next.shift, end: next.start + next.shift, text: edit.text }];
    return touched.map((stretch, index) => ({
      start: Math.max(stretch.start, edit.start) + stretch.shift,
      end: Math.min(stretch.end, edit.end) + stretch.shift,
      text: index === 0 ? edit.text : '',
    }));
  });
}

/** The runs of lines that differ, each without the characters that its two sides start and end with. */
function editsBetween(before: string, after: string): TextEdit[] {
  const [old = [], fresh = []] = [before, after].map((text) => text.split(/(?<=\n)/));
  return diffLines(old, fresh).map(({ oldAt, oldCount, newAt, newCount }) => {
    const removed =
      old
        .slice(oldAt, oldAt + oldCount)
        .join('')
        .match(/\r\n|[^]/gu) ?? [];
    const added =
      fresh
        .slice(newAt, newAt + newCount)
        .join('')
        .match(/\r\n|[^]/gu) ?? [];
    const shorter = Math.min(removed.length, added.length);
    let [head, tail] = [0, 0];
    while (head < shorter && removed[head] === added[head]) head++;
    while (head + tail < shorter && removed.at(-1 - tail) === added.at(-1 - tail)) tail++;
    const start = [...old.slice(0, oldAt), ...removed.slice(0, head)].join('').length;
    const end = start + removed.slice(head, removed.length - tail).join('').length;
    return { start, end, text: added.slice(head, added.length - tail).join('') };
  });
}

function sizeOf(edits: TextEdit[]): number {
  return edits.reduce((sum, { start, end, text }) => sum + end - start + text.length, 0);
}
