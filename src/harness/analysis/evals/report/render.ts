import { escapeMarkup, htmlPage, link, row, table } from '../../../protocol/html-page';
import { formatDollars, formatList, pluralize } from '../../../protocol/wording';
import { attemptsAt, casesIn, tallyOf, type Comparison, type Group, type Report, type Summary } from './report';
import type { Attempt, Verification } from './results';

const METHOD =
  "The pass rate is the mean of the cases' own rates. Its interval is Wilson's, with each case counted once however " +
  "often it ran. p is from Fisher's exact test, one-sided and stratified by case. Steps and time are means per " +
  'attempt. An error is an attempt that could not be judged, and counts in no figure.';

const GROUP_TITLES: Record<Group, string> = { main: 'Cases', 'held-out': 'Held-out cases' };

const SUMMARY_HEADINGS = [
  ...['Configuration', 'Pass rate', '95% interval', 'Passed', 'Errors'],
  ...['Cost/solved', 'Steps', 'Time'],
];

/** One group of a report's cases, worded for a terminal. The first row of each table is its heading. */
export interface ReportTables {
  cases: string[][];
  summaries: string[][];
  comparisons: { text: string; verdict: Comparison['verdict'] }[];
}

export function tablesOf(report: Report): ReportTables[] {
  return groupsOf(report).map((group) => ({
    cases: [
      [GROUP_TITLES[group], ...report.configurations.map(({ name }) => name)],
      ...caseRows(report, group).map(({ name, cells }) => [name, ...cells.map(tallyText)]),
    ],
    summaries: [SUMMARY_HEADINGS, ...report.summaries.filter((each) => each.group === group).map(summaryCells)],
    comparisons: report.comparisons
      .filter((each) => each.group === group)
      .map((each) => ({ text: comparisonText(each), verdict: each.verdict })),
  }));
}

/** Each configuration's figures, and each comparison, as a sentence. */
export function resultLines({ summaries, comparisons }: Report): string[] {
  const figures = summaries.map((summary) => {
    const [name, rate, interval, passed, , cost] = summaryCells(summary);
    return `${name}: ${rate} (95% interval: ${interval}), ${passed} attempts passed${cost?.includes('$') ? `, ${cost} for each` : ''}.`;
  });
  return [...figures, ...comparisons.map(comparisonText)];
}

/** The report as one HTML file, with no script and nothing to load. `traceLink` gives the address of an attempt's trace. */
export function pageOf(report: Report, traceLink?: (session: string) => string): string {
  const { suite, cases, runs, configurations, attempts } = report;
  const models = [...new Set(configurations.map(({ model }) => model))].join(', ');
  const body = `<p class="faint">${pluralize(cases.length, 'case')}, ${pluralize(runs, 'run')} of each, with ${escapeMarkup(models)}</p>
${groupsOf(report)
  .map((group) => section(report, group))
  .join('\n')}
<p class="faint">${METHOD}</p>
<h2>Attempts</h2>
${['error', 'failed', 'passed'].flatMap((kind) => attempts.filter(({ outcome }) => outcome === kind).map((attempt) => details(attempt, traceLink))).join('\n')}`;
  return htmlPage(`Belay eval: ${suite}`, body);
}

function section(report: Report, group: Group): string {
  const summaries = report.summaries.filter((each) => each.group === group).map(summaryRow);
  const verdicts = report.comparisons
    .filter((each) => each.group === group)
    .map((each) => `<p class="verdict ${each.verdict}">${escapeMarkup(comparisonText(each))}</p>`);
  const cases = caseRows(report, group).map(({ name, cells }) => row(name, cells.map(tallyCell)));
  return [
    `<h2>${GROUP_TITLES[group]}</h2>`,
    ...verdicts,
    table(SUMMARY_HEADINGS, summaries),
    table(['Runs passed', ...report.configurations.map(({ name }) => name)], cases),
  ].join('\n');
}

function summaryRow(summary: Summary): string {
  const [name = '', ...cells] = summaryCells(summary);
  const { low = 0, high = 0, rate = 0 } = summary.passRate ?? {};
  const at = (share: number): string => (share * 120).toFixed(1);
  const plot =
    `<svg width="120" height="12" aria-hidden="true"><path class="axis" d="M0 6H120M0 1V11M120 1V11"/>` +
    `<path stroke-width="2" d="M${at(low)} 6H${at(high)}"/><circle cx="${at(rate)}" cy="6" r="3.5"/></svg>`;
  return row(
    name,
    cells.map((cell, index) => escapeMarkup(cell) + (index === 1 && summary.passRate ? plot : '')),
  );
}

function tallyCell(attempts: Attempt[]): string {
  const { passed, judged } = tallyOf(attempts);
  const look = passed === attempts.length ? 'passed' : passed === 0 && judged > 0 ? 'failed' : 'error';
  return `<span class="${look}">${tallyText(attempts)}</span>`;
}

function details(attempt: Attempt, traceLink: ((session: string) => string) | undefined): string {
  const { outcome, configuration, run, steps, seconds, usd, session, check, failure } = attempt;
  const facts = [
    configuration,
    `run ${run}`,
    pluralize(steps, 'step'),
    `${seconds.toFixed(1)} s`,
    usd && formatDollars(usd),
  ];
  const why = `${attemptText(attempt)} ${outcome === 'error' ? (failure?.nextStep ?? '') : ''}`.trim();
  return [
    `<details><summary><b class="${outcome}">${outcome}</b>${escapeMarkup(attempt.case)}`,
    ` <span class="faint">· ${escapeMarkup(facts.filter(Boolean).join(' · '))}</span></summary>`,
    why && `<p>${escapeMarkup(why)}</p>`,
    check?.output.trim() ? `<pre>${escapeMarkup(check.output)}</pre>` : '',
    session && traceLink ? `<p>${link('Show Trace', traceLink(session))}</p>` : '',
    session && !traceLink ? `<p class="faint">Its trace: <code>belay trace ${escapeMarkup(session)}</code></p>` : '',
    '</details>',
  ].join('');
}

interface TestCase {
  name: string;
  seconds?: number;
  fault?: { tag: 'failure' | 'error'; message: string; text: string };
}

/** The report as JUnit XML: one test for each attempt, and one for each comparison with the baseline. */
export function junitOf(report: Report): string {
  const attempts = report.summaries.map(({ group, configuration }): [string, TestCase[]] => {
    const names = new Set(casesIn(report, group).map(({ name }) => name));
    const tests = report.attempts
      .filter((attempt) => attempt.configuration === configuration && names.has(attempt.case))
      .map((attempt): TestCase => {
        const { outcome, check, failure, run, seconds } = attempt;
        const tag = outcome === 'error' ? 'error' : 'failure';
        const text = check?.output ?? failure?.nextStep ?? '';
        const fault = outcome === 'passed' ? undefined : ({ tag, message: attemptText(attempt), text } as const);
        return { name: `${attempt.case}, run ${run}`, seconds, fault };
      });
    return [group === 'main' ? configuration : `${configuration}, held out`, tests];
  });
  const gates = report.comparisons
    .filter(({ baseline }) => baseline)
    .map((each): TestCase => ({
      name: `${each.configuration}, ${each.group} cases`,
      fault: each.verdict === 'worse' ? { tag: 'failure', message: comparisonText(each), text: '' } : undefined,
    }));
  return xmlOf(gates.length > 0 ? [...attempts, ['baseline', gates]] : attempts);
}

export function verificationJunit(verifications: Verification[]): string {
  const tests = verifications.map(({ case: name, fault, fixed, untouched }): TestCase => ({
    name,
    fault: fault ? { tag: 'failure', message: fault, text: (fixed ?? untouched)?.output ?? '' } : undefined,
  }));
  return xmlOf([['verify', tests]]);
}

function xmlOf(suites: [name: string, tests: TestCase[]][]): string {
  const counts = (tests: TestCase[]): string => {
    const count = (tag: string): number => tests.filter(({ fault }) => fault?.tag === tag).length;
    return `tests="${tests.length}" failures="${count('failure')}" errors="${count('error')}"`;
  };
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites name="belay eval" ${counts(suites.flatMap(([, tests]) => tests))}>`,
    ...suites.flatMap(([suite, tests]) => [
      `  <testsuite name="${escapeMarkup(suite)}" ${counts(tests)}>`,
      ...tests.map(({ name, seconds = 0, fault }) => {
        const body = fault
          ? `<${fault.tag} message="${escapeMarkup(fault.message)}">${escapeMarkup(fault.text)}</${fault.tag}>`
          : '';
        return `    <testcase classname="${escapeMarkup(suite)}" name="${escapeMarkup(name)}" time="${seconds}">${body}</testcase>`;
      }),
      '  </testsuite>',
    ]),
    '</testsuites>\n',
  ].join('\n');
}

function groupsOf({ summaries }: Report): Group[] {
  return [...new Set(summaries.map(({ group }) => group))];
}

function summaryCells(summary: Summary): string[] {
  const { passRate, passed, judged, usdPerSolved, meanSteps, meanSeconds } = summary;
  return [
    summary.configuration,
    percent(passRate?.rate ?? null),
    passRate ? `${percent(passRate.low)} to ${percent(passRate.high)}` : '-',
    `${passed}/${judged}`,
    String(summary.errors),
    usdPerSolved === null ? (passed > 0 ? 'unknown' : '-') : formatDollars(usdPerSolved),
    meanSteps?.toFixed(1) ?? '-',
    meanSeconds === null ? '-' : `${meanSeconds.toFixed(1)} s`,
  ];
}

/** For each case, its attempts under each configuration. */
function caseRows(report: Report, group: Group): { name: string; cells: Attempt[][] }[] {
  return casesIn(report, group).map(({ name }) => ({
    name,
    cells: report.configurations.map((each) => attemptsAt(report, each.name, name)),
  }));
}

function tallyText(attempts: Attempt[]): string {
  const { passed, judged } = tallyOf(attempts);
  return `${passed}/${judged}${attempts.length > judged ? ` (${pluralize(attempts.length - judged, 'error')})` : ''}`;
}

function comparisonText(comparison: Comparison): string {
  const { configuration, against, baseline, verdict, cases, before, after, p, broken, leftOut } = comparison;
  const other = baseline ? `the baseline${against === configuration ? '' : ` (${against})`}` : against;
  if (cases === 0) return `${configuration} shares no judged case with ${other}.`;
  const relation = { worse: 'is worse than', better: 'is better than', unclear: 'does not clearly differ from' }[
    verdict
  ];
  const chance = p < 0.001 ? 'p < 0.001' : `p = ${p.toFixed(3)}`;
  return [
    `${configuration} ${relation} ${other}: ${percent(after)} against ${percent(before)} on ${pluralize(cases, 'case')}, ${chance}.`,
    ...(broken.length > 0
      ? [`It fails every run of these, where ${other} passes every one: ${formatList(broken, undefined, 10)}.`]
      : []),
    ...(leftOut.length > 0 ? [`Not compared: ${formatList(leftOut, undefined, 10)}.`] : []),
  ].join(' ');
}

/** Why an attempt did not pass, and which of the agent's changes to protected files the check ignored. */
export function attemptText({ outcome, check, failure }: Attempt): string {
  const isTelling = failure && (outcome === 'error' || failure.cause !== 'model');
  return [
    ...(check && !check.passed ? [`The check ${check.ending}.`] : []),
    ...(isTelling ? [`Cause: ${failure.cause}. ${failure.summary}`] : []),
    ...(check?.restored.length ? [`Checked without the agent's changes to ${formatList(check.restored)}.`] : []),
  ].join(' ');
}

function percent(share: number | null): string {
  return share === null ? '-' : `${Math.round(share * 100)}%`;
}
