import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { junitOf, pageOf } from '../../../../src/harness/analysis/evals/report/render';
import {
  chanceOfSoFew,
  passRate,
  readBaseline,
  regressionsIn,
  reportOf,
} from '../../../../src/harness/analysis/evals/report/report';
import type { Measurements } from '../../../../src/harness/analysis/evals/report/results';
import { tempFolder, writeFiles } from '../../../support/folders';

const OUTCOMES = { p: 'passed', f: 'failed', e: 'error' };

/** For each configuration and case, a letter for each run. A case whose name starts with `held` is held out. */
function measured(sides: Record<string, Record<string, string>>, fingerprint = 'v1'): Measurements {
  const names = Object.keys(Object.values(sides)[0]!);
  return {
    version: 1,
    suite: 'suite',
    runs: 3,
    configurations: Object.keys(sides).map((name) => ({ name, model: 'compat/m' })),
    cases: names.map((name) => ({ name, heldOut: name.startsWith('held'), fingerprint })),
    attempts: Object.entries(sides).flatMap(([configuration, cases]) =>
      Object.entries(cases).flatMap(([name, runs]) =>
        [...runs].map((letter, index) => ({
          ...{ case: name, configuration, run: index + 1, outcome: OUTCOMES[letter] },
          ...{ steps: letter === 'e' ? 0 : 4, seconds: 2, usd: 0.5, tokens: 10 },
        })),
      ),
    ),
  };
}

const tally = (passed, judged) => ({ passed, judged });

describe('eval statistics', () => {
  it("gives Wilson's interval over cases, which repeating the runs does not narrow", () => {
    const cases = (runs) => Array.from({ length: 10 }, (_, index) => tally(index < 8 ? runs : 0, runs));
    const { rate, low, high } = passRate(cases(1))!;
    assert.deepEqual([rate, low.toFixed(4), high.toFixed(4)], [0.8, '0.4902', '0.9433']);
    assert.deepEqual(passRate(cases(50)), passRate(cases(1)));
    assert.equal(passRate([tally(0, 0)]), null);
  });

  it('gives the chance that counting every way to deal the results gives', () => {
    const runs = fc.array(fc.boolean(), { minLength: 1, maxLength: 3 });
    const count = (results) => results.filter(Boolean).length;
    const hands = (results, size) =>
      size === 0
        ? [0]
        : results.flatMap((one, at) => hands(results.slice(at + 1), size - 1).map((rest) => rest + Number(one)));
    const law = fc.property(fc.array(fc.tuple(runs, runs), { minLength: 1, maxLength: 3 }), (cases) => {
      const totals = cases.reduce(
        (sums, [a, b]) => sums.flatMap((sum) => hands([...a, ...b], b.length).map((own) => sum + own)),
        [0],
      );
      const seen = count(cases.flatMap(([, b]) => b));
      const pairs = cases.map(([a, b]) => ({ before: tally(count(a), a.length), after: tally(count(b), b.length) }));
      assert.ok(Math.abs(chanceOfSoFew(pairs) - count(totals.map((sum) => sum <= seen)) / totals.length) < 1e-9);
    });
    fc.assert(law, { seed: 9, numRuns: 100 });
  });
});

describe('an eval report', () => {
  it('keeps errors and held-out cases out of the figures, and charges failures to the solved', () => {
    const { summaries } = reportOf(measured({ a: { one: 'pee', two: 'pff', held: 'fff' } }));
    assert.deepEqual(
      summaries.map((each) => [each.group, each.passRate?.rate, each.errors, each.usdPerSolved, each.meanSteps]),
      [
        ['main', (1 + 1 / 3) / 2, 2, 1, 4],
        ['held-out', 0, 0, null, 4],
      ],
    );
  });

  for (const [what, before, after, regresses] of [
    ['one unlucky run', 'ppp ppp', 'ppf ppp', false],
    ['a small loss on many cases', 'ppp ppp ppp ppp ppp', 'ppf ppf ppf ppf ppf', true],
    ['a broken case beside a mended one', 'ppp fff', 'fff ppp', true],
    ['an outage', 'ppp ppp', 'eee ppp', false],
    ['a gain', 'fff pff', 'ppp ppp', false],
  ] as const) {
    it(`${regresses ? 'calls' : 'does not call'} ${what} a regression`, () => {
      const of = (runs) => measured({ a: { ...runs.split(' ') } });
      assert.equal(regressionsIn(reportOf(of(after), of(before))).length, Number(regresses));
    });
  }

  it('reads a baseline as people save it, and refuses one that could never fail', async () => {
    const [folder, run] = [tempFolder(), measured({ a: { one: 'ppp' } })];
    writeFiles(folder, {
      'utf16.json': Buffer.from(`\ufeff// main\r\n${JSON.stringify(reportOf(run))}`, 'utf16le'),
      'changed.json': JSON.stringify(measured({ a: { one: 'ppp' } }, 'v0')),
      'others.json': JSON.stringify(measured({ x: { one: 'ppp' }, y: { one: 'ppp' } })),
      'wrong.json': JSON.stringify({ ...run, cases: 3 }),
    });
    const read = (name) => readBaseline(join(folder, name), run, assert.fail);
    assert.deepEqual(await read('utf16.json'), run);
    await assert.rejects(read('changed.json'), /judged none of these cases/);
    await assert.rejects(read('others.json'), /\(x, y\) are not this run's/);
    await assert.rejects(read('wrong.json'), /not a report.*\(see cases\)/);
    await assert.rejects(read('missing.json'), /ENOENT/);
  });

  it('says which configurations the baseline lacks', async () => {
    const file = join(tempFolder(), 'report.json');
    writeFileSync(file, JSON.stringify(measured({ a: { one: 'pp' }, b: { one: 'pp' } })));
    const warnings: string[] = [];
    await readBaseline(file, measured({ a: { one: 'pp' }, c: { one: 'pp' } }), (text) => warnings.push(text));
    assert.deepEqual(warnings, ['The baseline has nothing to compare c with.']);
  });

  it('keeps text as text in the page and in JUnit', () => {
    const text = '"><img src=x>]]>\u0000\u001b\ud800';
    const run = { ...measured({ [text]: { [text]: 'fe' }, b: { [text]: 'pp' } }), suite: text };
    for (const attempt of run.attempts) {
      attempt.session = text;
      attempt.check = { passed: false, ending: text, output: text, restored: [text] };
      attempt.failure = { cause: text, summary: text, nextStep: text };
    }
    for (const written of [pageOf(reportOf(run)), junitOf(reportOf(run))]) {
      assert.doesNotMatch(written, /<img|\]\]>|(?!\n)\p{Cc}|\p{Cs}/u);
      assert.match(written, /&#34;&#62;&#60;img src=x&#62;/);
    }
  });
});
