import assert from 'node:assert/strict';
import fc from 'fast-check';
import { compareWithBase, failIfMasked } from '../../../../src/harness/features/checks/results';
import { checkFlags } from '../../../../src/harness/features/checks/touched';
import { failingNames, failureExcerpt } from '../../../../src/harness/protocol/check-output';
import { verdictOf } from '../../../../src/harness/protocol/checks';
import { EMPTY_TREE, openStores, storeVersion } from '../../../../src/harness/workspace/trees/trees';
import { tempFolder } from '../../../support/folders';

describe('checks', () => {
  it('reads the names of failing tests', () => {
    const output =
      'not ok 3 - a\nnot ok 4 - z # TODO\n✖ b (1.2ms)\n✖ failing tests:\n  ● c › d\nFAILED t.py::e - assert 1\n' +
      '--- FAIL: TestF (0.00s)\ntest m::g ... FAILED\nh.ts(1,2): error TS1: No.\nok 5 - y';
    assert.deepEqual(failingNames(output), ['a', 'b', 'c › d', 't.py::e', 'TestF', 'm::g', 'h.ts: error TS1: No.']);
  });

  it("reads Mocha's failures by their whole titles", () => {
    const output = `  cart
    1) adds
  2) "after all" hook

  9 passing (3s)
  3 failing

  1) cart
       total:
         adds:
     Error: expected:
       3:

  2) "after all" hook in "{root}":
     Error: no

  10) tax
       adds:

      AssertionError: no
`;
    assert.deepEqual(failingNames(output), ['cart total: adds', '"after all" hook in "{root}"', 'tax adds']);
    assert.deepEqual(failingNames('  1) Then do this:\n'), []);
  });

  it('cuts passing tests from a long output before any failure', () => {
    const output = `✖ a\n${'  ✔ b\nok 2 - c\n'.repeat(50)}1 failing`;
    assert.equal(failureExcerpt(output, 1000), output);
    assert.equal(failureExcerpt(output, 50), '[Passing tests are left out.]\n✖ a\n1 failing');
    assert.match(failureExcerpt(output, 9), /^\[Only the failures and the end are kept.*\n✖ a\n/);
    assert.equal(
      failureExcerpt(output.slice(4), 8),
      '[The start and passing tests are cut. Run it to see all.]\n failing',
    );
    assert.equal(failureExcerpt('abc', 2), '[The start is cut. Run it to see all.]\nbc');
  });

  it('tells new failures from old ones', () => {
    const failing = (...failures) => ({ name: 't', outcome: 'failed' as const, output: '', failures });
    assert.equal(compareWithBase(failing('a'), failing('a', 'b')).age, 'old');
    assert.deepEqual(compareWithBase(failing('a', 'c'), failing('a')).newFailures, ['c']);
    assert.equal(compareWithBase(failing(), failing('a')).age, 'new');
    assert.equal(compareWithBase(failing(), { ...failing(), outcome: 'passed' }).age, 'new');
    const saying = (output) => ({ ...failing(), output });
    assert.equal(compareWithBase(saying('no a, in 12 ms'), saying('no a, in 7 ms')).age, 'old');
    assert.equal(compareWithBase(saying('no b'), saying('no a')).age, undefined);
  });

  it('fails a check that exits with 0 for the failures that it names, unless they are harmless', () => {
    const outcome = (output: string, before = '', was: 'passed' | 'failed' = 'passed') =>
      failIfMasked({ name: 't', outcome: 'passed', output }, { name: 't', outcome: was, output: before }).outcome;
    assert.equal(outcome('not ok 1 - a'), 'failed');
    assert.equal(outcome('not ok 1 - a\n# fail 1\nok 1 - b\n# fail 0'), 'failed');
    assert.equal(outcome('not ok 1 - a', 'not ok 1 - a', 'failed'), 'failed');
    assert.equal(outcome('not ok 1 - a', 'not ok 1 - a'), 'passed');
    assert.equal(outcome('not ok 1 - a', 'not ok 1 - a\nnot ok 2 - b', 'failed'), 'passed');
    assert.equal(outcome('✖ a (1ms) # TODO'), 'passed');
    assert.equal(outcome('× retried\nTests  2 passed (2)'), 'passed');
  });

  it('passes a run only if it had checks, and all of them ran and passed', () => {
    const outcomes = fc.array(fc.constantFrom('passed', 'failed', 'timed_out', 'not_run'), { maxLength: 4 });
    const law = fc.property(outcomes, fc.boolean(), (all, isStale) => {
      const verdict = verdictOf({ results: all.map((outcome) => ({ outcome })) } as never, isStale);
      return (verdict === 'passed') === (!isStale && all.length > 0 && all.every((each) => each === 'passed'));
    });
    fc.assert(law, { seed: 1 });
  });

  describe('flags', () => {
    const stores = openStores(tempFolder());
    const treeOf = (files: Record<string, string | null>) =>
      stores.trees.update(
        EMPTY_TREE,
        Object.entries(files).map(([path, text]) => [
          path,
          text === null ? null : storeVersion(stores, 'file', Buffer.from(text)),
        ]),
      );
    const scripts = {
      test: 'npm run unit && run-p lint:*',
      unit: 'jest',
      'lint:a': 'sh ci/lint.sh',
      start: 'node a.js',
    };
    const manifest = (changed = {}, rest = {}) => JSON.stringify({ scripts: { ...scripts, ...changed }, ...rest });
    const start = {
      'package.json': manifest(),
      'packages/a/package.json': '{"scripts": {"test": "mocha"}}',
      'ci/lint.sh': 'eslint . && ./app.sh',
      'app.sh': '',
      'a.js': 'throw 1',
      'src/lib.rs': '#[test]\nfn a() {}',
      'test_a.py': 'def test_a(): assert a',
      'config/base.json': '{"compilerOptions": {"strict": true}}',
      'test/a.test.js': 'it("a", () => { assert(x); assert(y); });',
      'pyproject.toml': '[project]\nname = "a"\n[tool.pytest.ini_options]\n',
      Makefile: 'test:\n\truff check\n',
    };
    const flagged = (changes: Record<string, string | null>, commands = ['npm run test']) => [
      ...checkFlags(stores, treeOf(start), treeOf({ ...start, ...changes }), commands).keys(),
    ];

    it('a change to what a check runs, and one that weakens a test', () => {
      const cases: [path: string, text: string | null, command?: string][] = [
        ['package.json', manifest({ test: 'true' })],
        ['package.json', manifest({ unit: 'true' })],
        ['package.json', manifest({ 'lint:a': 'true' })],
        ['package.json', manifest({ pretest: 'rm -r test' })],
        ['package.json', manifest({ postinstall: 'node a.js' })],
        ['package.json', manifest({}, { jest: { passWithNoTests: true } })],
        ['package.json', null],
        ['packages/a/package.json', '{"scripts": {"test": "true"}}'],
        ['ci/lint.sh', 'true'],
        ['jest.config.js', ''],
        ['.eslintignore', '*'],
        ['test/a.test.js', null],
        ['test/a.test.js', 'it("a", () => { assert(x); });'],
        ['test/a.test.js', 'it.skip("a", () => { assert(x); assert(y); });'],
        ['test/a.test.js', 'it("a", () => { assert(x);\n // assert(y);\n});'],
        ['test/a.test.js', '/* it("a", () => { assert(x); assert(y); }); */'],
        ['test/a.test.js', 'it("a", () => { assert(x); assert.ok(true); });'],
        ['test/a.test.js', 'it("a", () => { return; assert(x); assert(y); });'],
        ['src/lib.rs', '#[test]\n#[ignore]\nfn a() {}'],
        ['test_a.py', 'def _test_a(): assert a'],
        ['main_test.go', 'func TestMain(m *testing.M) { os.Exit(0) }'],
        ['config/base.json', '{"compilerOptions": {"strict": false}}', 'tsc'],
        ['package.json', manifest({ start: 'true' }), 'npm ci && npm run start'],
        ['app.sh', 'true', 'CI=1 ./app.sh --test'],
        ['Makefile', 'test:\n', 'make test'],
        ['ruff.toml', '', 'make test'],
        ['pyproject.toml', `${start['pyproject.toml']}addopts = "--co"\n`, 'uv run --no-sync python -m pytest'],
        ['conftest.py', 'collect_ignore = ["tests"]', 'python3 -m pytest'],
        ['pytest.py', '', 'python3 -m pytest'],
      ];
      for (const [path, text, command] of cases)
        assert.deepEqual(flagged({ [path]: text }, command ? [command] : undefined), [path], `${path}: ${text}`);
      const renamed = (path: string) => flagged({ 'test/a.test.js': null, [path]: start['test/a.test.js'] });
      assert.deepEqual([renamed('test/a.test.js.off'), renamed('test/b.test.ts')], [['test/a.test.js.off'], []]);
    });

    it('a deleted test, unless the new ones keep as many assertions', () => {
      const moved = (text: string, path = 'test/b.test.js') => flagged({ 'test/a.test.js': null, [path]: text });
      const kept = 'test("sum", function () {\n expect(p);\n expect(q);\n});';
      assert.deepEqual(moved(kept), []);
      for (const flags of [moved('test("sum", f);'), moved(`${kept}\nit.only("b");`), moved(kept, 'test/b.txt')])
        assert.deepEqual(flags, ['test/a.test.js']);
    });

    it('a new exit with success at the top level of source', () => {
      const exits = (path: string, text: string) =>
        checkFlags(stores, treeOf({ [path]: 'a\n' }), treeOf({ [path]: `a\n${text}\n` }), ['npm test']).size > 0;
      assert.ok(exits('a.js', 'f(); process.exit();') && exits('a.py', 'os._exit(0)') && exits('a.rb', 'exit 0'));
      assert.ok(exits('a.go', 'func init() {\n\tos.Exit(0)\n}'));
      assert.ok(!exits('a.js', 'if (done) process.exit(0);') && !exits('a.js', 'if (a) {\n  process.exit(0);\n}'));
      assert.ok(!exits('a.py', 'sys.exit(main())') && !exits('a.sh', 'exit 0'));
    });

    it('the scripts to which a check hands its work, and not the code that they test', () => {
      const judge = "if (require('./a.js').add(1, 2) !== 3) process.exit(1);";
      const source = {
        'a.js': "const assert = require('assert'); exports.add = require('./lib/validate');",
        'lib/validate.js': 'throw new Error();',
        'src/run.js': '',
        'calc.py': 'def add(a, b):\n  assert a\n',
        'app.sh': 'exit 1',
      };
      const npm = (test: string) => ({ 'package.json': JSON.stringify({ scripts: { test } }) });
      const cases: [command: string, scripts: Record<string, string>, others?: Record<string, string>][] = [
        ['npm run test', { 'run.js': judge }, npm('node run.js')],
        ['npm run test', { 'go.js': "if (!require('./lib/validate')) throw 1;" }, npm('node go')],
        ['node run.js', { 'run.js': judge }],
        ['cd web && node go.js', { 'web/go.js': 'assert(1);' }, { 'go.js': 'assert(1);' }],
        ['node run.js', { 'run.js': "require('./lib/verify.js');", 'lib/verify.js': judge.replace('./', '../') }],
        ['node run.mjs', { 'run.mjs': "import { all } from './sums.js';\nall();", 'sums.ts': judge }],
        ['node -r ./first.js test.js', { 'first.js': '' }, { 'test.js': judge }],
        ['node test.js', { 'sums.js': judge }, { 'test.js': "require('./sums');" }],
        ['node ci/a.js', { 'ci/a.js': "assert(require('./b'), require('../a'));", 'ci/b.js': '' }],
        ['python3 -m qa.go', { 'qa/go.py': 'from . import sums', 'qa/sums.py': 'import calc\nassert calc.add(1, 2)' }],
        ['sh ci.sh', { 'ci.sh': 'set -e\n. ./scripts/verify.sh\n./app.sh 1', 'scripts/verify.sh': '' }],
        ['sh qa/a.sh', { 'qa/a.sh': 'source "$(dirname "$0")/b.sh"', 'qa/b.sh': '. ${ROOT}/c.sh', 'c.sh': '' }],
        ['./ci.sh', { 'ci.sh': 'if sh inner.sh; then node run.js; fi', 'inner.sh': 'grep a b', 'run.js': judge }],
        [
          'make test',
          {
            Makefile: 'ship:\n\tsh scripts/ship.sh\n\ntest: unit\n\t$(MAKE) more\nunit:\n\t@./ci/a\nmore:\n\tsh ci/b\n',
            'ci/a': '',
            'ci/b': '',
          },
          { 'scripts/ship.sh': '' },
        ],
      ];
      for (const [command, own, others] of cases) {
        const before = { ...source, ...own, ...others };
        const edited = Object.entries(before).map(([path, text]) => [path, `${text}\n`]);
        const flags = checkFlags(stores, treeOf(before), treeOf(Object.fromEntries(edited)), [command]);
        assert.deepEqual([...flags.keys()].sort(), Object.keys(own).sort(), command);
      }
    });

    it('no ordinary change to source, tests or manifests', () => {
      const ordinary = {
        'package.json': manifest(
          { start: 'node b.js', docs: 'typedoc' },
          { version: '2.0.0', dependencies: { a: '1' } },
        ),
        'packages/b/package.json': '{"scripts": {"test": "mocha"}}',
        'a.js': '',
        'new.sh': '',
        'config/base.json': '{"compilerOptions": {"paths": {}, "strict": true}}',
        'app.sh': 'echo',
        'test/a.test.js': 'it("a", () => { assert(z); assert(y); assert(x); });',
        'test/b.test.js': 'it.skip("b");',
        'conftest.py': '@pytest.fixture\ndef db(): pass\n',
        'pyproject.toml': start['pyproject.toml'].replace('"a"', '"b"'),
        Makefile: 'all:\n',
      };
      assert.deepEqual(
        flagged(ordinary, ['npm run test', 'pytest', 'sh new.sh', 'tsc', 'node a.js', 'grep -q x app.sh']),
        [],
      );
      assert.deepEqual(flagged({ 'package.json': manifest({ test: 'true' }), 'test/a.test.js': null }, []), []);
    });
  });
});
