import { fairShare, shorten } from '../../base/text/cut';

/* Finds the failing tests in what a test runner has printed. */

const MAX_NAMES = 500;
const MAX_REPORT_LINES = 40;

/** Each captures a failing test's name, without the numbers, positions and times that differ between runs. */
const FAILURE_LINES = [
  /^not ok \d+ (?:- )?(?!.*# (?:TODO|SKIP))(.+)$/, // TAP
  /^[✖✕×●] (?!failing tests:|Console$|\d+ problems? |.*# (?:TODO|SKIP))(.+?)(?: \(?[\d.]+ ?m?s\)?)?$/, // Node, Jest, Vitest
  /^(?:FAILED|ERROR) (\S+\.py\b.*?)(?: - .*)?$/, // pytest
  /^(?:FAIL|ERROR): (\w+ \(.+\))$/, // unittest
  /^--- FAIL: (\S+)/, // Go
  /^test (\S+) \.\.\. FAILED$/, // Cargo
  /^(\S+)\(\d+,\d+\)(: error TS\d+: .+)$/, // tsc
];

/** Mocha lists its failures after the count, each with its suites on lines of their own, and a colon after the test. */
const MOCHA_COUNT = /^ {2}\d+ failing$/m;
const MOCHA_FAILURE = /^ {2}\d+\) (.{1,300}(?:\n {7,40}\S.{0,300}){0,20}):$/gm;

const MOCHA_LINE = /^ {2}\d+(\) | failing$)/;

const PASSING_LINE = /^ *(?:[✔✓√] |ok \d+ |--- PASS: |test \S+ \.\.\. ok$|\S+::\S+ PASSED\b)/;

export function failingNames(output: string): string[] {
  const names = output.split('\n').flatMap((line) => failingName(line) ?? []);
  return [...new Set([...names, ...mochaNames(output)])].slice(0, MAX_NAMES);
}

function failingName(line: string): string | undefined {
  const start = line.trim().slice(0, 300);
  return FAILURE_LINES.map((pattern) => pattern.exec(start))
    .find(Boolean)
    ?.slice(1)
    .join('');
}

function mochaNames(output: string): string[] {
  const start = output.search(MOCHA_COUNT);
  if (start < 0) return [];
  return [...output.slice(start).matchAll(MOCHA_FAILURE)].map(([, title = '']) => title.replace(/\n +/g, ' '));
}

/** The end of a check's output. Where not all fits, the lines of tests that pass go first, and the failures' last. */
export function failureExcerpt(output: string, limit: number): string {
  if (output.length <= limit) return output;
  const rest = output.split('\n').filter((line) => !PASSING_LINE.test(line));
  const text = rest.join('\n');
  if (text.length <= limit) return `[Passing tests are left out.]\n${text}`;
  const reports = failingNames(text.slice(-limit)).length === 0 ? failureReports(output, Math.ceil(limit * 0.7)) : '';
  if (reports)
    return `[Only the failures and the end are kept. Run it to see all.]\n${shorten(reports, Math.ceil(limit * 0.8))}\n[…]\n${text.slice(-Math.ceil(limit / 5)).toWellFormed()}`;
  const cut = text.length < output.length ? 'The start and passing tests are' : 'The start is';
  return `[${cut} cut. Run it to see all.]\n${text.slice(-limit).toWellFormed()}`;
}

/** What a runner prints for each failing test. Each keeps its name, and the rest of them share `bytes`. */
export function failureReports(output: string, bytes: number): string {
  const reports: string[][] = [];
  let current: string[] | undefined;
  for (const line of output.split('\n')) {
    if (failingName(line) !== undefined || MOCHA_LINE.test(line)) {
      if (reports.length === MAX_NAMES) break;
      reports.push((current = [shorten(line, 400)]));
    } else if (PASSING_LINE.test(line) || /^ *# Subtest: /.test(line) || current?.length === MAX_REPORT_LINES)
      current = undefined;
    else current?.push(line);
  }
  const share = fairShare(
    reports.map((lines) => Buffer.byteLength(lines.slice(1).join('\n'))),
    bytes,
  );
  return reports
    .map(([name, ...rest]) => `${name}\n${share > 0 ? shorten(rest.join('\n'), share) : ''}`.trimEnd())
    .join('\n');
}
