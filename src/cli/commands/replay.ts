import { replayPlaceText, type DifferingFile, type ReplayReport } from '../../harness/protocol/reports';
import { pluralize } from '../../harness/protocol/wording';
import { withSession, type CliCommand, type Flags } from '../command';
import { EXIT } from '../exit-status';
import type { Terminal } from '../output/terminal';
import { columns, indented, oneLine } from '../output/text';
import { abortOnSignal } from '../turn';

const MAX_LISTED = 20;

const flags = {
  'allow-host': {
    value: 'HOST[:PORT]',
    multiple: true,
    help: 'Run commands that reached this host again, effects and all',
  },
  'trust-project': { help: "Agree to the recorded project's packages, services, variables and included files" },
  json: { help: 'Print the result as one JSON object' },
} satisfies Flags;

export const replay: CliCommand<typeof flags> = {
  name: 'replay',
  summary: 'Run a session again with no model, and compare the files',
  operands: ['<session>'],
  flags,
  run: ([name = ''], { 'allow-host': allowHosts, 'trust-project': trustProject, json }, context) =>
    withSession(name, context, async ({ id }) => {
      const { harness, terminal } = context;
      const signal = abortOnSignal(terminal);
      try {
        const onProgress = ({ label }: { label: string }): void => terminal.status(label);
        const report = await harness.replay(id, { allowHosts, trustProject, signal, onProgress });
        if (json) terminal.json(report);
        else printReport(terminal, report);
        return report.same ? EXIT.done : EXIT.failed;
      } catch (error) {
        if (signal.aborted) return EXIT.interrupted;
        throw error;
      }
    }),
};

function printReport(terminal: Terminal, report: ReplayReport): void {
  const { firstDifference: first, files, fromRecording } = report;
  for (const warning of report.warnings) terminal.warn(warning);
  const list = (heading: string, rows: string[][]): void => {
    const more = rows.length > MAX_LISTED ? `\nand ${rows.length - MAX_LISTED} more; --json lists all` : '';
    if (rows.length > 0) terminal.print(`${heading}\n${indented(columns(rows.slice(0, MAX_LISTED)) + more)}`);
  };
  const rowsOf = (differing: DifferingFile[]): string[][] =>
    differing.map(({ difference, path }) => [difference, oneLine(path)]);
  const ran = `${pluralize(report.calls, 'call')} ran again`;
  if (report.same) terminal.print(`Same tree (${report.recordedTree.slice(0, 12)}): ${ran}.`, 'green');
  else terminal.print(`Another tree: ${ran}.`, 'red');
  if (first) list(`First differs after ${oneLine(replayPlaceText(first))}:`, rowsOf(first.files));
  list('Differs at the end:', rowsOf(files));
  list(
    'Not run again, with their changes taken from the log:',
    fromRecording.map((skipped) => [oneLine(`${replayPlaceText(skipped)}: ${skipped.reason}`)]),
  );
}
