import { diffArrays } from 'diff';

/** Bounds the time that `alignLines` can take. */
const MAX_DIFFERING_LINES = 1000;

/** Gives `newText`, whose lines end in LF, the line ends of the `oldText` that it replaces, even when those are mixed. */
export function keepLineEnds(oldText: string, newText: string, fallback = '\n'): string {
  const oldEnds = oldText.match(/\r?\n/g) ?? [];
  if (new Set(oldEnds).size <= 1) return newText.replaceAll('\n', oldEnds[0] ?? fallback);
  const newLines = newText.split('\n');
  const origins = alignLines(oldText.split(/\r?\n/), newLines);
  const endOf = (index: number): string => oldEnds[origins[index] ?? 0] ?? oldEnds.at(-1) ?? fallback;
  return newLines.map((line, index) => (index === newLines.length - 1 ? line : line + endOf(index))).join('');
}

/** For each new line, the index of the old line that it is, that it replaces, or else that it follows. */
export function alignLines(oldLines: string[], newLines: string[]): number[] {
  const changes = diffArrays(oldLines, newLines, { maxEditLength: MAX_DIFFERING_LINES });
  if (!changes) {
    const places = new Map(oldLines.map((line, index) => [line, index]));
    return newLines.map((line, index) => (line === oldLines[index] ? index : (places.get(line) ?? index)));
  }
  const origins: number[] = [];
  let next = 0;
  let justRemoved = 0;
  for (const { added, removed, count } of changes) {
    for (let index = 0; index < count && !removed; index++) {
      origins.push(added ? Math.max(0, Math.min(next - justRemoved + index, next - 1)) : next + index);
    }
    if (!added) next += count;
    justRemoved = removed ? count : 0;
  }
  return origins;
}

/** The line, counted from 1, of each offset. The offsets must be in order. */
export function lineNumbersAt(text: string, offsets: number[]): number[] {
  let line = 1;
  let lineEnd = text.indexOf('\n');
  return offsets.map((offset) => {
    for (; lineEnd !== -1 && lineEnd < offset; line++) lineEnd = text.indexOf('\n', lineEnd + 1);
    return line;
  });
}

export function withLf(text: string): string {
  return text.replaceAll('\r\n', '\n');
}

export function withoutBom(text: string): string {
  return text.startsWith('\uFEFF') ? text.slice(1) : text;
}
