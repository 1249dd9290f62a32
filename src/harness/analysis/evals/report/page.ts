import { formatDollars, pluralize } from '../../../protocol/wording';
import type { Attempt } from '../result';
import { tallyOf, type Group, type Report, type Summary } from './report';
import {
  attemptText,
  caseRows,
  comparisonText,
  escaped,
  GROUP_TITLES,
  groupsOf,
  SUMMARY_HEADINGS,
  summaryCells,
  tallyText,
} from './wording';

const STYLE = `
:root { color-scheme: light dark; --text: #1f2328; --faint: #59636e; --line: #d8dee4; --page: #fff; --well: #f6f8fa;
  --good: #1a7f37; --bad: #cf222e; --odd: #9a6700; --mark: #0969da; }
@media (prefers-color-scheme: dark) { :root { --text: #e6edf3; --faint: #9da7b3; --line: #30363d; --page: #0d1117;
  --well: #161b22; --good: #3fb950; --bad: #ff7b72; --odd: #d29922; --mark: #58a6ff; } }
body { font: 14px/1.5 system-ui, sans-serif; color: var(--text); background: var(--page); margin: 0; }
main { max-width: 62rem; margin: auto; padding: 2rem 1.25rem; overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; margin: 0; } h2 { font-size: 1.15rem; margin: 2.25rem 0 .5rem; }
.wide { overflow-x: auto; margin: 1rem 0; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .45rem .7rem; border-bottom: 1px solid var(--line); text-align: right; white-space: nowrap; }
th:first-child { text-align: left; padding-left: 0; white-space: normal; min-width: 8rem; } tbody th { font-weight: 500; }
thead th, .faint { color: var(--faint); font-weight: 400; }
svg { vertical-align: middle; margin-left: .6rem; overflow: visible; stroke: var(--mark); fill: var(--mark); }
svg .axis { stroke: var(--line); }
.passed { color: var(--good); } .failed { color: var(--bad); } .error { color: var(--odd); }
.verdict { background: var(--well); border-left: 3px solid var(--faint); padding: .5rem .8rem; margin: .5rem 0; }
.worse { border-color: var(--bad); } .better { border-color: var(--good); }
details { border-bottom: 1px solid var(--line); padding: .45rem 0; } summary { cursor: pointer; }
details p, details pre { margin: .5rem 0 .5rem 1rem; } b { display: inline-block; width: 4.5rem; font-weight: 600; }
pre { background: var(--well); padding: .7rem; white-space: pre-wrap; } pre, code { font-size: 12px; }`;

const METHOD =
  "The pass rate is the mean of the cases' own rates. Its interval is Wilson's, with each case counted once however " +
  "often it ran. p is from Fisher's exact test, one-sided and stratified by case. Steps and time are means per " +
  'attempt. An error is an attempt that could not be judged, and counts in no figure.';

/** One file, with no script and nothing to load. */
export function pageOf(report: Report): string {
  const { suite, cases, runs, configurations, attempts } = report;
  const models = [...new Set(configurations.map(({ model }) => model))].join(', ');
  return `<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Belay eval: ${escaped(suite)}</title><style>${STYLE}</style></head><body><main>
<h1>Belay eval: ${escaped(suite)}</h1>
<p class="faint">${pluralize(cases.length, 'case')}, ${pluralize(runs, 'run')} of each, with ${escaped(models)}</p>
${groupsOf(report)
  .map((group) => section(report, group))
  .join('\n')}
<p class="faint">${METHOD}</p>
<h2>Attempts</h2>
${['error', 'failed', 'passed'].flatMap((kind) => attempts.filter(({ outcome }) => outcome === kind).map(details)).join('\n')}
</main></body></html>
`;
}

function section(report: Report, group: Group): string {
  const summaries = report.summaries.filter((each) => each.group === group).map(summaryRow);
  const verdicts = report.comparisons
    .filter((each) => each.group === group)
    .map((each) => `<p class="verdict ${each.verdict}">${escaped(comparisonText(each))}</p>`);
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
    cells.map((cell, index) => escaped(cell) + (index === 1 && summary.passRate ? plot : '')),
  );
}

function tallyCell(attempts: Attempt[]): string {
  const { passed, judged } = tallyOf(attempts);
  const look = passed === attempts.length ? 'passed' : passed === 0 && judged > 0 ? 'failed' : 'error';
  return `<span class="${look}">${tallyText(attempts)}</span>`;
}

function details(attempt: Attempt): string {
  const { outcome, configuration, run, steps, seconds, usd, session, check, failure } = attempt;
  const facts = [configuration, `run ${run}`, pluralize(steps, 'step'), `${seconds.toFixed(1)} s`, usd && formatDollars(usd)];
  const why = `${attemptText(attempt)} ${outcome === 'error' ? (failure?.nextStep ?? '') : ''}`.trim();
  return [
    `<details><summary><b class="${outcome}">${outcome}</b>${escaped(attempt.case)}`,
    ` <span class="faint">· ${escaped(facts.filter(Boolean).join(' · '))}</span></summary>`,
    why && `<p>${escaped(why)}</p>`,
    check?.output.trim() ? `<pre>${escaped(check.output)}</pre>` : '',
    session ? `<p class="faint">Its trace: <code>belay trace ${escaped(session)}</code></p>` : '',
    '</details>',
  ].join('');
}

function table(headings: string[], rows: string[]): string {
  const head = headings.map((heading) => `<th scope="col">${escaped(heading)}</th>`).join('');
  return `<div class="wide"><table><thead><tr>${head}</tr></thead><tbody>\n${rows.join('\n')}\n</tbody></table></div>`;
}

/** The cells are HTML already. */
function row(name: string, cells: string[]): string {
  return `<tr><th scope="row">${escaped(name)}</th>${cells.map((cell) => `<td>${cell}</td>`).join('')}</tr>`;
}
