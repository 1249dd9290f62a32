import { setMaxListeners } from 'node:events';
import { join, resolve } from 'node:path';
import { writePrivateFile } from '../../../base/files/write-file';
import { messageOf, Problem } from '../../../base/problem';
import type { Settings } from '../../protocol/settings';
import { formatList } from '../../protocol/wording';
import { redactCredentials } from '../../workspace/secrets/detector';
import { DEFAULT_SUITE, loadSuite, selectCases } from './cases/suite';
import { attemptText, junitOf, pageOf, tablesOf, verificationJunit, type ReportTables } from './report/render';
import { readBaseline, regressionsIn, reportOf, type Report } from './report/report';
import type { Verification } from './report/results';
import type { EvalHost } from './run/case-session';
import { readVariants, type Configuration } from './run/configurations';
import { outlineOf, runSuite, type EvalPlan, type RunListener } from './run/run-suite';
import { verifyCases } from './run/verify';

/** The text of each report file, by file name. */
type ReportFiles = Record<string, string>;

/** What a front end needs to run a suite of cases. */
export class Evals {
  readonly attemptText = attemptText;

  constructor(private readonly host: EvalHost) {
    // Each running attempt listens for the abort.
    setMaxListeners(0, host.signal);
  }

  /** The cases to run, of the suite at `path` or the default one. `heldBack` counts the held-out ones left out. */
  async loadCases(
    cwd: string,
    path: string | undefined,
    { patterns, heldOut }: { patterns?: string[]; heldOut: boolean },
  ): Promise<Pick<EvalPlan, 'suite' | 'cases'> & { heldBack: number }> {
    const suite = await loadSuite(resolve(cwd, path ?? DEFAULT_SUITE), patterns);
    if (suite.ignored.length > 0)
      this.host.warn(`These folders hold no case that can be read: ${formatList(suite.ignored)}.`);
    const cases = selectCases(suite.cases, patterns ?? [], heldOut);
    return { suite: suite.folder, cases, heldBack: heldOut || patterns ? 0 : suite.cases.length - cases.length };
  }

  /** Reads the `--variants` file. `settingsFor` returns the run's settings for a model, or for the default model. */
  readVariants(file: string, settingsFor: (model: string | undefined) => Settings): Promise<Configuration[]> {
    return readVariants(file, settingsFor, this.host.trustProject);
  }

  /** Runs the plan, and compares with the report in `baselineFile`. `folder` holds the run's sessions. */
  async run(
    plan: EvalPlan,
    baselineFile: string | undefined,
    listener: RunListener,
  ): Promise<{ report: Report; tables: ReportTables[]; files: ReportFiles; folder: string; isRegression: boolean }> {
    const { host } = this;
    const baseline = baselineFile ? await readBaseline(baselineFile, outlineOf(plan), host.warn) : undefined;
    const { measurements, folder } = await runSuite(host, plan, listener);
    const report = reportOf(measurements, baseline);
    const files = {
      'report.json': `${JSON.stringify(report, null, 2)}\n`,
      'junit.xml': junitOf(report),
      'report.html': pageOf(report),
    };
    return { report, tables: tablesOf(report), files, folder, isRegression: regressionsIn(report).length > 0 };
  }

  /**
   * Verifies, without a model, that each case's check fails on the starting files and passes with the reference fix.
   */
  async verify(
    plan: EvalPlan,
    settings: Settings,
    onVerified: (verification: Verification) => void,
  ): Promise<{ verified: Verification[]; files: ReportFiles }> {
    const verified = await verifyCases(this.host, { ...plan, settings }, onVerified);
    return { verified, files: { 'junit.xml': verificationJunit(verified) } };
  }

  /** Writes the reports, with credentials redacted. Creates the folder if needed. */
  writeFiles(folder: string, files: ReportFiles): void {
    try {
      for (const [name, text] of Object.entries(files)) writePrivateFile(join(folder, name), redactCredentials(text));
    } catch (error) {
      throw new Problem(
        'write_failed',
        `Cannot write to ${folder}: ${messageOf(error)}`,
        'Give another folder as --out.',
      );
    }
  }
}
