import type { Verification } from '../verify';
import { casesIn, type Report } from './report';
import { attemptText, comparisonText, escaped } from './wording';

interface TestCase {
  name: string;
  seconds?: number;
  fault?: { tag: 'failure' | 'error'; message: string; text: string };
}

/** One test for each attempt, and one for each comparison with the baseline. */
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
      `  <testsuite name="${escaped(suite)}" ${counts(tests)}>`,
      ...tests.map(({ name, seconds = 0, fault }) => {
        const body = fault
          ? `<${fault.tag} message="${escaped(fault.message)}">${escaped(fault.text)}</${fault.tag}>`
          : '';
        return `    <testcase classname="${escaped(suite)}" name="${escaped(name)}" time="${seconds}">${body}</testcase>`;
      }),
      '  </testsuite>',
    ]),
    '</testsuites>\n',
  ].join('\n');
}
