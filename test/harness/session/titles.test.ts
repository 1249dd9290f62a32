import assert from 'node:assert/strict';
import { forkTitle, shortTitle, titleFault, withForkMarkFirst } from '../../../src/harness/protocol/sessions';

describe("a session's title", () => {
  const cases: [message: string, title: string][] = [
    ['fix the failing test', 'fix the failing test'],
    ['Why does cart.js round twice? Fix it and add a test.', 'Why does cart.js round twice?'],
    ['Hi, could you please add a dark theme', 'Add a dark theme'],
    ['Please', 'Please'],
    ['\n# Slow checkout\n\nIt takes 9 s.', 'Slow checkout'],
    ['Fix what is wrong in src/a.ts:\n\nError on line 3', 'Fix what is wrong in src/a.ts'],
    ['```\nTypeError: x is null\n```', 'TypeError: x is null'],
    [
      'Move the price rules out of the cart module, and give each of them a test',
      'Move the price rules out of the cart module, and…',
    ],
    ['👩‍💻'.repeat(60), `${'👩‍💻'.repeat(9)}…`],
    ['字'.repeat(60), `${'字'.repeat(49)}…`],
    ['a\u001b[31m\tb', 'a [31m b'],
  ];
  for (const [message, title] of cases)
    it(`is ${JSON.stringify(title)}`, () => assert.equal(shortTitle(message), title));

  it('marks a fork once, and stays a valid name', () => {
    assert.deepEqual(['Fix', 'Fix (fork)', ''].map(forkTitle), ['Fix (fork)', 'Fix (fork)', '']);
    assert.deepEqual(['Fix', forkTitle('Fix')].map(withForkMarkFirst), ['Fix', 'Fork: Fix']);
    assert.equal(titleFault(forkTitle('x'.repeat(100))), undefined);
  });
});
