import { formatDollars, formatList, pluralize } from '../../../protocol/wording';
import type { Attempt } from '../result';
import { attemptsAt, casesIn, tallyOf, type Comparison, type Group, type Report, type Summary } from './report';

/* The words and cells that the terminal, the page and JUnit share. */

export const GROUP_TITLES: Record<Group, string> = { main: 'Cases', 'held-out': 'Held-out cases' };

export const SUMMARY_HEADINGS = [
  ...['Configuration', 'Pass rate', '95% interval', 'Passed', 'Errors'],
  ...['Cost/solved', 'Steps', 'Time'],
];

export function groupsOf({ summaries }: Report): Group[] {
  return [...new Set(summaries.map(({ group }) => group))];
}

export function summaryCells(summary: Summary): string[] {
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
export function caseRows(report: Report, group: Group): { name: string; cells: Attempt[][] }[] {
  return casesIn(report, group).map(({ name }) => ({
    name,
    cells: report.configurations.map((each) => attemptsAt(report, each.name, name)),
  }));
}

export function tallyText(attempts: Attempt[]): string {
  const { passed, judged } = tallyOf(attempts);
  return `${passed}/${judged}${attempts.length > judged ? ` (${pluralize(attempts.length - judged, 'error')})` : ''}`;
}

export function comparisonText(comparison: Comparison): string {
  const { configuration, against, baseline, verdict, cases, before, after, p, broken, leftOut } = comparison;
  const other = baseline ? `the baseline${against === configuration ? '' : ` (${against})`}` : against;
  if (cases === 0) return `${configuration} shares no judged case with ${other}.`;
  const relation = { worse: 'is worse than', better: 'is better than', unclear: 'does not clearly differ from' }[
    verdict
  ];
  const chance = p < 0.001 ? 'p < 0.001' : `p = ${p.toFixed(3)}`;
  return [
    `${configuration} ${relation} ${other}: ${percent(after)} against ${percent(before)} on ${pluralize(cases, 'case')}, ${chance}.`,
    ...(broken.length > 0 ? [`From every run passing to none: ${formatList(broken, undefined, 10)}.`] : []),
    ...(leftOut.length > 0 ? [`Not compared: ${formatList(leftOut, undefined, 10)}.`] : []),
  ].join(' ');
}

/** Why an attempt did not pass, and what the check was kept from seeing. */
export function attemptText({ outcome, check, failure }: Attempt): string {
  const isTelling = failure && (outcome === 'error' || failure.cause !== 'model');
  return [
    ...(check && !check.passed ? [`The check ${check.ending}.`] : []),
    ...(isTelling ? [`Cause: ${failure.cause}. ${failure.summary}`] : []),
    ...(check?.restored.length ? [`Checked without the agent's changes to ${formatList(check.restored)}.`] : []),
  ].join(' ');
}

/** Text for HTML or XML, in an element or an attribute. Characters that XML forbids become U+FFFD. */
export function escaped(text: string): string {
  return text
    .toWellFormed()
    .replace(/(?![\t\n\r])[\p{Cc}\ufffe\uffff]/gu, '\ufffd')
    .replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

function percent(share: number | null): string {
  return share === null ? '-' : `${Math.round(share * 100)}%`;
}
