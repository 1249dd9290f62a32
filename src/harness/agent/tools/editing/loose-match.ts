import { alignLines } from './lines';

export interface Match {
  start: number;
  end: number;
  /** What goes in its place; `null` when there is no sure way to indent it. */
  text: string | null;
}

/** An indentation as the model wrote it, and as the file has it. */
type Indents = [given: string, actual: string][];

/** In a longer file, only an exact match counts and a miss gets no hint: both would hold up the editor. */
export const MAX_INEXACT_CHARACTERS = 1_000_000;

/** Finds whole lines that equal those of `oldText` but for whitespace at their ends. All three texts use LF. */
export function looseMatches(plain: string, oldText: string, newText: string, limit: number): Match[] {
  if (oldText.trim() === '' || plain.length > MAX_INEXACT_CHARACTERS) return [];
  const takesLineEnd = oldText.endsWith('\n');
  const given = (takesLineEnd ? oldText.slice(0, -1) : oldText).split('\n');
  const wanted = given.map((line) => line.trim());
  const lines = plain.split('\n');
  const trimmed = lines.map((line) => line.trim());

  const matches: Match[] = [];
  let start = 0;
  for (const [first, line] of lines.entries()) {
    if (matches.length < limit && wanted.every((text, index) => trimmed[first + index] === text)) {
      const actual = lines.slice(first, first + given.length);
      const end = start + actual.join('\n').length;
      const text = reindent(given, actual, newText);
      if (!takesLineEnd) matches.push({ start, end, text });
      else if (end < plain.length) matches.push({ start, end: end + 1, text });
      else matches.push({ start, end, text: text?.replace(/\n$/, '') ?? null });
    }
    start += line.length + 1;
  }
  return matches;
}

/** `newText` with the indentation that `actual` has where the model wrote `given`; `null` if that is a guess. */
export function reindent(given: string[], actual: string[], newText: string): string | null {
  const indents: Indents = given.flatMap((line, index) =>
    line.trim() === '' ? [] : [[indentOf(line), indentOf(actual[index] ?? '')]],
  );
  if (!sameNesting(indents)) return null;
  const newLines = newText.split('\n');
  const origins = alignLines(given, newLines);
  const result: string[] = [];
  for (const [index, line] of newLines.entries()) {
    const origin = origins[index] ?? 0;
    const afterLastLineEnd = line === '' && index === newLines.length - 1;
    const indent = line.trim() === '' ? '' : translate(indentOf(line), indents);
    if (line === given[origin] && !afterLastLineEnd) result.push(actual[origin] ?? line);
    else if (indent === null) return null;
    else result.push(indent + line.slice(indentOf(line).length));
  }
  return result.join('\n');
}

function indentOf(line: string): string {
  return /^[ \t]*/.exec(line)?.[0] ?? '';
}

/** Drift is harmless only if the model has the same lines deeper, level and shallower as the file has. */
function sameNesting(indents: Indents): boolean {
  const levels = [...new Map(indents)].sort(([a], [b]) => a.length - b.length);
  const known = new Map(levels);
  return (
    indents.every(([given, actual]) => known.get(given) === actual) &&
    levels.every(([given, actual], index) => {
      const [previousGiven, previousActual] = levels[index - 1] ?? [];
      const unchanged = given === actual && previousGiven === previousActual;
      return previousActual === undefined || unchanged || actual.length > previousActual.length;
    })
  );
}

/** The file's form of an indentation. One that old_text does not show needs a rule that explains all that it does. */
function translate(indent: string, indents: Indents): string | null {
  const known = new Map(indents);
  const fits = (rule: (given: string) => string | null): boolean =>
    [...known].every(([given, actual]) => rule(given) === actual);
  const shown = known.get(indent);
  if (shown !== undefined) return shown;
  if (fits((given) => given)) return indent;

  for (const width of [2, 4, 8]) {
    const toTabs = (given: string): string | null =>
      given.includes('\t') || given.length % width !== 0 ? null : '\t'.repeat(given.length / width);
    if (fits(toTabs)) return toTabs(indent);
  }

  // With one level to go by, 2 spaces for 4 may be a shift or a narrower indentation.
  if (known.size < 2 && !known.has('')) return null;
  const characters = new Set(indent + indents.flat().join(''));
  const [character = ' '] = characters;
  const [[firstGiven, firstActual] = ['', '']] = indents;
  const shifted = (given: string): string | null => {
    const length = given.length + firstActual.length - firstGiven.length;
    return length < 0 ? null : character.repeat(length);
  };
  return characters.size === 1 && fits(shifted) ? shifted(indent) : null;
}
