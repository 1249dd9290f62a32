import {
  isFailure,
  runLines,
  runTitle,
  verdictOf,
  type CheckRun,
  type CheckStanding,
} from '../../harness/protocol/checks';
import type { Terminal } from './terminal';
import { indented, oneLine } from './text';

const OUTPUT_LINES = 40;
const LINE_BYTES = 600;

export function standingText({ run, isStale }: CheckStanding): string {
  const lines = runLines(run).map((line) => oneLine(line, LINE_BYTES));
  return `${runTitle(run, isStale)} (tree ${run.tree.slice(0, 8)})\n${indented(lines.join('\n'))}`;
}

export function standingStyle({ run, isStale }: CheckStanding): 'yellow' | undefined {
  return isStale || verdictOf(run) !== 'passed' || run.touched.length > 0 ? 'yellow' : undefined;
}

export function reportFailureOutput({ results }: CheckRun, terminal: Terminal): void {
  for (const { name, output } of results.filter(isFailure)) {
    terminal.tell(`> ${oneLine(name)}`, 'cyan');
    terminal.tell(indented(output.split('\n').slice(-OUTPUT_LINES).join('\n')), 'dim');
  }
}
