import { setMaxListeners } from 'node:events';
import { readFileSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { writePrivateFile } from '../../../base/files/write-file';
import { messageOf, Problem } from '../../../base/problem';
import type { Settings } from '../../protocol/settings';
import { formatList } from '../../protocol/wording';
import { redactCredentials } from '../../workspace/secrets/detector';
import { DEFAULT_SUITE, loadSuite, selectCases } from './cases/suite';
import { mineCases, type Mined, type MinedSuite, type MiningPlan } from './history/mine';
import { attemptText, junitOf, pageOf, tablesOf, verificationJunit, type ReportTables } from './report/render';
import { readBaseline, regressionsIn, reportOf, type Report } from './report/report';
import { measurementsSchema, type Verification } from './report/results';
import type { EvalHost } from './run/case-session';
import { readVariants, type Configuration } from './run/configurations';
import { runFolders } from './run/run-folder';
import { outlineOf, runSuite, type EvalPlan, type RunListener } from './run/run-suite';
import { verifyCases } from './run/verify';
import { requireTunable, tune, type TuneListener, type TunePlan, type Tuning } from './tune/tune';

/** The text of each report file, by file name. */
type ReportFiles = Record<string, string>;

export interface StoredReport {
  folder: string;
  at: number;
  report: Report;
  /** `traceLink` gives the address of an attempt's trace. */
  page(traceLink: (session: string) => string): string;
}

/** What a front end needs to run a suite of cases. */
export class Evals {
  readonly attemptText = attemptText;
  readonly requireTunable = requireTunable;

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

  /** Runs the plan, and compares with the report in `baselineFile`. `folder` holds the run's sessions and reports. */
  async run(
    plan: EvalPlan,
    baselineFile: string | undefined,
    listener: RunListener,
  ): Promise<{ report: Report; tables: ReportTables[]; files: ReportFiles; folder: string; isRegression: boolean }> {
    const { host } = this;
    const baseline = baselineFile ? await readBaseline(baselineFile, outlineOf(plan), host.warn) : undefined;
    const { measurements, folder } = await runSuite(host, plan, listener);
    const report = reportOf(measurements, baseline);
    const files = this.keepReport(folder, report);
    return { report, tables: tablesOf(report), files, folder, isRegression: regressionsIn(report).length > 0 };
  }

  /** Writes verified cases from the repository's commits. */
  async fromHistory(plan: MiningPlan, onMined: (mined: Mined) => void): Promise<MinedSuite> {
    return mineCases(this.host, plan, onMined);
  }

  async tune(plan: TunePlan, listener: TuneListener): Promise<Tuning> {
    const tuning = await tune(this.host, plan, listener);
    if (tuning.report) this.keepReport(tuning.folder, tuning.report);
    return tuning;
  }

  /** The reports that the store has, newest first. One that cannot be read is left out. */
  storedReports(): StoredReport[] {
    return runFolders(this.host.home).flatMap((folder) => {
      try {
        const file = join(folder, 'report.json');
        const report = reportOf(measurementsSchema.parse(JSON.parse(readFileSync(file, 'utf8'))));
        return { folder, at: statSync(file).mtimeMs, report, page: (traceLink) => pageOf(report, traceLink) };
      } catch {
        return [];
      }
    });
  }

  private keepReport(folder: string, report: Report): ReportFiles {
    const files = {
      'report.json': `${JSON.stringify(report, null, 2)}\n`,
      'junit.xml': junitOf(report),
      'report.html': pageOf(report),
    };
    this.writeFiles(folder, files);
    return files;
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
