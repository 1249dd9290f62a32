import assert from 'node:assert/strict';
import { withoutForeignStrings } from '../../../../src/harness/features/analyze/feature';

describe('a diagnostic', () => {
  for (const [message, shown = message] of [
    [`Type '{ pass: "hunter2"; }' is not assignable to '"v1"'.`, `Type '{ pass: "…"; }' is not assignable to '"v1"'.`],
    [`It doesn't fit '"a long secret tha...'.`, `It doesn't fit '"…'.`],
    [`"Literal['hunter2']" is not assignable to "list[int]"`, `"Literal['…']" is not assignable to "list[int]"`],
    [`Property 'size' does not exist on type 'Cart'.`],
  ])
    it(`quotes no string that its own file lacks: ${shown}`, () => {
      assert.equal(withoutForeignStrings(message!, "const version: 'v1' = config;"), shown);
    });
});
