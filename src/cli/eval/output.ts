import type { Report } from '../../harness/analysis/evals/report/report';
import {
  attemptText,
  caseRows,
  comparisonText,
  GROUP_TITLES,
  groupsOf,
  SUMMARY_HEADINGS,
  summaryCells,
  tallyText,
} from '../../harness/analysis/evals/report/wording';
import type { RunListener } from '../../harness/analysis/evals/run-suite';
import type { Verification } from '../../harness/analysis/evals/verify';
import { pluralize } from '../../harness/protocol/wording';
import type { Terminal } from '../output/terminal';
import { columns, indented, oneLine } from '../output/text';

const OUTCOME_STYLES = { passed: 'green', failed: 'red', error: 'yellow' } as const;
const VERDICT_STYLES = { better: 'green', worse: 'red', unclear: undefined } as const;

/** A line on stderr for each attempt that ends, above a passing line of those under way. */
export function progressLines(terminal: Terminal): RunListener {
  const running = new Set<string>();
  let [done, total] = [0, 0];
  const showRunning = (): void => terminal.status(running.size > 0 ? `Running ${[...running].join('; ')}` : '');
  return {
    onStart(counts) {
      ({ done, total } = counts);
      const resuming = `Resuming: ${done} of ${pluralize(total, 'attempt')} are done. --fresh starts over.`;
      terminal.tell(done > 0 ? resuming : `Running ${pluralize(total, 'attempt')}.`, 'dim');
    },
    onAttemptStart(label) {
      running.add(label);
      showRunning();
    },
    onAttemptEnd(label, attempt) {
      const { outcome, steps, seconds, session } = attempt;
      running.delete(label);
      const facts = [pluralize(steps, 'step'), `${seconds.toFixed(1)} s`, session && `session ${session}`].filter(
        Boolean,
      );
      const line = `[${++done}/${total}] ${outcome.padEnd(6)} ${label} (${facts.join(', ')}) ${attemptText(attempt)}`;
      terminal.tell(oneLine(line.trimEnd(), 500), OUTCOME_STYLES[outcome]);
      showRunning();
    },
  };
}

export function printReport(terminal: Terminal, report: Report): void {
  const printTable = (rows: string[][]): void => {
    const [head = '', ...lines] = columns(rows.map((row) => row.map((cell) => oneLine(cell)))).split('\n');
    terminal.print(`\n${head}`, 'bold');
    terminal.print(lines.join('\n'));
  };
  for (const group of groupsOf(report)) {
    printTable([
      [GROUP_TITLES[group], ...report.configurations.map(({ name }) => name)],
      ...caseRows(report, group).map(({ name, cells }) => [name, ...cells.map(tallyText)]),
    ]);
    printTable([SUMMARY_HEADINGS, ...report.summaries.filter((each) => each.group === group).map(summaryCells)]);
    const comparisons = report.comparisons.filter((each) => each.group === group);
    if (comparisons.length > 0) terminal.print('');
    for (const each of comparisons) terminal.print(oneLine(comparisonText(each)), VERDICT_STYLES[each.verdict]);
  }
}

export function printVerification(terminal: Terminal, { case: name, heldOut, fault, fixed }: Verification): void {
  const label = oneLine(heldOut ? `${name} (held out)` : name);
  if (!fault) return terminal.print(`ok      ${label}: fails untouched, passes with its reference fix`, 'green');
  terminal.print(`not ok  ${label}: ${oneLine(fault)}`, 'red');
  if (fixed?.output.trim()) terminal.print(indented(fixed.output));
}
