/** Short enough to run at each key. */
const TIME_LIMIT_MS = 10;

/** Gives, for a line of `before`, the line of `after` that it became. A line that is gone maps to where it was. */
export async function lineMap(
  before: string[],
  after: string[],
  timeout = TIME_LIMIT_MS,
): Promise<(line: number) => number> {
  const shortest = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shortest && before[head] === after[head]) head++;
  while (head + tail < shortest && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const middleOf = (lines: string[]): string[] => lines.slice(head, lines.length - tail);

  const middle: number[] = [];
  if (head + tail < before.length) {
    const { diffArrays } = await import('diff');
    // Out of time, the lines between the first and the last difference stay where they were.
    const parts = diffArrays(middleOf(before), middleOf(after), { timeout }) ?? [];
    let at = head;
    for (const { added, removed, count } of parts) {
      if (added) at += count;
      else for (let left = count; left > 0; left--) middle.push(removed ? at : at++);
    }
  }
  return (line) => {
    const moved = line >= before.length - tail ? line + after.length - before.length : (middle[line - head] ?? line);
    return Math.max(Math.min(moved, after.length - 1), 0);
  };
}
