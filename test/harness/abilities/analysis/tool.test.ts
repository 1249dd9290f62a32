import assert from 'node:assert/strict';
import { withoutForeignStrings } from '../../../../src/harness/abilities/analysis/tool';

describe('a diagnostic', () => {
  it('quotes no value that its own file lacks', () => {
    const message = `Type '{ pass: "hunter-2"; kind: "admin" }' is not assignable to type '"v1.2"'.`;
    assert.equal(
      withoutForeignStrings(message, "const version: 'v1.2' = config;"),
      `Type '{ pass: "…"; kind: "admin" }' is not assignable to type '"v1.2"'.`,
    );
  });
});
