import { shorten } from '../../../../base/text/cut';
import { MAX_INEXACT_CHARACTERS } from './loose-match';

const MAX_LINES_COMPARED = 20;
const MAX_CHARACTERS_COMPARED = 200;
const MAX_LINES_SHOWN = 40;
const LINE_BYTES = 300;
const MIN_LIKENESS = 0.4;

/** Shows the part of the file that is most like `oldText`, so that the model can fix its edit without another read. */
export function nearestText(plain: string, oldText: string): string {
  const wanted = oldText.replace(/\n$/, '').split('\n');
  if (wanted.every((line) => /^\d+\|/.test(line))) return 'Leave out the line numbers and bars that read shows.';
  const lines = plain.length > MAX_INEXACT_CHARACTERS ? [] : plain.replace(/\n$/, '').split('\n');
  const start = likeliestStart(lines, wanted.slice(0, MAX_LINES_COMPARED));
  if (start === undefined) return 'Read or search the file, and copy the text from there.';

  const first = Math.max(0, start - 1);
  const shown = lines.slice(first, Math.min(start + wanted.length + 1, first + MAX_LINES_SHOWN));
  const rows = shown.map((line, index) => `${first + index + 1}|${shorten(line, LINE_BYTES)}`);
  const tabs = shown.some((line) => line.startsWith('\t')) ? ', indented with tabs' : '';
  return `The nearest text${tabs}:\n${rows.join('\n')}`;
}

/** Each line of the file votes for the starts that would put a line like it there, by their shared character pairs. */
function likeliestStart(lines: string[], wanted: string[]): number | undefined {
  const wantedPairs = wanted.map(pairsOf);
  const holders = new Map<string, number[]>();
  for (const [index, pairs] of wantedPairs.entries()) {
    for (const pair of pairs) holders.set(pair, [...(holders.get(pair) ?? []), index]);
  }

  const votes = new Float64Array(lines.length);
  for (const [number, line] of lines.entries()) {
    const pairs = pairsOf(line);
    for (const pair of pairs) {
      for (const index of holders.get(pair) ?? []) {
        if (index > number) continue;
        const start = number - index;
        votes[start] = (votes[start] ?? 0) + 2 / (pairs.size + (wantedPairs[index]?.size ?? 0));
      }
    }
  }
  const best = votes.reduce((most, vote) => Math.max(most, vote), 0);
  const needed = MIN_LIKENESS * Math.min(2, wantedPairs.filter(({ size }) => size > 0).length);
  return best > 0 && best >= needed ? votes.indexOf(best) : undefined;
}

function pairsOf(line: string): Set<string> {
  const text = line.trim().slice(0, MAX_CHARACTERS_COMPARED);
  const pairs = new Set<string>();
  for (let index = 0; index < text.length; index++) pairs.add(text.slice(index, index + 2));
  return pairs;
}
