import assert from 'node:assert/strict';
import { asksFor, missingNames } from '../../../../src/harness/features/attempts/own-names';

describe("the names that an attempt's tests miss in other code", () => {
  const OUTPUTS = [
    'TypeError: require(...).flip is not a function',
    'TypeError: (0 , _abs.flip) is not a function',
    "SyntaxError: The requested module '../abs.js' does not provide an export named 'flip'",
    "Error: Cannot find module '../src/flip.js'",
    `a.test.ts(1,10): error TS2305: Module '"./abs"' has no exported member 'flip'.`,
    "E   ImportError: cannot import name 'flip' from 'abs' (/workspace/abs.py)",
    "E   ModuleNotFoundError: No module named 'maths.flip'",
    "AttributeError: <module 'calc' from 'calc.py'> does not have the attribute 'flip'",
    "TypeError: Cannot read properties of undefined (reading 'flip')",
    './abs_test.go:9:7: undefined: flip',
    'error[E0432]: unresolved import `maths::flip`',
    "NoMethodError: undefined method 'flip' for module Maths",
    'Error: Call to undefined method Maths::flip()',
    '  symbol:   method flip(int)',
  ];
  for (const output of OUTPUTS) it(`reads ${output}`, () => assert.deepEqual(missingNames(output), ['flip']));

  it('are no excuse if an assertion or anything else fails too, unless it also fails for the author', () => {
    const assertion = 'AssertionError [ERR_ASSERTION]: 1 == 2';
    assert.deepEqual(missingNames(`${OUTPUTS[0]}\n${assertion}`), undefined);
    for (const error of ['TypeError: bad operand type for abs()', "  error: 'n is too large'"])
      assert.equal(missingNames(`${OUTPUTS[0]}\n${error}`), undefined);
    assert.deepEqual(missingNames(`${OUTPUTS[0]}\n${assertion}`, assertion), ['flip']);
  });

  it("are an excuse even where Node's mocks do not name them", () =>
    assert.deepEqual(missingNames(`  error: "The argument 'methodName' must be a method. Received undefined"`), []));

  it('count as asked for where the task has them as code', () => {
    const tasks = ['Add `flip`.', 'Add flip().', 'Add a flip function', 'Add src/flip.js', 'It should flip the sign.'];
    assert.deepEqual(
      tasks.map((task) => asksFor(task, 'flip')),
      [true, true, true, true, false],
    );
    assert.deepEqual([asksFor('Add flipSign', 'flipSign'), asksFor('Add flipSigns', 'flipSign')], [true, false]);
  });
});
