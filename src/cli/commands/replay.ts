import type { Command } from '@commander-js/extra-typings';
import { replayPlaceText, type DifferingFile, type ReplayReport } from '../../harness/protocol/reports';
import { figuresOf, placeOf } from '../../harness/protocol/score';
import { pluralize } from '../../harness/protocol/wording';
import { addCommand, repeatable } from '../input/arguments';
import { abortOnSignal, unlessInterrupted } from '../input/process-input';
import { EXIT } from '../output/exit-status';
import type { Terminal } from '../output/terminal';
import { columns, indented, oneLine } from '../output/text';
import type { CliContext } from './cli-context';

const MAX_LISTED = 20;

/** The commands that measure a finished session. */
export function addReplayCommands(program: Command, cli: CliContext): void {
  const { harness, terminal } = cli;

  addCommand(program, 'score <session>', 'Measure how the harness served a session, and say why it failed', ['last'])
    .option('--json', 'Print the same as JSON, with null for what is unknown')
    .action((name, { json }) =>
      cli.withSession(name, (session) => {
        const { score } = session.timeline().totals;
        if (json) return terminal.json({ session: session.id, ...score });
        terminal.print(columns(figuresOf(score).map((figure) => [figure.name, figure.value, figure.detail])));
        const { diagnosis } = score;
        if (!diagnosis) return;
        terminal.print(`\nDiagnosis: ${diagnosis.cause}. ${oneLine(diagnosis.summary)}`, 'bold');
        terminal.print(indented(columns(diagnosis.evidence.map((item) => [placeOf(item), oneLine(item.text)]))));
        terminal.print(oneLine(diagnosis.nextStep));
      }),
    );

  addCommand(program, 'replay <session>', 'Run a session again with no model, and compare the files', [
    'last',
    'last --allow-host api.example.com',
  ])
    .addOption(repeatable('--allow-host <HOST[:PORT]>', 'Run commands that reached this host again, effects and all'))
    .option('--trust-project', "Agree to the recorded project's packages, services, variables and included files")
    .option('--json', 'Print the result as one JSON object')
    .action((name, { allowHost: allowHosts, trustProject, json }) =>
      cli.withSession(name, async ({ id }) => {
        const signal = abortOnSignal(terminal);
        const onProgress = ({ label }: { label: string }): void => terminal.status(label);
        const request = { allowHosts, trustProject, signal, onProgress };
        const report = await unlessInterrupted(signal, harness.replay(id, request));
        if (!report) return;
        if (json) terminal.json(report);
        else printReport(terminal, report);
        if (!report.same) process.exitCode = EXIT.failed;
      }),
    );
}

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
